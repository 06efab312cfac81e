// The store and the policy, from plugins. For the main thread. Each function throws Error for a
// plugin that is absent or refuses its options.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/engine/plugin/registry.hpp"
#include "core/engine/store/store.hpp"
#include "core/engine/store/tier.hpp"
#include "core/engine/store/tiered_store.hpp"

namespace reprise {

std::unique_ptr<sdk::Rules> open_policy(PluginRegistry& plugins, const std::string& name);

/// `tiers` are the fastest first, and `policy` outlives the store. A tier that cannot be written
/// does not throw: it is logged, and shows in `status`. There, capacities are known at once, and
/// the contents once the tiers have been listed in the background.
std::unique_ptr<Store> open_store(PluginRegistry& plugins, const std::vector<std::string>& tiers,
                                  const sdk::Rules& policy, const StoreOptions& options);

/// One tier for a store of the caller's own making.
std::unique_ptr<Tier> open_tier(PluginRegistry& plugins, const std::string& name);

/// A tier as it is, to look at or to prune: opening it prepares nothing for a model.
std::unique_ptr<Tier> inspect_tier(PluginRegistry& plugins, const std::string& name);

}  // namespace reprise
