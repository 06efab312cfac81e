#pragma once

#include <reprise/graph.hpp>
#include <vector>

namespace reprise::cpu {

/// Some nodes of a graph, each of which works within a token's row.
struct Subgraph {
  std::vector<sdk::Value> nodes;    ///< In the graph's order.
  std::vector<sdk::Value> inputs;   ///< The other nodes that they read.
  std::vector<sdk::Value> outputs;  ///< Those of them that are wanted afterwards.
  std::uint32_t rows;               ///< The most in a run.
};

}  // namespace reprise::cpu
