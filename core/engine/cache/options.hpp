#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

#include "core/engine/model/identity.hpp"
#include "core/engine/store/policy.hpp"
#include "core/engine/store/store.hpp"

namespace reprise {

struct CacheOptions {
  static constexpr std::uint64_t kUnlimited = std::numeric_limits<std::uint64_t>::max();

  /// Both must outlive the cache. Without a store there are no tiers. Without a policy the oldest
  /// goes first, and a hybrid model keeps no optional resume points.
  Store* store = nullptr;
  const Policy* policy = nullptr;
  ModelIdentity identity;

  /// Together these two are memory.cache, and either may be 0. The first bounds the tokens that
  /// finished conversations keep in the backend's pool, which they give up to running requests; the
  /// second, the recurrent states that are kept in host memory. Each of those is charged with the
  /// KV after its last whole page, up to 127 tokens.
  std::uint64_t resident_tokens = kUnlimited;
  std::uint64_t resident_state_bytes = kUnlimited;
  /// The most work that a crash may cost. With 0 every turn is written.
  std::chrono::milliseconds persist_every = std::chrono::seconds(60);
  /// What has not been used for so long leaves memory, and is not written. Empty for never.
  std::optional<std::chrono::milliseconds> max_age;

  /// The pages that a restore may have fetched and not yet taken; two are allowed in any case.
  std::uint64_t read_ahead_bytes = 64 << 20;
  std::uint64_t summary_bytes = 32 << 20;  ///< For the summaries of recent turns.
  std::size_t resident_sequences = 256;    ///< Every lookup compares the prompt with each.
};

}  // namespace reprise
