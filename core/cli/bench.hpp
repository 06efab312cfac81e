#pragma once

#include <cstdint>
#include <vector>

#include "core/plugin/runtime.hpp"

namespace reprise {

struct BenchOptions {
  std::vector<std::uint32_t> depths{0};  ///< Tokens that are in the sequence before each measure.
  std::uint32_t prefill = 512;           ///< 0 leaves that measure out.
  std::uint32_t decode = 128;
  std::uint32_t streams = 1;  ///< Above 1, decoding that many at once is measured too.
  std::uint32_t repeats = 3;
  bool json = false;
};

/// `reprise bench`: the backend's tokens a second, on random tokens and without sampling.
int bench(Runtime& runtime, const BenchOptions& options);

}  // namespace reprise
