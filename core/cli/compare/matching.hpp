// Which nodes of two graphs should give the same rows.
#pragma once

#include <array>
#include <reprise/graph.hpp>
#include <vector>

namespace reprise::compare {

/// A node of each graph.
using Match = std::array<sdk::Value, 2>;

/// Returns the matches in the order of the first graph, with no node in two. Graphs of one shape
/// match throughout. In others, nodes match if they are of one layer, op and width, and either have
/// the same weights, or read matching nodes, or keep a state; as do the ends of layers and graphs.
std::vector<Match> match_nodes(const sdk::Graph& a, const sdk::Graph& b);

}  // namespace reprise::compare
