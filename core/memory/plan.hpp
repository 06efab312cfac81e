// Divides the memory limit. A pure function, so it can be asked about any model and machine.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace reprise {

struct MemoryNeeds {
  std::uint64_t limit = 0;
  std::uint64_t weight_bytes = 0;
  /// For a context. The plan holds the answer for the very context that it chooses.
  std::function<std::uint64_t(std::uint32_t context)> scratch_bytes;
  std::uint64_t token_bytes = 0;
  std::uint32_t token_grain = 1;
  std::uint64_t state_bytes = 0;  ///< One recurrent state; 0 for a dense model.
  std::uint64_t point_bytes = 0;  ///< One that is kept, with the KV after its last whole page.
  std::uint32_t trained_context = 0;
  std::optional<std::uint32_t> context;  ///< Empty: the trained length, or what fits.
  std::uint32_t slots = 1;
  std::optional<std::uint64_t> live;   ///< memory.live; empty for "auto".
  std::optional<std::uint64_t> cache;  ///< memory.cache; empty for "auto".

  /// The largest page or resume point that a tier is given; 0 without tiers.
  std::uint64_t largest_blob = 0;
  /// What the tiers in memory take. Empty until they are open: the plan then offers them a share.
  std::optional<std::uint64_t> tier_bytes = 0;
};

struct MemoryPlan {
  std::uint32_t context = 0;
  /// One conversation of the full context, with the resume points that make its edits cheap.
  std::uint64_t conversation_bytes = 0;

  std::uint64_t scratch_bytes = 0;
  std::uint64_t margin = 0;       ///< For the program itself, the tokenizer and requests in flight.
  std::uint64_t queue_bytes = 0;  ///< Blobs that wait to be written.
  std::uint64_t tier_bytes = 0;
  std::uint64_t live_tokens = 0;   ///< memory.live: a full context at least.
  std::uint64_t cache_tokens = 0;  ///< memory.cache's part of the pool.
  std::uint64_t cache_states = 0;  ///< Its other part: recurrent states in host memory.
  /// The most that finished conversations keep. Unless memory.cache is given, they may fill what
  /// running requests leave free.
  std::uint64_t resident_tokens = 0;

  std::uint64_t pool_tokens() const { return live_tokens + cache_tokens; }
};

/// One request of the full context comes first, and a hybrid model's first resume points; the parts
/// that are "auto" share the rest. Throws Error, with the sum and the ways out, if the given sizes
/// or a single request do not fit.
MemoryPlan plan_memory(const MemoryNeeds& needs);

std::uint64_t total_bytes(const MemoryNeeds& needs, const MemoryPlan& plan);

/// Such as "weights 1.0 GiB + scratch 8.0 MiB + ... = 3.2 GiB".
std::string describe_sum(const MemoryNeeds& needs, const MemoryPlan& plan);

}  // namespace reprise
