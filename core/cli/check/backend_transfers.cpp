// What a backend promises if it spares the bus: exports that arrive later, and shortlists.
#include <fmt/format.h>

#include <array>
#include <cmath>
#include <future>
#include <set>

#include "core/cli/check/scene.hpp"

namespace reprise::check {
namespace {

/// An export that was begun. Its parts are compared with what the calls that wait have given.
class Arrival {
 public:
  /// The window is left out unless the footprint has one.
  Arrival(const Trial& trial, const Trial::Sequence& sequence, std::uint32_t first,
          std::uint32_t count) {
    const reprise_backend table = sdk::read_sized(&trial.table());
    if (table.begin_export == nullptr) throw Skipped("it has no `begin_export`");
    const reprise_footprint& sizes = trial.footprint();
    std::vector<std::byte> window(count * sizes.window_token_bytes);
    std::vector<std::byte> state(sizes.state_bytes);
    wanted_.resize(count * sizes.token_bytes);
    sdk::checked(table.export_tokens, sequence.get(), first, count, wanted_.data());
    if (!window.empty())
      sdk::checked(table.export_window, sequence.get(), first, count, window.data());
    sdk::checked(table.export_state, sequence.get(), state.data());
    for (const auto* part : {&window, &state})
      wanted_.insert(wanted_.end(), part->begin(), part->end());
    wanted_.push_back(kGuard);

    got_.assign(wanted_.size(), kGuard);
    std::byte* const after_tokens = got_.data() + count * sizes.token_bytes;
    const reprise_export room{sizeof room,
                              first,
                              count,
                              got_.data(),
                              window.empty() ? nullptr : after_tokens,
                              state.empty() ? nullptr : after_tokens + window.size(),
                              end,
                              this};
    sdk::checked(table.begin_export, sequence.get(), &room);
  }
  Arrival(const Arrival&) = delete;
  ~Arrival() { fault_.wait(); }

  void require_intact() const {
    require(fault_.get().empty(), "an export failed" + fault_.get());
    require(got_ == wanted_, "`begin_export` gave other bytes than the sequence had");
  }

 private:
  static constexpr std::byte kGuard{0x5A};

  static void end(void* self, const char* fault) {
    // The waiting thread may destroy this object as soon as the value is set.
    std::promise<std::string> ended = std::move(static_cast<Arrival*>(self)->ended_);
    ended.set_value(fault != nullptr ? std::string(": ") + fault : "");
  }

  std::vector<std::byte> wanted_;
  std::vector<std::byte> got_;
  std::promise<std::string> ended_;
  std::shared_future<std::string> fault_ = ended_.get_future();
};

reprise_limits with_room_to_leave() {
  reprise_limits limits = kTrialLimits;
  limits.leaving_tokens = limits.context;
  return limits;
}

void outlives_its_tokens(const Scene& it) {
  auto source = it.up_to(kCut);
  const Arrival page(it.trial, source, 0, 128);
  const Arrival tail(it.trial, source, 128, kCut - 128);
  sdk::checked(it.trial.table().truncate, source.get(), 0);
  it.trial.feed(source, it.between(kCut, 2 * kCut));
  const Arrival last(it.trial, source, 0, 128);
  source.reset();
  for (const Arrival* each : {&page, &tail, &last}) each->require_intact();
}

/// Room for the shortlists of one feed.
class Listing {
 public:
  static constexpr std::uint32_t kKnown = kLogits - 7;

  Listing(reprise_feed& feed, std::size_t length, double temperature)
      : length_(length),
        temperature_(temperature),
        tokens_(feed.output_count * length, -1),
        logits_(tokens_.size()),
        shares_(2 * feed.output_count, NAN) {
    feed.listed_tokens = tokens_.data();
    feed.listed_logits = logits_.data();
    feed.listed_shares = shares_.data();
    feed.temperature = temperature;
  }

  /// Holds each shortlist to its whole row, and returns those rows.
  Floats check(const Trial& trial, const Trial::Sequence& sequence) const {
    Floats rows(shares_.size() / 2 * kLogits, NAN);
    for (std::uint32_t output = 0; output < shares_.size() / 2; ++output) {
      const std::span row = std::span(rows).subspan(output * kLogits, kLogits);
      sdk::checked(sdk::read_sized(&trial.table()).read_logits, sequence.get(), output, row.data());
      std::set<std::size_t> listed;
      float floor = INFINITY;
      for (std::size_t at = output * length_; at < (output + 1) * length_; ++at) {
        const std::size_t id = tokens_[at];
        require(id < kKnown && listed.insert(id).second && logits_[at] == row[id],
                "a shortlist has an unknown id, one id twice, or a logit that is not the row's");
        floor = std::min(floor, row[id]);
      }
      for (std::size_t id = 0; id < kKnown; ++id) {
        require(row[id] <= floor || listed.contains(id), "a shortlist lacks a higher logit");
      }
      require_share(shares_[2 * output], row, listed, 1);
      require_share(shares_[2 * output + 1], row.first(kKnown), listed, temperature_);
    }
    return rows;
  }

 private:
  static void require_share(double given, std::span<const float> row,
                            const std::set<std::size_t>& listed, double temperature) {
    const double peak = *std::ranges::max_element(row);
    std::array<double, 2> weights{};
    for (std::size_t id = 0; id < row.size(); ++id) {
      weights.at(listed.count(id)) += std::exp((row[id] - peak) / temperature);
    }
    const double share = weights[1] / (weights[0] + weights[1]);
    require(std::abs(given / share - 1) <= REPRISE_SHARE_ERROR,
            fmt::format("a shortlist's share is {}, and should be {}", given, share));
  }

  std::size_t length_;
  double temperature_;
  std::vector<std::int32_t> tokens_;
  Floats logits_;
  Floats shares_;
};

/// A backend that gives none must say so in its footprint, and still give whole rows.
void shortlists(const Subject& subject) {
  reprise_limits limits = kTrialLimits;
  limits.shortlist = 5;
  limits.known_tokens = Listing::kKnown;
  const Scene it(subject, false, limits);
  const std::uint64_t length = it.trial.footprint().shortlist;
  require(length <= limits.shortlist, "its shortlists are longer than the limits ask");
  const std::array all{it.up_to(kCut), it.trial.create(), it.trial.create()};
  if (length == 0) return it.require_goes_on(all[0], kCut, "without shortlists");
  std::vector feeds{feed_of(all[0], it.between(kCut, kCut + 2)), feed_of(all[1], it.between(0, 4)),
                    feed_of(all[2], it.between(0, 20))};
  feeds[2].output_count = 3;
  const Listing cool(feeds[0], length, 0.6);
  const Listing hot(feeds[2], length, 1.7);
  it.require_as_cold(it.trial.step(feeds)[1], 0, "whole rows between shortlists");
  sdk::checked(it.trial.table().truncate, all[0].get(), kCut);
  it.require_as_cold(cool.check(it.trial, all[0]), kCut, "`read_logits` after `truncate`");
  it.require_as_cold(hot.check(it.trial, all[2]), 17, "`read_logits`");
}

}  // namespace

Rules backend_transfer_rules(const Subject& subject) {
  return {{"dense model: an export that was begun outlives its tokens",
           [&] {
             outlives_its_tokens({subject, false, with_room_to_leave()});
           }},
          {"hybrid model: an export that was begun outlives its tokens",
           [&] {
             outlives_its_tokens({subject, true, with_room_to_leave()});
           }},
          {"windowed model: an export that was begun outlives its tokens",
           [&] { outlives_its_tokens(WindowScene(subject)); }},
          {"dense model: shortlists, if it gives any, agree with whole rows",
           [&] { shortlists(subject); }}};
}

}  // namespace reprise::check
