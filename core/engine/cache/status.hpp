// What /health says about the cache, beside the store's own account of its tiers.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/engine/cache/report.hpp"

namespace reprise {

/// A conversation, or its end, that left the backend's memory.
struct Eviction {
  std::uint32_t tokens = 0;
  std::string cause;  ///< Names the setting that would have kept it.
  std::string owner;
};

struct MissTotal {
  std::uint64_t requests = 0;
  std::uint64_t read = 0;  ///< The prompt tokens that those read.
};

struct Served {
  std::string reason;  ///< Of its miss; empty if there was none.
  std::uint32_t reused = 0;
  std::uint32_t read = 0;
  std::string detail = {};  ///< Of its miss.
};

/// The counts are the whole server's, and the lists of recent events one owner's.
struct CacheStatus {
  /// What finished conversations keep resident. Shared pages count once.
  std::uint64_t sequences = 0;
  std::uint64_t tokens = 0;
  std::uint64_t states = 0;
  std::uint64_t state_bytes = 0;

  /// Prompt tokens, since the start.
  std::uint64_t reused = 0;
  std::uint64_t read = 0;
  std::vector<Miss> recent_misses;          ///< The newest first; at most 16.
  std::map<std::string, MissTotal> misses;  ///< By reason, since the start.
  std::vector<Served> recent_requests;      ///< The newest first; at most 32.
  std::uint64_t evictions = 0;
  std::vector<Eviction> recent_evictions;  ///< The newest first; at most 16.
};

}  // namespace reprise
