// How many tokens of a long prompt one step should take.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>

namespace reprise {

/// Keeps a step as short, at any depth, as a full one is at the start of a prompt. A request that
/// arrives then waits no longer for the step under way, and reading the weights stays as small a
/// part of it. For that it learns a token's cost: the least that it has seen of late, plus a part
/// that grows with depth, fitted to the latest steps by least squares. It has no clock.
class StepPace {
 public:
  /// A full step has `most` tokens, and a shorter one a multiple of `grain`.
  StepPace(std::size_t most, std::size_t grain) : most_(most), grain_(std::min(grain, most)) {}

  /// Returns the size of a step that follows `depth` tokens. It is full until any has been noted.
  std::size_t tokens_at(std::size_t depth) const {
    if (squares_ < 1) return most_;
    const double growth = std::max(costs_ / least_cost_ - depths_, 0.0) / squares_;
    const double tokens = most_ / (1 + growth * depth);
    if (tokens + grain_ / 2.0 > most_) return most_;
    return std::max<std::size_t>(std::lround(tokens / grain_), 1) * grain_;
  }

  /// Learns from a step of so many tokens, which followed `depth` others on average.
  void note(std::size_t tokens, double depth, double seconds) {
    if (tokens < grain_ || seconds <= 0) return;  // A smaller one is mostly the fixed part.
    constexpr double kMemory = 0.8;
    if (depth < most_ && 2 * tokens >= most_) least_cost_ *= 1.5;  // The device may have slowed.
    least_cost_ = std::min(least_cost_, seconds / tokens);
    costs_ = kMemory * costs_ + depth * seconds;
    depths_ = kMemory * depths_ + depth * tokens;
    squares_ = kMemory * squares_ + depth * depth * tokens;
  }

 private:
  std::size_t most_;
  std::size_t grain_;
  double least_cost_ = std::numeric_limits<double>::infinity();
  // Fading sums over the tokens: of depth times cost, of depth, and of its square.
  double costs_ = 0;
  double depths_ = 0;
  double squares_ = 0;
};

}  // namespace reprise
