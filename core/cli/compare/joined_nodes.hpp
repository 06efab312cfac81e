// Finds the faults that no node shows alone: those of fused kernels, of buffers that are reused too
// early, of layers that share a state. A set-up is compared with itself, running each layer and
// then the whole model as one graph, against the same nodes one at a time. Only a graph's last node
// is ever read, so nothing keeps a backend from fusing the others.
#pragma once

#include "core/cli/compare/findings.hpp"
#include "core/cli/compare/setup.hpp"

namespace reprise::compare {

/// Returns the first such fault, with as few nodes as still show it. Throws as Setup::run does.
std::optional<Finding> find_fault_of_joined_nodes(Setup& setup);

}  // namespace reprise::compare
