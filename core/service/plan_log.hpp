// What the start says about memory and the cache.
#pragma once

#include <span>

#include "core/memory/plan.hpp"
#include "core/store/store.hpp"

namespace reprise {

/// The sum and the context.
void log_memory(const MemoryNeeds& needs, const MemoryPlan& plan);

/// Each place where conversations are kept; and a warning if none holds one of the full context.
void log_cache(const MemoryNeeds& needs, const MemoryPlan& plan, std::span<const TierStatus> tiers);

}  // namespace reprise
