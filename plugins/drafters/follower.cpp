#include "follower.hpp"

#include <cmath>
#include <utility>

namespace reprise::drafters {
namespace {

/// For the ends of sequences, which need not fall where the served model's do, and for drafts.
constexpr std::uint64_t kSpareTokensPerSlot = 256;
/// Logits so far below the highest add nothing that matters to a probability.
constexpr float kNegligible = 10;

std::pair<std::int32_t, float> likeliest(std::span<const float> logits) {
  const auto peak = std::ranges::max_element(logits);
  float total = 0;
  for (const float logit : logits) {
    if (logit > *peak - kNegligible) total += std::exp(logit - *peak);
  }
  return {static_cast<std::int32_t>(peak - logits.begin()), 1 / total};
}

}  // namespace

Follower::Follower(sdk::HostModel model, DepthOptions options, const char* tap)
    : host_model_(std::move(model)), options_(options), tap_(tap) {
  const reprise_graph& graph = *host_model_.facts().graph;
  logit_count_ = graph.nodes[graph.node_count - 1]->width;
  if (tap == nullptr) return;
  taps_ = host_model_.taps(tap);
  if (taps_.size() != 1) {
    throw sdk::Failure(std::string("the head must have one node named ") + tap +
                       "; tell its family's author");
  }
  model_.input_width = graph.nodes[taps_[0]]->width;
}

void Follower::describe(reprise_draft_traits& traits) const {
  options_.describe(traits);
  traits.tap = tap_;
  traits.device = host_model_.facts().device;
}

std::uint32_t Follower::known_tokens() const {
  return std::min(logit_count_, host_model_.facts().token_count);
}

reprise_limits Follower::limits_for(const reprise_limits& served) const {
  auto limits = sdk::sized<reprise_limits>();
  limits.context = served.context;
  limits.step_tokens =
      std::max(served.step_tokens, served.state_slots * FollowerTrack::kMostWaiting);
  limits.step_outputs = limits.state_slots = served.state_slots;
  limits.pool_tokens = served.pool_tokens + served.state_slots * kSpareTokensPerSlot;
  limits.kv = served.kv;
  limits.taps = taps_.data();
  limits.tap_count = taps_.size();
  limits.shortlist = 1;
  limits.known_tokens = known_tokens();
  return limits;
}

void Follower::plan(const reprise_limits& served, reprise_draft_needs& needs) {
  const reprise_limits limits = limits_for(served);
  const reprise_footprint& footprint = model_.footprint = host_model_.plan(limits);
  // Beside the backend's: a lane, the tokens that wait, and a snapshot of the state.
  const std::uint64_t row_bytes = model_.input_width * sizeof(float);
  needs.fixed_bytes =
      footprint.weight_bytes + footprint.scratch_bytes + 2 * limits.step_tokens * row_bytes;
  needs.token_bytes = footprint.token_bytes;
  needs.slot_bytes = 2 * footprint.state_bytes + kSpareTokensPerSlot * footprint.token_bytes +
                     logit_count_ * sizeof(float) + 3 * FollowerTrack::kMostWaiting * row_bytes;
  needs.export_token_bytes = model_.export_token_bytes();
  needs.export_state_bytes = model_.export_state_bytes();
}

sdk::DraftIdentity Follower::load(const reprise_limits& served) {
  const reprise_limits limits = limits_for(served);
  const reprise_loaded_model loaded = host_model_.load(limits);
  model_.backend = loaded.backend;
  model_.model = loaded.model;
  model_.step_tokens = limits.step_tokens;
  lanes_.resize(limits.state_slots);
  return std::to_array(loaded.digest);
}

void Follower::propose(std::span<reprise_proposal* const> proposals) {
  const auto track_of = [](const reprise_proposal* proposal) -> FollowerTrack& {
    return static_cast<FollowerTrack&>(sdk::Track::of(proposal->track));
  };
  std::size_t count = 0;
  for (reprise_proposal* proposal : proposals) {
    Lane& lane = lanes_.at(count);
    const std::int32_t next = proposal->history[proposal->history_count - 1];
    if (!track_of(proposal).begin_draft(next, proposal->most, lane.feed)) continue;
    lane.proposal = proposal;
    lane.over = false;
    ++count;
  }
  const std::span lanes = std::span(lanes_).first(count);
  while (step(lanes)) {
  }
  for (const Lane& lane : lanes) track_of(lane.proposal).end_draft();
}

/// Takes each proposal that is not over one token further; false if there was none.
bool Follower::step(std::span<Lane> lanes) {
  std::vector<const reprise_feed*> feeds;
  for (Lane& lane : lanes) {
    if (lane.over) continue;
    if (model_.footprint.shortlist > 0) {
      lane.feed.listed_tokens = &lane.best;
      lane.feed.listed_logits = &lane.best_logit;
      lane.feed.listed_shares = lane.shares.data();
      lane.feed.temperature = 1;
    } else {
      lane.logits.resize(logit_count_);
    }
    lane.rows.resize(std::size_t{lane.feed.token_count} * model_.input_width);
    lane.tap = lane.rows.data();
    lane.feed.output_count = 1;
    lane.feed.logits = lane.logits.data();
    lane.feed.taps = taps_.empty() ? nullptr : &lane.tap;
    feeds.push_back(&lane.feed);
  }
  if (feeds.empty()) return false;
  sdk::checked(model_.backend->step, model_.model, feeds.data(), feeds.size());

  for (Lane& lane : lanes) {
    if (lane.over) continue;
    reprise_proposal& proposal = *lane.proposal;
    const auto [token, probability] = model_.footprint.shortlist > 0
                                          ? std::pair(lane.best, lane.shares[1])
                                          : likeliest(std::span(lane.logits).first(known_tokens()));
    lane.feed.tokens = proposal.tokens + proposal.count;
    lane.feed.token_count = 1;
    lane.over = !options_.extend(proposal, token, probability);
    lane.input.assign(lane.rows.end() - model_.input_width, lane.rows.end());
    lane.feed.inputs = lane.input.empty() ? nullptr : lane.input.data();
  }
  return true;
}

}  // namespace reprise::drafters
