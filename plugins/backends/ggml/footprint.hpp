// What a model would take, from ggml's own allocator. Nothing is allocated and no weight is read.
#pragma once

#include "layout.hpp"
#include "shape.hpp"

namespace reprise::ggml {

/// Pretends the layout, with pools as long as the running sequences can be, but no longer than
/// `most_rows`. Returns the shapes that need the most memory, and a step of one token, for which
/// there are other kernels.
std::vector<Shape> pretend_steps(Layout& layout, const sdk::Limits& limits,
                                 std::uint64_t most_rows = UINT64_MAX);

sdk::Footprint measure(const Device& device, const sdk::Graph& graph, const sdk::Limits& limits,
                       const Placement& placement);

}  // namespace reprise::ggml
