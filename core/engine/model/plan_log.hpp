// The lines in which the start tells the user about its memory plan and its cache.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/engine/memory/plan.hpp"
#include "core/engine/store/store.hpp"

namespace reprise {

/// Returns a warning if `limit` is over 70% of `usable`, the memory of the machine or the cgroup.
std::optional<std::string> high_limit_warning(std::uint64_t limit, std::uint64_t usable);

/// Returns what the user can change if no place can keep a conversation of the full context.
std::optional<std::string> ways_to_keep(const MemoryNeeds& needs, const MemoryPlan& plan,
                                        std::span<const TierStatus> tiers);

/// Returns the size of a full-length conversation with the resume points that every turn keeps.
std::uint64_t least_conversation_bytes(const MemoryNeeds& needs, const MemoryPlan& plan);

/// Returns a line that gives the context, and how many conversations of that length fit.
std::string describe_context(const MemoryNeeds& needs, const MemoryPlan& plan);

/// Logs how the memory is divided, and the context.
void log_memory(const MemoryNeeds& needs, const MemoryPlan& plan);

/// Logs each place where conversations are kept, and warns if none holds one of the full context.
void log_cache(const MemoryNeeds& needs, const MemoryPlan& plan, std::span<const TierStatus> tiers);

}  // namespace reprise
