// Compares two set-ups node by node. Each node runs alone, and on the same rows in both, so its
// error is its own: nothing adds up over the layers, and a fault spoils no later node.
#pragma once

#include "core/cli/compare/findings.hpp"
#include "core/cli/compare/setup.hpp"

namespace reprise::compare {

/// Both must be prepared for one text. The rows that nodes read are from `b`, where it gives finite
/// ones. A node that has no match in the other graph runs with those that read it.
Findings compare_lone_nodes(Setup& a, Setup& b);

}  // namespace reprise::compare
