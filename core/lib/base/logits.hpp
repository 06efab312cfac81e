// Passes over a row of logits. Each takes linear time, and none sorts the row.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/lib/base/error.hpp"
#include "core/lib/base/floats.hpp"
#include "core/lib/base/token.hpp"

namespace reprise {

/// The model's own log-probability, before bias, penalties and temperature.
struct Logprob {
  Token token = 0;
  float value = 0;
};

/// A token of the prompt or the reply, with the likeliest ones at its position, in order.
struct ScoredToken {
  Logprob chosen;
  std::vector<Logprob> top;
};

class NonFiniteLogits : public Error {
 public:
  using Error::Error;
};

/// Throws NonFiniteLogits if a logit is NaN or infinite.
void require_finite(std::span<const float> logits);

/// The order of tokens: the higher value first, and of equal ones the lower id.
inline constexpr auto kLikelier = [](const Logprob& a, const Logprob& b) {
  return a.value > b.value || (a.value == b.value && a.token < b.token);
};

/// Returns the first `count` tokens by kLikelier, with their logits, in no particular order.
std::vector<Logprob> likeliest(std::span<const float> logits, std::size_t count);

/// Returns log-probabilities over the whole row: that of `chosen`, and those of the likeliest `top`
/// tokens among the first `known`, in order. Throws NonFiniteLogits.
ScoredToken score(std::span<const float> logits, Token chosen, std::size_t top, std::size_t known);

}  // namespace reprise
