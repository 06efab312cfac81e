// What a model would take, from ggml's own allocator. Nothing is allocated and no weight is read.
#pragma once

#include "layout.hpp"
#include "shape.hpp"

namespace reprise::ggml {

/// The steps that need the most scratch: one long feed, and a feed for each slot.
std::vector<StepShape> largest_steps(const State& state, const sdk::Limits& limits);

/// A plain step has one token, and no draft, for each of at most `state_slots` feeds.
bool is_plain(const StepShape& shape, const sdk::Limits& limits);
StepShape largest_plain_step(const State& state, const sdk::Limits& limits);

sdk::Footprint measure(const Device& device, const sdk::Graph& graph, const sdk::Limits& limits,
                       const Placement& placement);

}  // namespace reprise::ggml
