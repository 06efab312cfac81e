// What /health says about the cache, beside the store's own account of its tiers.
#pragma once

#include <cstdint>
#include <vector>

#include "core/cache/report.hpp"

namespace reprise {

struct CacheStatus {
  /// What finished conversations keep resident. Shared pages count once.
  std::uint64_t sequences = 0;
  std::uint64_t tokens = 0;
  std::uint64_t states = 0;
  std::uint64_t state_bytes = 0;

  /// Prompt tokens, since the start.
  std::uint64_t reused = 0;
  std::uint64_t read = 0;
  std::vector<Miss> recent_misses;  ///< The newest first; at most 16.
};

}  // namespace reprise
