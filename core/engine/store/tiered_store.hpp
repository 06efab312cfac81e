// The Store over a list of tiers. open.hpp makes one from plugins.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <reprise/policy.hpp>
#include <vector>

#include "core/engine/store/store.hpp"
#include "core/engine/store/tier.hpp"

namespace reprise {

inline double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

struct StoreOptions {
  std::uint64_t context_bytes = 0;  ///< All the blobs of one conversation of the full context.
  std::uint64_t largest_blob = 0;   ///< The largest page or resume point.
  /// What the tiers in memory may take together, where their size is "auto".
  std::uint64_t memory_bytes = 0;
  std::uint64_t queue_bytes = 64 << 20;  ///< Payloads that may wait to be written.
  /// cache.write_budget: bytes to durable tiers in any hour. Empty for no limit.
  std::optional<std::uint64_t> write_budget;
  /// cache.max_age: a blob that nothing has used for so long is deleted. Empty for never.
  std::optional<std::chrono::milliseconds> max_age;
  std::function<double()> clock = seconds_since_1970;  ///< Any thread calls it.
};

/// The store over `tiers`, the fastest first. `policy` outlives it.
std::unique_ptr<Store> make_store(std::vector<std::shared_ptr<Tier>> tiers,
                                  const sdk::Rules& policy, const StoreOptions& options = {});

}  // namespace reprise
