// How several models divide memory. Plain logic: no I/O, no clock, no lock.
//
// A model's context is chosen once, so that a conversation which fitted still fits after a swap.
// Its pool is chosen at each load, beside the models that it is likely to meet.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/chat/service/room.hpp"

namespace reprise {

/// What a model takes at its context.
struct ModelSize {
  Room need;  ///< With room for one request of that length.
  Room wish;  ///< With all the pool that it would have alone.
};

/// The shortest that an automatic context gets for the sake of other models: half of what it would
/// be alone, or 65,536 tokens if that is less. Below that, taking turns serves an agent better.
std::uint32_t shortest_in_company(std::uint32_t alone);

/// `needs` has, for each model, the needs at the contexts that it may have, the shortest first.
/// Returns an index into each. Every model then fits beside as many of the smallest others as it
/// would at the shortest contexts, and those in one such group give up equal parts of their ranges.
std::vector<std::size_t> choose_contexts(std::span<const std::vector<Room>> needs,
                                         const Room& room);

/// What a model is given of `free`, which holds its need. It leaves the needs of those `others`
/// that fit beside it, taken in order, and divides the rest with them by what more each would like.
Room share_of(const Room& free, const ModelSize& own, std::span<const ModelSize> others);

}  // namespace reprise
