// What a cache is given when it is made.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <reprise/policy.hpp>

#include "core/engine/model/identity.hpp"
#include "core/engine/store/store.hpp"

namespace reprise {

namespace cache {
class Explainer;
}

/// Whatever the options point to must outlive the cache.
struct CacheOptions {
  static constexpr std::uint64_t kUnlimited = std::numeric_limits<std::uint64_t>::max();

  Store* store = nullptr;  ///< Without a store there are no tiers.
  /// Without a policy the oldest goes first, and a hybrid model keeps no optional resume points.
  const sdk::Rules* policy = nullptr;
  const cache::Explainer* explainer = nullptr;  ///< Without an explainer no miss is reported.
  ModelIdentity identity;

  /// Together these two are memory.cache, and either may be 0. The first bounds the tokens that
  /// finished conversations keep in the backend's pool, which they give up to running requests. The
  /// second bounds the recurrent states that are kept in host memory, each of which is charged with
  /// the KV after its last whole page, up to 127 tokens.
  std::uint64_t resident_tokens = kUnlimited;
  std::uint64_t resident_state_bytes = kUnlimited;
  /// Before all sequences together pass this, finished ones that the tiers have taken make way, so
  /// a pool that grows on demand does not grow for them. It rises to what the others have needed.
  std::uint64_t soft_pool_tokens = kUnlimited;
  /// The most work that a crash may cost. With 0 every turn is written.
  std::chrono::milliseconds persist_every = std::chrono::seconds(60);
  /// If this is set, what has not been used for so long leaves memory, and is not written.
  std::optional<std::chrono::milliseconds> max_age;

  /// This bounds the pages that a restore has fetched and not yet imported. Two are always allowed.
  std::uint64_t read_ahead_bytes = 64 << 20;
  std::uint64_t summary_bytes = 32 << 20;  ///< This bounds the summaries of recent turns.
  /// This bounds the finished sequences, since every lookup compares the prompt with each.
  std::size_t resident_sequences = 256;
};

}  // namespace reprise
