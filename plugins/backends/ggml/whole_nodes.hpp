// After the last op that looks at other tokens, only the rows that have outputs matter.
#pragma once

#include <span>

#include "../cpu/subgraph.hpp"

namespace reprise::ggml {

/// For each node, whether it needs a row for every token, and not only for the wanted ones. The
/// nodes of a subgraph are all alike in that.
std::vector<bool> whole_nodes(const sdk::Graph& graph, std::span<const sdk::Value> taps,
                              std::span<const cpu::Subgraph> subgraphs = {});

}  // namespace reprise::ggml
