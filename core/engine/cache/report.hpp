#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

// What a reply says about its own cost: the "reprise" object.

namespace reprise {

struct Miss {
  /// One of those that docs/cache.md lists.
  std::string reason;
  std::string detail;
};

struct Report {
  std::uint32_t reused = 0;
  std::uint32_t read = 0;  ///< PromptView tokens given to the backend, counted at the call.
  std::string source = "none";
  std::optional<Miss> miss;  ///< Empty when all of a known conversation was reused.
  std::vector<std::string> warnings;
  /// Prompt tokens that are an earlier reply's sampled ones, in place of the client's echo.
  std::uint32_t replayed = 0;
  std::uint32_t drafted = 0;  ///< Proposed tokens that the model checked.
  std::uint32_t accepted = 0;
  std::uint32_t compressed = 0;  ///< PromptView tokens that a compressor removed.
};

// What /health says about the cache, beside the store's own account of its tiers.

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

struct RequestOutcome {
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
  std::vector<Miss> recent_misses;              ///< The newest first; at most 16.
  std::map<std::string, MissTotal> misses;      ///< By reason, since the start.
  std::vector<RequestOutcome> recent_requests;  ///< The newest first; at most 32.
  std::uint64_t evictions = 0;
  std::vector<Eviction> recent_evictions;  ///< The newest first; at most 16.
};

}  // namespace reprise
