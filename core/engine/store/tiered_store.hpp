#pragma once

#include <memory>
#include <vector>

#include "core/engine/store/options.hpp"
#include "core/engine/store/policy.hpp"
#include "core/engine/store/store.hpp"
#include "core/engine/store/tier.hpp"

namespace reprise {

/// The store over `tiers`, the fastest first. `policy` outlives it.
std::unique_ptr<Store> make_store(std::vector<std::shared_ptr<Tier>> tiers, const Policy& policy,
                                  const StoreOptions& options = {});

}  // namespace reprise
