// How large a model's steps are, where memory is short.
#pragma once

#include <cstdint>
#include <functional>

#include "core/engine/memory/plan.hpp"

namespace reprise {

/// Returns the step to plan for: `wanted`, or a half of it, and so on down to kDefaultStepTokens. A
/// larger step reads faster and takes more scratch. It is the largest that leaves the whole
/// context; if none does, the largest that costs at most an eighth of the longest. If the model
/// fits with none, it is the smallest. `needs_with` returns the whole needs for a step, and is not
/// called if there is no choice.
std::uint32_t choose_step(std::uint32_t wanted,
                          const std::function<MemoryNeeds(std::uint32_t step)>& needs_with);

}  // namespace reprise
