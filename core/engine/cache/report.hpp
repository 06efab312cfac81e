// What the cache tells of its work: to a client in the "reprise" object of a reply, and to an
// operator in /health and /metrics.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace reprise {

/// Why a request prefilled tokens that it might have reused, in the words of a cache::Explainer.
struct Miss {
  std::string reason;  ///< This is one of a few labels, by which the engine counts misses.
  std::string detail;
};

/// Where a request's time went, in seconds that do not overlap. A step that serves several requests
/// counts in full for each.
struct Timings {
  double load = 0;     ///< It waited for its model to load. The engine only passes this on.
  double queue = 0;    ///< It waited for a slot or for room, at first or after a preemption.
  double restore = 0;  ///< Its prefix was looked up, and brought back from the tiers.
  double prefill = 0;
  double decode = 0;
  // The tokens that these times are for, also where a report sums those of several requests.
  std::uint32_t reused = 0;
  std::uint32_t read = 0;
  std::uint32_t written = 0;

  /// The reply's first token comes from the step that ends the prefill.
  std::uint32_t decoded() const { return written > 0 ? written - 1 : 0; }
};

/// What one request cost.
struct Report {
  std::uint32_t reused = 0;  ///< So many prompt tokens came from the cache.
  /// So many were given to the backend. With `reused` that is the whole prompt, unless the request
  /// was cancelled, or lost tokens while it was preempted.
  std::uint32_t read = 0;
  /// The slowest place that was used: "resident", a tier's name, or "none".
  std::string source = "none";
  std::optional<Miss> miss;    ///< There is none if all of a known conversation was reused.
  std::uint32_t drafted = 0;   ///< So many draft tokens were verified.
  std::uint32_t accepted = 0;  ///< So many of those were right.
  Timings timings;
  std::uint64_t conversation = 0;  ///< This and `ending` are what the cache policy was told.
  std::int32_t ending = 0;

  // The stages before the engine may fill in the rest. The engine only adds warnings.

  std::vector<std::string> warnings;
  /// So many prompt tokens are an earlier reply's sampled ones, in place of the client's echo.
  std::uint32_t replayed = 0;
  std::uint32_t compressed = 0;  ///< So many prompt tokens were removed by a compressor.
};

/// A conversation, or its end, that left the backend's memory.
struct Eviction {
  std::uint32_t tokens = 0;
  std::string cause;  ///< It names the setting that would have kept it.
  std::string owner;
};

/// The requests that missed for one reason, and the prompt tokens that they prefilled.
struct MissTotal {
  std::uint64_t requests = 0;
  std::uint64_t read = 0;
};

/// How a finished request fared. The reason and the detail are empty unless it had a miss.
struct RequestOutcome {
  std::string reason;
  std::uint32_t reused = 0;
  std::uint32_t read = 0;
  std::string detail = {};
  Timings timings = {};
};

/// The state of the cache. The counts are the whole server's, and the lists are one owner's.
struct CacheStatus {
  // What finished conversations keep resident. Shared pages count once.
  std::uint64_t sequences = 0;
  std::uint64_t tokens = 0;
  std::uint64_t states = 0;  ///< These are a hybrid model's resume points in host memory.
  std::uint64_t state_bytes = 0;
  std::uint64_t window_bytes = 0;

  // Totals since the start.
  std::uint64_t reused = 0;
  std::uint64_t read = 0;
  std::map<std::string, MissTotal> misses;  ///< The key is the reason.
  std::uint64_t evictions = 0;

  // The last 16 misses, 32 requests and 16 evictions, each with the newest first.
  std::vector<Miss> recent_misses;
  std::vector<RequestOutcome> recent_requests;
  std::vector<Eviction> recent_evictions;
};

}  // namespace reprise
