#include "whole_nodes.hpp"

#include "node_shapes.hpp"

namespace reprise::ggml {

std::vector<bool> whole_nodes(const sdk::Graph& graph, std::span<const sdk::Value> taps,
                              std::span<const cpu::Subgraph> subgraphs) {
  std::vector<bool> whole(graph.nodes.size());
  for (const sdk::Value tap : taps) whole[tap] = true;
  for (std::vector<bool> before; before != whole;) {
    before = whole;
    for (std::size_t index = whole.size(); index-- > 0;) {
      const sdk::Node& each = graph.nodes[index];
      const bool is_routed = each.op.starts_with("indexed_") || each.op == "mix";
      const bool reads_positions = each.op == "rope" || each.op == "scale_by_position";
      if (spans_tokens(each) || reads_positions || each.inputs.empty() ||
          (is_routed && whole[each.inputs.back()])) {
        whole[index] = true;
      }
      if (!whole[index] && each.op != "join") continue;
      for (const sdk::Value source : each.inputs) whole[source] = true;
    }
    for (const cpu::Subgraph& subgraph : subgraphs) {
      if (std::ranges::none_of(subgraph.nodes,
                               [&](sdk::Value node) -> bool { return whole[node]; }))
        continue;
      for (const sdk::Value node : subgraph.nodes) whole[node] = true;
    }
  }
  return whole;
}

}  // namespace reprise::ggml
