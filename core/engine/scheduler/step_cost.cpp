#include "core/engine/scheduler/step_cost.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace reprise {
namespace {

/// The first guess at a further token's cost. It is low, so that every size gets tried.
constexpr double kGuessedTokenCost = 0.06;
/// The pull of that guess at each step: a size that noise made look dear is tried again in the end.
constexpr double kRelapse = 0.0002;
/// Variances of logarithms: of that guess, of one measured ratio, and of the truth's drift in a
/// step.
constexpr double kGuessVariance = 0.05;
constexpr double kNoiseVariance = 0.03;
constexpr double kDriftVariance = 0.00005;
/// A step that the system interrupted counts for no more than this error in the logarithm.
constexpr double kLargestError = 0.7;
constexpr double kUnitGain = 0.2;

double guessed_growth(std::size_t doubling) {
  const auto cost = [](unsigned tokens) { return 1 + kGuessedTokenCost * (tokens - 1); };
  return std::log(cost(2U << doubling) / cost(1U << doubling));
}

/// How much of a doubling lies below `tokens`.
double part_below(std::size_t tokens, std::size_t doubling) {
  return std::clamp(std::log2(static_cast<double>(tokens)) - doubling, 0.0, 1.0);
}

}  // namespace

StepCost::StepCost() {
  for (std::size_t index = 0; index < doublings_.size(); ++index) {
    doublings_[index] = {guessed_growth(index), kGuessVariance};
  }
}

double StepCost::of(std::size_t tokens) const {
  double logarithm = 0;
  for (std::size_t index = 0; index < doublings_.size() && tokens > (1U << index); ++index) {
    logarithm += doublings_[index].growth * part_below(tokens, index);
  }
  return std::exp(logarithm);
}

void StepCost::measure(std::size_t tokens, std::size_t replies, double seconds) {
  if (seconds <= 0) return;
  if (last_.replies == replies) fit(last_.tokens, tokens, seconds / last_.seconds);
  for (std::size_t index = 0; index < doublings_.size(); ++index) {
    Doubling& doubling = doublings_[index];
    doubling = {std::lerp(doubling.growth, guessed_growth(index), kRelapse),
                std::min(doubling.variance + kDriftVariance, kGuessVariance)};
  }
  const double unit = seconds / of(tokens);
  unit_seconds_ = last_.replies == 0 ? unit : std::lerp(unit_seconds_, unit, kUnitGain);
  last_ = {tokens, replies, seconds};
}

/// A Kalman filter's update, with the doublings taken to be independent.
void StepCost::fit(std::size_t from, std::size_t to, double ratio) {
  const auto part = [&](std::size_t index) {
    return part_below(to, index) - part_below(from, index);
  };
  const double error =
      std::clamp(std::log(ratio * of(from) / of(to)), -kLargestError, kLargestError);
  double total = kNoiseVariance;
  for (std::size_t index = 0; index < doublings_.size(); ++index) {
    total += doublings_[index].variance * part(index) * part(index);
  }
  for (std::size_t index = 0; index < doublings_.size(); ++index) {
    Doubling& doubling = doublings_[index];
    const double gain = doubling.variance * part(index) / total;
    doubling.growth = std::clamp(doubling.growth + gain * error, 0.0, std::numbers::ln2);
    doubling.variance *= 1 - gain * part(index);
  }
}

}  // namespace reprise
