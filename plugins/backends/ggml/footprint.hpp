// What a model would take, from ggml's own allocator. Nothing is allocated and no weight is read.
#pragma once

#include "layout.hpp"
#include "shape.hpp"

namespace reprise::ggml {

/// The steps that need the most scratch: one long feed, and a feed for each slot.
std::vector<StepShape> largest_steps(const State& state, const sdk::Limits& limits);

sdk::Footprint measure(const Device& device, const sdk::Graph& graph, const sdk::Limits& limits,
                       const Placement& placement);

}  // namespace reprise::ggml
