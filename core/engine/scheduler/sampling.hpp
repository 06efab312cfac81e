// A request's settings for the sampler.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "core/lib/base/token.hpp"

namespace reprise {

/// How a token is chosen: bias, penalties, temperature, top-k, top-p, min-p, then the draw.
struct Sampling {
  double temperature = 1;   ///< 0 takes the most likely token.
  std::uint32_t top_k = 0;  ///< 0 keeps all.
  double top_p = 1;
  double min_p = 0;
  double presence_penalty = 0;    ///< It counts the reply's tokens.
  double frequency_penalty = 0;   ///< It counts the reply's tokens.
  double repetition_penalty = 1;  ///< It counts the prompt's tokens and the reply's.
  std::vector<std::pair<Token, float>> logit_bias;
  std::uint64_t seed = 0;  ///< With the position, it fixes the draw.
  /// The repetition penalty sees only so many of the last tokens.
  std::uint32_t repetition_window = UINT32_MAX;
};

}  // namespace reprise
