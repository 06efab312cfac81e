// What the start says about memory and the cache.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/engine/memory/plan.hpp"
#include "core/engine/store/store.hpp"

namespace reprise {

/// Empty unless `limit` is over 70% of `usable`, the memory of the machine or of the cgroup.
std::optional<std::string> high_limit_warning(std::uint64_t limit, std::uint64_t usable);

/// Empty if a conversation of the full context can be kept somewhere. Else the ways out.
std::optional<std::string> ways_to_keep(const MemoryNeeds& needs, const MemoryPlan& plan,
                                        std::span<const TierStatus> tiers);

/// A conversation of the full context, with the resume points that every turn keeps.
std::uint64_t least_conversation_bytes(const MemoryNeeds& needs, const MemoryPlan& plan);

/// The context, and how many conversations of that length fit.
std::string describe_context(const MemoryNeeds& needs, const MemoryPlan& plan);

/// The sum and the context.
void log_memory(const MemoryNeeds& needs, const MemoryPlan& plan);

/// Each place where conversations are kept; and a warning if none holds one of the full context.
void log_cache(const MemoryNeeds& needs, const MemoryPlan& plan, std::span<const TierStatus> tiers);

}  // namespace reprise
