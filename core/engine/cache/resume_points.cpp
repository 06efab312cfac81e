#include "core/engine/cache/resume_points.hpp"

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

namespace reprise::cache {
namespace {

constexpr std::uint32_t kCandidateSpacing = 1024;

std::span<const std::uint32_t> part_starts(const PromptView& prompt) {
  return prompt.boundaries.empty() ? prompt.boundaries
                                   : prompt.boundaries.first(prompt.boundaries.size() - 1);
}

/// Where several kinds of candidate coincide, the one that is written last here stands.
std::map<std::uint32_t, std::int32_t> candidate_kinds(const PromptView& prompt,
                                                      std::span<const std::uint32_t> branches) {
  std::map<std::uint32_t, std::int32_t> kinds;
  for (std::uint32_t at = kCandidateSpacing; at < prompt.input_end(); at += kCandidateSpacing) {
    kinds[at] = REPRISE_PLACE_WITHIN_MESSAGE;
  }
  for (const std::uint32_t start : part_starts(prompt)) kinds[start] = REPRISE_PLACE_MESSAGE_START;
  for (const std::uint32_t branch : branches) {
    // A place shortly before it serves as well, and may have a point already.
    const auto near = kinds.lower_bound(branch - std::min(branch, kFewTokens));
    kinds[near != kinds.end() && near->first < branch ? near->first : branch] =
        REPRISE_PLACE_BRANCH;
  }
  if (prompt.outline) kinds[prompt.outline->latest_question] = REPRISE_PLACE_LAST_USER_MESSAGE;
  kinds[prompt.preamble_end()] = REPRISE_PLACE_SYSTEM_END;
  kinds.erase(0);
  kinds.erase(kinds.lower_bound(prompt.input_end()), kinds.end());
  return kinds;
}

constexpr std::size_t kBranches = 4;
/// More are left to the tiers' own eviction. Only writes that keep failing bring so many.
constexpr std::size_t kMostSuperseded = 4096;
/// How often a long prefill is saved when cache.persist_every is 0, which would mean at every step.
constexpr double kProgressSeconds = 10;

}  // namespace

std::vector<std::uint32_t> optional_points(const PromptView& prompt,
                                           std::span<const std::uint32_t> branches,
                                           const sdk::Rules& policy) {
  const std::span<const std::uint32_t> starts = part_starts(prompt);
  std::deque<reprise_place> places;
  std::vector<const reprise_place*> list;
  for (const auto& [position, kind] : candidate_kinds(prompt, branches)) {
    const auto later = starts.end() - std::ranges::upper_bound(starts, position);
    places.push_back({sizeof(reprise_place), kind, position, static_cast<std::uint32_t>(later)});
    list.push_back(&places.back());
  }
  std::vector<std::uint8_t> wanted(list.size());
  policy.choose(list, wanted);
  std::vector<std::uint32_t> points;
  for (std::size_t index = 0; index < list.size(); ++index) {
    if (wanted[index] != 0) points.push_back(list[index]->position);
  }
  return points;
}

void ResumePointCache::add(ExportedBlob blob, std::shared_ptr<WriteStatus> write_status) {
  const Key key = blob.info.key;
  drop(key);
  bytes_ += blob.payload.size;
  points_[key] = {std::move(blob), std::move(write_status), 0, context_.stamp()};
}

void ResumePointCache::reassign(const Key& key, std::shared_ptr<WriteStatus> write_status,
                                bool newest) {
  const auto found = points_.find(key);
  if (found == points_.end()) return;
  Point& point = found->second;
  point.write_status = std::move(write_status);
  point.blob.info.newest = newest;
  point.last_used = context_.stamp();
  ++point.uses;
}

void ResumePointCache::drop(const Key& key) {
  const auto found = points_.find(key);
  if (found == points_.end()) return;
  bytes_ -= found->second.blob.payload.size;
  points_.erase(found);
}

double ResumePointCache::expire(double time) {
  double earliest = kNever;
  for (auto next = points_.begin(); next != points_.end();) {
    const auto& [key, point] = *next++;
    if (point.last_used < time) {
      drop(Key(key));
    } else {
      earliest = std::min(earliest, point.last_used);
    }
  }
  return earliest;
}

const ResumePointCache::Point* ResumePointCache::find(const Key& key) const {
  const auto found = points_.find(key);
  return found == points_.end() ? nullptr : &found->second;
}

std::map<std::uint32_t, Payload> ResumePointCache::along(const PageChain& chain,
                                                         std::uint32_t limit) const {
  std::map<std::uint32_t, Payload> found;
  for (const auto& [key, point] : points_) {
    const BlobInfo& info = point.blob.info;
    if (info.end <= limit && info.parent == page_before(chain, info.end) &&
        key == chain.point(info.end)) {
      found.emplace(info.end, point.blob.payload);
    }
  }
  return found;
}

const ResumePointCache::Point& ResumePointCache::victim() const {
  const auto rank = [this](const auto& item) {
    const Point& point = item.second;
    const BlobInfo& info = point.blob.info;
    return context_.rank({sizeof(reprise_cache_item), REPRISE_ITEM_RESUME_POINT, info.tokens,
                          info.end, point.uses, point.blob.payload.size, point.last_used});
  };
  const Point& lowest = std::ranges::min_element(points_, {}, rank)->second;
  if (!lowest.blob.info.newest) return lowest;
  const auto order_within_turn = [&](const auto& item) {
    const BlobInfo& info = item.second.blob.info;
    return std::tuple(item.second.write_status != lowest.write_status, info.newest,
                      info.newest ? info.end : rank(item));
  };
  return std::ranges::min_element(points_, {}, order_within_turn)->second;
}

ResumePointPlanner::ResumePointPlanner(Context& context, ResumePointCache& resident_points,
                                       ResidentSequence& sequence, const PromptView& prompt,
                                       const ConversationMatch& match, std::uint32_t known)
    : context_(context),
      resident_points_(resident_points),
      sequence_(sequence),
      prompt_(prompt),
      start_(length()),
      parent_(match.follows ? match.summary : nullptr),
      last_saved_(context.now()) {
  if (parent_) {
    branches_ = parent_->branches;
  } else if (const std::uint32_t parting = std::max(known, match.common);
             parting > start_ + kFewTokens) {
    branches_.push_back(parting);
  }
  if (branches_.size() > kBranches) branches_.erase(branches_.begin(), branches_.end() - kBranches);
  std::set<std::uint32_t> places(branches_.begin(), branches_.end());
  places.insert({start_, prompt.preamble_end(), prompt.input_end(),
                 prompt.outline ? prompt.outline->latest_question : 0});
  places.erase(0);
  sequence.windows().set_places(std::move(places));
  if (context.options.policy == nullptr) return;
  for (const std::uint32_t at : optional_points(prompt, branches_, *context.options.policy)) {
    // Without a recurrent state, pages serve every edit.
    if (context.hybrid() || at == prompt.preamble_end()) optional_.insert(at);
  }
}

std::uint32_t ResumePointPlanner::max_chunk() const {
  const std::uint32_t input_end = prompt_.input_end();
  if (!context_.hybrid() || length() >= input_end) return std::numeric_limits<std::uint32_t>::max();
  const auto next = optional_.upper_bound(length());
  return (next == optional_.end() ? input_end : *next) - length();
}

void ResumePointPlanner::share_up_to(std::uint32_t position) {
  sequence_.windows().add_place(position);
  if (!context_.hybrid() || position <= length() || position >= prompt_.input_end()) return;
  const auto near = optional_.lower_bound(position - std::min(position, kFewTokens));
  if (near != optional_.end() && *near <= position) return;
  optional_.insert(position);
  branches_.push_back(position);
}

void ResumePointPlanner::note_step(std::uint32_t before) {
  const std::uint32_t input_end = prompt_.input_end();
  if (before >= input_end) return;
  // It is owed from now on, in case its window page is dropped before the turn ends.
  if (const std::uint32_t preamble = prompt_.preamble_end();
      context_.window() > 0 && !context_.hybrid() && before < preamble && preamble <= length() &&
      optional_.contains(preamble)) {
    make_point(preamble, false);
    sequence_.backlog().add_point(preamble, false);
  }
  if (length() >= input_end) return make_point(input_end, true);

  const double now = context_.now();
  const double every = context_.persist_every() > 0 ? context_.persist_every() : kProgressSeconds;
  if (context_.store != nullptr && now - last_saved_ >= every) {
    make_point(length(), true);
    last_saved_ = now;
    sequence_.backlog().make_due_by(now);
  } else if (context_.hybrid() && optional_.contains(length())) {
    make_point(length(), false);
  }
}

/// Without a recurrent state, a point is exported only when it is written.
void ResumePointPlanner::make_point(std::uint32_t position, bool newest) {
  made_.push_back(sequence_.chain().point(position));
  if (context_.hybrid() && resident_points_.find(made_.back()) == nullptr) {
    ExportedBlob blob = export_point(context_, sequence_, position);
    const auto next = optional_.lower_bound(position);
    if (!newest && next != optional_.begin()) blob.info.tokens -= *std::prev(next);
    blob.info.newest = newest;
    resident_points_.add(std::move(blob), sequence_.write_status());
  }
  if (!newest) return;
  sequence_.backlog().add_point(position, true);
  sequence_.backlog().make_due_by(last_saved_ + context_.persist_every());
}

std::uint32_t ResumePointPlanner::finish(std::uint32_t end) {
  if (prompt_.input_end() > 0 && prompt_.input_end() <= end) newest_.insert(prompt_.input_end());
  // Recurrent state that has seen tokens which the client has not is of no use to anyone.
  if (!context_.hybrid() || end == length()) {
    last_saved_ = context_.now();
    make_point(end, true);
    newest_.insert(end);
  }
  return newest_.empty() ? 0 : *newest_.rbegin();
}

/// This turn may be a side request, and its conversation go on from where the turn began, or from
/// the start of its first new part. Returns that position, or 0 if it follows no turn.
std::uint32_t ResumePointPlanner::base() const {
  if (!parent_) return 0;
  const auto next = optional_.lower_bound(start_);
  const bool has_start =
      !prompt_.boundaries.empty() && next != optional_.end() && *next <= length();
  return has_start ? *next : start_;
}

std::set<std::uint32_t> ResumePointPlanner::wanted() const {
  std::set<std::uint32_t> points(optional_.begin(), optional_.upper_bound(length()));
  points.insert(newest_.begin(), newest_.end());
  if (base() > 0) points.insert(base());
  return points;
}

void ResumePointPlanner::publish(const std::shared_ptr<ConversationSummary>& summary,
                                 ConversationIndex& conversations) {
  summary->branches = branches_;
  summary->write_status = sequence_.write_status();
  // What is no longer owed was written during the turn, or before it.
  const bool owes_input =
      sequence_.backlog().points().contains(prompt_.input_end()) || start_ >= prompt_.input_end();
  sequence_.backlog().clear_points();
  for (const std::uint32_t position : wanted()) {
    const bool newest = newest_.contains(position);
    summary->resume_points.push_back({position, sequence_.chain().point(position)});
    resident_points_.reassign(summary->resume_points.back().key, sequence_.write_status(), newest);
    if (position == prompt_.input_end() && !owes_input) continue;
    if (newest || position == prompt_.preamble_end() || (position == base() && !parent_->saved)) {
      sequence_.backlog().add_point(position, newest);
    }
  }
  sequence_.backlog().make_due_by(context_.now() + context_.persist_every());
  sequence_.set_summary(summary);
  retire(*summary, conversations.remember(summary, sequence_.chain().tokens(), parent_.get()),
         conversations);
}

/// Lets go of the points of this turn and the earlier ones that no conversation wants any more.
void ResumePointPlanner::retire(ConversationSummary& summary,
                                const std::vector<std::shared_ptr<ConversationSummary>>& earlier,
                                const ConversationIndex& conversations) {
  std::set<Key> points(made_.begin(), made_.end());
  std::set<Key> superseded;
  for (const std::shared_ptr<ConversationSummary>& turn : earlier) {
    for (const ResumePointRef& point : turn->resume_points) points.insert(point.key);
    superseded.insert(turn->superseded.begin(), turn->superseded.end());
    summary.written.insert(summary.written.end(), turn->written.begin(), turn->written.end());
  }
  for (const Key& key : points) {
    if (conversations.is_wanted(key)) continue;
    resident_points_.drop(key);
    if (context_.store != nullptr && superseded.size() < kMostSuperseded) superseded.insert(key);
  }
  summary.superseded.assign(superseded.begin(), superseded.end());
}

}  // namespace reprise::cache
