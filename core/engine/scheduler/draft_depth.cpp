#include "core/engine/scheduler/draft_depth.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace reprise {
namespace {

/// The part of the time that goes to finding out whether deeper drafts would pay by now.
constexpr double kTrialShare = 0.01;
/// What checking must promise over a plain step, as the estimates are noisy.
constexpr double kLeastGain = 1.04;
constexpr double kTallyMemory = 0.98;
/// A drafter's own probability counts for as much as this many outcomes.
constexpr double kStatedWeight = 2;
constexpr double kWorthGain = 0.1;
/// Where a depth is worth this many times its price, the next one is tried at every step.
constexpr double kPromise = 1.5;
/// All costs are measured against a plain step, so one is taken at least this often.
constexpr std::uint32_t kPlainEvery = 32;

/// Narrower towards 1, where a small difference decides how deep a draft pays.
std::size_t tally_for(float probability, std::size_t tallies) {
  const double index = -2 * std::log2(std::max(1.0 - probability, 1e-6));
  return std::min(static_cast<std::size_t>(index), tallies - 1);
}

}  // namespace

DraftDepth::DraftDepth(std::uint32_t deepest, bool fixed) : fixed_(fixed), worth_(deepest) {
  if (deepest > 0) worth_.front() = 1;
}

std::uint32_t DraftDepth::to_draft() {
  const auto deepest = static_cast<std::uint32_t>(worth_.size());
  if (fixed_) return deepest;
  if (steps_since_plain_ >= kPlainEvery) return 0;
  const double unit = cost_.unit_seconds();
  const double price = unit > 0 ? level_seconds_ / unit * rate_ : 0;  // Of a depth, in tokens.
  if (price * deepest <= kTrialShare) return deepest;
  std::uint32_t depth = 0;
  while (depth < deepest && worth_[depth] > price) ++depth;
  if (depth == deepest) return depth;
  if (depth > 0 && worth_[depth - 1] > kPromise * price) return depth + 1;
  if (trial_seconds_ < level_seconds_) return depth;
  trial_seconds_ = 0;
  return depth + 1;
}

void DraftDepth::drafted(std::span<const Draft> drafts, double seconds) {
  std::size_t depth = 1;
  for (const Draft& draft : drafts) depth = std::max(depth, draft.tokens.size());
  const double level = seconds / static_cast<double>(depth);
  // After a pause a drafter has tokens to catch up on, which says little about its next answer.
  level_seconds_ = level_seconds_ == 0
                       ? level
                       : std::lerp(level_seconds_, std::min(level, 1.5 * level_seconds_), 0.25);
  draft_seconds_ = level_seconds_ * static_cast<double>(depth);
}

double DraftDepth::chance_of(float probability) const {
  const Tally& tally = tallies_[tally_for(probability, tallies_.size())];
  const double error = (tally.accepted - tally.promised) / (tally.count + kStatedWeight);
  return std::clamp(probability + error, 0.0, 1.0);
}

/// The likeliest first. A token is never likelier than the one before it, so any leading run holds
/// a start of each draft.
std::vector<DraftDepth::Candidate> DraftDepth::rank(std::span<const Draft> drafts) const {
  std::vector<Candidate> candidates;
  for (std::size_t index = 0; index < drafts.size(); ++index) {
    double chance = 1;
    for (std::size_t depth = 0; depth < drafts[index].tokens.size(); ++depth) {
      chance *= chance_of(drafts[index].probabilities[depth]);
      candidates.push_back({chance, index, depth});
    }
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::chance);
  return candidates;
}

std::vector<std::size_t> DraftDepth::to_check(std::span<const Draft> drafts, std::size_t tokens,
                                              std::size_t replies, std::size_t most) {
  const std::vector<Candidate> candidates = rank(drafts);
  const double plain = static_cast<double>(replies) / cost_.of(tokens);
  double best = plain * kLeastGain;
  auto expected = static_cast<double>(replies);
  double gained = 0;
  std::size_t chosen = 0;
  for (std::size_t count = 1; count <= std::min(most, candidates.size()); ++count) {
    expected += candidates[count - 1].chance;
    if (const double rate = expected / cost_.of(tokens + count); rate > best || fixed_) {
      best = rate;
      chosen = count;
      gained = expected - static_cast<double>(replies);
    }
  }

  std::vector<std::size_t> counts(drafts.size());
  for (std::size_t index = 0; index < chosen; ++index) ++counts[candidates[index].draft];
  const double unit = cost_.unit_seconds();
  const double cost = cost_.of(tokens + chosen) + (unit > 0 ? draft_seconds_ / unit : 0);
  rate_ = std::max(plain, std::lerp(rate_, (replies + gained) / cost, kWorthGain));
  note_worth(candidates, chosen, tokens);
  return counts;
}

void DraftDepth::note_worth(std::span<const Candidate> candidates, std::size_t chosen,
                            std::size_t tokens) {
  std::vector<double> gains(1);  // An empty answer took time too.
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    const Candidate& candidate = candidates[index];
    gains.resize(std::max(gains.size(), candidate.depth + 1));
    if (index >= chosen) continue;
    const double added_cost = cost_.of(tokens + index + 1) - cost_.of(tokens + index);
    gains[candidate.depth] += candidate.chance - added_cost * rate_;
  }
  for (std::size_t depth = 0; depth < gains.size(); ++depth) {
    worth_[depth] = std::lerp(worth_[depth], gains[depth], kWorthGain);
  }
}

void DraftDepth::judge(const Draft& draft, std::span<const Token> drawn) {
  for (std::size_t depth = 0; depth < std::min(drawn.size(), draft.tokens.size()); ++depth) {
    const float probability = draft.probabilities[depth];
    const bool right = drawn[depth] == draft.tokens[depth];
    Tally& tally = tallies_[tally_for(probability, tallies_.size())];
    tally = {tally.accepted * kTallyMemory + (right ? 1 : 0),
             tally.promised * kTallyMemory + probability, tally.count * kTallyMemory + 1};
  }
}

void DraftDepth::stepped(std::size_t tokens, std::size_t replies, double seconds) {
  steps_since_plain_ = replies == 0 || tokens == replies ? 0 : steps_since_plain_ + 1;
  if (replies == 0) return cost_.interrupt();
  cost_.measure(tokens, replies, seconds);
  trial_seconds_ += kTrialShare * seconds;
}

}  // namespace reprise
