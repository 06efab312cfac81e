#include "core/cli/compare/piece.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <reprise/made_tensor.hpp>
#include <set>
#include <string>

namespace reprise::compare {

bool chooses(const sdk::Node& node) { return node.op == "route" || node.op == "select"; }

Piece cut(const sdk::Graph& graph, sdk::Value last,
          const std::function<bool(sdk::Value)>& is_given) {
  Piece piece;
  for (std::set<sdk::Value, std::greater<>> open = {last}; !open.empty();) {
    const sdk::Value index = open.extract(open.begin()).value();
    const sdk::Node& node = graph.nodes[index];
    const bool reads_token = node.op == "embed" || node.op == "token";
    if (index != last && (reads_token || (!chooses(node) && is_given(index)))) {
      piece.given.push_back(index);
      continue;
    }
    piece.nodes.push_back(index);
    open.insert(node.inputs.begin(), node.inputs.end());
  }
  std::ranges::reverse(piece.nodes);
  std::ranges::reverse(piece.given);
  return piece;
}

Piece cut_alone(const sdk::Graph& graph, sdk::Value node) {
  return cut(graph, node, [](sdk::Value) { return true; });
}

sdk::Graph empty_like(const sdk::Graph& whole) {
  return {.trained_context = whole.trained_context, .attributes = whole.attributes};
}

sdk::Value append_table(sdk::Graph& part, const sdk::Graph& whole, const Rows& rows,
                        std::uint32_t width) {
  const auto table = std::make_shared<const sdk::MadeTensor>(
      "given rows " + std::to_string(part.nodes.size()), REPRISE_F32,
      std::vector<std::uint64_t>{rows->size() / width, width},
      [rows, width](std::uint64_t first, std::uint64_t count, std::byte* bytes) {
        std::memcpy(bytes, rows->data() + first * width, count * width * sizeof(float));
      });
  part.owned.push_back(table);
  part.nodes.push_back(
      {.op = "embed",
       .weights = {table->tensor()},
       .width = width,
       .layer = std::ranges::max_element(whole.nodes, {}, &sdk::Node::layer)->layer});
  return static_cast<sdk::Value>(part.nodes.size() - 1);
}

sdk::Graph graph_of(const sdk::Graph& whole, const Piece& piece, const std::vector<Rows>& inputs) {
  sdk::Graph part = empty_like(whole);
  std::map<sdk::Value, sdk::Value> moved_to;
  for (std::size_t i = 0; i < piece.given.size(); ++i) {
    const sdk::Value index = piece.given[i];
    moved_to[index] = append_table(part, whole, inputs.at(i), whole.nodes[index].width);
  }
  for (const sdk::Value index : piece.nodes) {
    moved_to[index] = static_cast<sdk::Value>(part.nodes.size());
    for (sdk::Value& input : part.nodes.emplace_back(whole.nodes[index]).inputs)
      input = moved_to.at(input);
  }
  return part;
}

}  // namespace reprise::compare
