#include "core/cli/compare/matching.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <tuple>

namespace reprise::compare {
namespace {

/// The layer, the op, the width, what else tells the node from others, and its inputs' numbers.
using Signature =
    std::tuple<std::int32_t, std::string, std::uint32_t, std::string, std::vector<std::size_t>>;

/// Gives the same number to nodes that match, whichever graph they are in.
class Numbering {
 public:
  std::vector<std::size_t> number(const sdk::Graph& graph) {
    std::vector<std::size_t> numbers;
    std::map<Signature, std::size_t> seen;
    for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
      const Signature it = signature(graph, index, numbers);
      numbers.push_back(all_.try_emplace({it, seen[it]++}, all_.size()).first->second);
    }
    return numbers;
  }

 private:
  static Signature signature(const sdk::Graph& graph, std::size_t index,
                             const std::vector<std::size_t>& numbers) {
    const sdk::Node& node = graph.nodes[index];
    if (index + 1 == graph.nodes.size()) return {-1, "", node.width, "the logits", {}};
    if (node.layer >= 0 && graph.nodes[index + 1].layer != node.layer)
      return {node.layer, "", node.width, "the layer's end", {}};
    if (node.op.ends_with("attention") || node.op == "gated_delta" || node.op == "convolution")
      return {node.layer, node.op, node.width, "", {}};
    if (!node.weights.empty()) return {node.layer, node.op, node.width, node.weights[0].name(), {}};
    std::vector<std::size_t> inputs;
    inputs.reserve(node.inputs.size());
    for (const sdk::Value input : node.inputs) inputs.push_back(numbers[input]);
    if (node.op == "add") std::ranges::sort(inputs);
    return {node.layer, node.op, node.width, "", inputs};
  }

  std::map<std::pair<Signature, std::size_t>, std::size_t> all_;
};

}  // namespace

std::vector<Match> match_nodes(const sdk::Graph& a, const sdk::Graph& b) {
  std::vector<Match> matches;
  const auto is_alike = [](const sdk::Node& x, const sdk::Node& y) {
    return x.op == y.op && x.inputs == y.inputs && x.width == y.width;
  };
  if (std::ranges::equal(a.nodes, b.nodes, is_alike)) {
    for (sdk::Value index = 0; index < a.nodes.size(); ++index) matches.push_back({index, index});
    return matches;
  }
  Numbering numbering;
  const std::vector<std::size_t> in_a = numbering.number(a);
  std::map<std::size_t, sdk::Value> in_b;
  for (const std::size_t number : numbering.number(b)) in_b.emplace(number, in_b.size());
  for (sdk::Value index = 0; index < in_a.size(); ++index) {
    if (const auto found = in_b.find(in_a[index]); found != in_b.end())
      matches.push_back({index, found->second});
  }
  return matches;
}

}  // namespace reprise::compare
