#include "core/engine/scheduler/sampler.hpp"

#include <reprise/backend.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "core/engine/scheduler/constraint.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/logits.hpp"

namespace reprise {
namespace {

/// SplitMix64's output function.
std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31);
}

constexpr float kBanned = -std::numeric_limits<float>::infinity();

bool adjusts(const Sampling& it) {
  return !it.logit_bias.empty() || it.repetition_penalty != 1 || it.presence_penalty != 0 ||
         it.frequency_penalty != 0;
}

bool raises_logits(const Sampling& it) {
  return it.repetition_penalty < 1 || it.presence_penalty < 0 || it.frequency_penalty < 0 ||
         std::ranges::any_of(it.logit_bias, [](const auto& bias) { return bias.second > 0; });
}

/// A scale of zero or infinity would make NaN of a banned token or of the peak.
float scale_of(const Sampling& it) {
  return static_cast<float>(std::clamp(1 / it.temperature, 1e-30, 1e30));
}

/// An extreme setting may rule a token out, but must not make one infinitely likely.
float to_logit(double value) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  if (!(value >= -kLargest)) return kBanned;
  return static_cast<float>(std::min(value, kLargest));
}

constexpr int kBandShift = 20;

/// The leading bits of a weight, which order weights coarsely: eight bands to a doubling.
constexpr std::uint32_t band_of(float weight) {
  return std::bit_cast<std::uint32_t>(weight) >> kBandShift;
}

using BandMasses = std::array<double, band_of(1) + 1>;

BandMasses masses_by_band(std::span<const float> weights) {
  // Neighbours often share a band; with one table each sum would wait for the one before.
  std::array<BandMasses, 4> tables{};
  std::size_t index = 0;
  for (const float weight : weights) tables[index++ % tables.size()][band_of(weight)] += weight;
  BandMasses masses{};
  for (const BandMasses& table : tables) {
    std::ranges::transform(masses, table, masses.begin(), std::plus());
  }
  return masses;
}

/// Zeroes the weights outside the shortest run of likeliest tokens that has `top_p` of the total.
/// A histogram finds the band in which the run ends, and bisection the place within that band.
void keep_nucleus(std::span<const float> logits, std::span<float> weights, double top_p) {
  const BandMasses masses = masses_by_band(weights);
  double missing = top_p * std::accumulate(masses.begin(), masses.end(), 0.0);
  std::uint32_t band = band_of(1);
  for (; band > 0 && masses[band] < missing; --band) missing -= masses[band];
  zero_below(weights, std::bit_cast<float>(band << kBandShift));

  std::vector<Logprob> edge;
  const auto in_band = [band](float weight) { return band_of(weight) == band; };
  for (auto next = std::find_if(weights.begin(), weights.end(), in_band); next != weights.end();
       next = std::find_if(next + 1, weights.end(), in_band)) {
    const auto index = static_cast<Token>(next - weights.begin());
    edge.push_back({index, logits[index]});
  }

  auto first = edge.begin();
  auto last = edge.end();
  while (last - first > 1) {
    const auto middle = first + (last - first) / 2;
    std::nth_element(first, middle, last, kLikelier);
    double mass = 0;
    for (auto entry = first; entry != middle; ++entry) mass += weights[entry->token];
    if (mass >= missing) {
      last = middle;
    } else {
      missing -= mass;
      first = middle;
    }
  }
  for (; last != edge.end(); ++last) weights[last->token] = 0;
}

/// Where the running total of `weights` passes the share `uniform` of their sum. Rounding can move
/// the answer to a neighbour, but never to a weight of zero.
std::size_t pick(std::span<const float> weights, double uniform) {
  constexpr std::size_t kStride = 256;
  const auto block_at = [&](std::size_t block) {
    return weights.subspan(block * kStride, std::min(kStride, weights.size() - block * kStride));
  };
  std::vector<double> totals((weights.size() + kStride - 1) / kStride);
  double total = 0;
  for (std::size_t block = 0; block < totals.size(); ++block) {
    totals[block] = total += sum(block_at(block));
  }
  const double target = std::min(uniform * total, std::nextafter(total, 0.0));
  const std::size_t block = std::ranges::upper_bound(totals, target) - totals.begin();

  double reached = block == 0 ? 0 : totals[block - 1];
  const auto candidates = block_at(block);
  std::size_t chosen = 0;
  for (std::size_t index = 0; index < candidates.size() && reached <= target; ++index) {
    if (candidates[index] > 0) chosen = index;
    reached += candidates[index];
  }
  return block * kStride + chosen;
}

}  // namespace

double uniform_at(std::uint64_t seed, std::size_t position) {
  const std::uint64_t bits = mix(mix(seed) + (position + 1) * 0x9e3779b97f4a7c15U);
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

Token Sampler::draw(std::span<const float> logits, const Sampling& sampling,
                    std::span<const Token> history, std::size_t prompt_length,
                    std::span<const std::uint64_t> allowed) {
  require_finite(logits);
  if (adjusts(sampling)) {
    adjusted_.assign(logits.begin(), logits.end());
    adjust(sampling, history, prompt_length);
    logits = adjusted_;
  }
  logits = confine(logits, allowed);
  const float peak = maximum(logits);
  if (std::isinf(peak)) {
    throw Error(allowed.empty() ? "logit_bias and the penalties rule out every token; ease them"
                                : "no token can continue the required format; ease logit_bias and "
                                  "the penalties, or simplify the schema");
  }
  return static_cast<Token>(
      choose(logits, peak, sampling, uniform_at(sampling.seed, history.size())));
}

Token Sampler::draw(LogitRow& row, const Sampling& sampling, std::span<const Token> history,
                    std::size_t prompt_length, std::span<const std::uint64_t> allowed) {
  if (const Shortlist& list = row.shortlist(); !list.tokens.empty() && !raises_logits(sampling)) {
    adjusted_.resize(row.known());  // What the other ids hold is never read back.
    std::vector<float> logits = list.logits;
    for (std::size_t at = 0; at < logits.size(); ++at) adjusted_[list.tokens[at]] = logits[at];
    adjust(sampling, history, prompt_length);
    std::ranges::transform(list.tokens, logits.begin(), [&](Token token) {
      return has_token(allowed, token) ? adjusted_[token] : kBanned;
    });
    const bool is_plain = !adjusts(sampling) && allowed.empty() && sampling.top_k == 0;
    const double uniform = uniform_at(sampling.seed, history.size());
    if (const auto at = settle(list, logits, sampling, is_plain, uniform)) return list.tokens[*at];
  }
  return draw(row.whole().first(row.known()), sampling, history, prompt_length, allowed);
}

/// `logits` are the list's, adjusted and confined. Nothing has raised any logit, so those that are
/// still above the floor are the row's likeliest. The rest count only by their weight, of which
/// top-p needs the sum. That is known to rounding if `is_plain`, and else only from above; the draw
/// is settled if the filters keep the same tokens at both bounds, and none of the rest.
std::optional<std::size_t> Sampler::settle(const Shortlist& list, std::span<float> logits,
                                           const Sampling& sampling, bool is_plain,
                                           double uniform) {
  const std::size_t sure = std::ranges::count_if(logits, [&](float it) { return it > list.floor; });
  if (sure == 0) return {};
  const float peak = maximum(logits);
  if (sampling.temperature == 0 || (sampling.top_k > 0 && sampling.top_k <= sure)) {
    return choose(logits, peak, sampling, uniform);
  }
  const auto weight = [&](double logit) { return std::exp((logit - peak) * scale_of(sampling)); };
  double total = 0;  // Of the row as the model gave it.
  double head = 0;
  double rest = 0;
  for (std::size_t at = 0; at < logits.size(); ++at) {
    total += weight(list.logits[at]) / list.tempered_share;
    (logits[at] > list.floor ? head : rest) += weight(logits[at]);
    if (logits[at] <= list.floor) logits[at] = kBanned;
  }
  rest += total * (1 - list.tempered_share);
  const double error = 2 * REPRISE_SHARE_ERROR * total;
  const double least = sampling.top_p * (1 + (is_plain && rest > error ? rest - error : 0) / head);
  const double most = sampling.top_p * (1 + (rest + error) / head);
  const bool cuts_rest = most < 1 || weight(list.floor) * 1.001 < sampling.min_p;
  const auto dropped = std::ranges::count(weigh(logits, peak, sampling, least), 0.0F);
  const std::span<const float> weights = weigh(logits, peak, sampling, most);
  if (!cuts_rest || std::ranges::count(weights, 0.0F) != dropped) return {};
  return pick(weights, uniform);
}

std::size_t Sampler::choose(std::span<const float> logits, float peak, const Sampling& sampling,
                            double uniform) {
  if (sampling.temperature == 0) return std::ranges::find(logits, peak) - logits.begin();
  if (sampling.top_k == 0 || sampling.top_k >= logits.size()) {
    return pick(weigh(logits, peak, sampling, sampling.top_p), uniform);
  }
  std::vector<Logprob> top = likeliest(logits, sampling.top_k);
  std::ranges::sort(top, {}, &Logprob::token);
  std::vector<float> top_logits(top.size());
  std::ranges::transform(top, top_logits.begin(), &Logprob::value);
  return top[pick(weigh(top_logits, peak, sampling, sampling.top_p), uniform)].token;
}

std::span<const float> Sampler::confine(std::span<const float> logits,
                                        std::span<const std::uint64_t> allowed) {
  if (allowed.empty()) return logits;
  if (logits.data() != adjusted_.data()) adjusted_.assign(logits.begin(), logits.end());
  for (std::size_t first = 0; first < adjusted_.size(); first += 64) {
    const auto run =
        std::span(adjusted_).subspan(first, std::min<std::size_t>(64, adjusted_.size() - first));
    std::uint64_t banned = first / 64 < allowed.size() ? ~allowed[first / 64] : UINT64_MAX;
    if (banned == UINT64_MAX) {
      std::ranges::fill(run, kBanned);
      continue;
    }
    for (; banned != 0; banned &= banned - 1) {
      if (const std::size_t bit = std::countr_zero(banned); bit < run.size()) run[bit] = kBanned;
    }
  }
  return adjusted_;
}

/// Sets each token's logit to change(logit, times that the token occurs).
template <class Change>
void Sampler::change_each_distinct(std::span<const Token> tokens, Change change) {
  counts_.resize(adjusted_.size());
  for (const std::size_t token : tokens) {
    if (token < counts_.size()) ++counts_[token];
  }
  for (const std::size_t token : tokens) {
    if (token >= counts_.size() || counts_[token] == 0) continue;
    adjusted_[token] = to_logit(change(adjusted_[token], counts_[token]));
    counts_[token] = 0;
  }
}

/// Applies the bias and the penalties to `adjusted_`.
void Sampler::adjust(const Sampling& sampling, std::span<const Token> history,
                     std::size_t prompt_length) {
  for (const auto& [token, bias] : sampling.logit_bias) {
    if (static_cast<std::size_t>(token) >= adjusted_.size()) continue;
    adjusted_[token] = to_logit(static_cast<double>(adjusted_[token]) + bias);
  }
  if (sampling.repetition_penalty != 1) {
    const auto recent =
        history.last(std::min<std::size_t>(history.size(), sampling.repetition_window));
    change_each_distinct(recent, [&](double logit, std::uint32_t) {
      return logit > 0 ? logit / sampling.repetition_penalty : logit * sampling.repetition_penalty;
    });
  }
  if (sampling.presence_penalty != 0 || sampling.frequency_penalty != 0) {
    change_each_distinct(history.subspan(prompt_length), [&](double logit, std::uint32_t count) {
      return logit - sampling.presence_penalty - sampling.frequency_penalty * count;
    });
  }
}

/// Returns each token's weight, which is 0 where `top_p` or min-p cuts it off.
std::span<const float> Sampler::weigh(std::span<const float> logits, float peak,
                                      const Sampling& sampling, double top_p) {
  if (weights_.size() < logits.size()) weights_.resize(logits.size());
  const auto weights = std::span(weights_).first(logits.size());
  exponentiate(logits, peak, scale_of(sampling), weights);
  if (top_p < 1) keep_nucleus(logits, weights, top_p);
  if (sampling.min_p > 0) zero_below(weights, static_cast<float>(sampling.min_p));
  return weights;
}

}  // namespace reprise
