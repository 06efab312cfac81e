// What the start and the doctor say about where conversations can be kept.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/engine/memory/plan.hpp"
#include "core/engine/store/store.hpp"

namespace reprise {

/// Returns what the user can change if no place can keep a conversation of the full context.
std::optional<std::string> ways_to_keep(const MemoryNeeds& needs, const MemoryPlan& plan,
                                        std::span<const TierStatus> tiers);

/// Returns the size of a full-length conversation with the resume points that every turn keeps.
std::uint64_t least_conversation_bytes(const MemoryNeeds& needs, const MemoryPlan& plan);

/// Returns CacheOptions::soft_pool_tokens. There is none if the pool is no larger anyway, or if no
/// tier could keep more than that, and a conversation of the full context.
std::optional<std::uint64_t> soft_pool_tokens(const MemoryNeeds& needs, const MemoryPlan& plan,
                                              std::span<const TierStatus> tiers);

/// Logs each place where conversations are kept, and warns if none holds one of the full context.
void log_cache(const MemoryNeeds& needs, const MemoryPlan& plan, std::span<const TierStatus> tiers);

}  // namespace reprise
