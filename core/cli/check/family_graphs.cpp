#include "core/cli/check/family_graphs.hpp"

#include <fmt/format.h>

#include <set>

#include "core/cli/check/rules.hpp"

namespace reprise::check {
namespace {

/// Returns, for each node, whether the last one depends on it.
std::vector<bool> live_nodes(const sdk::Graph& graph) {
  std::vector<bool> live(graph.nodes.size());
  live.back() = true;
  for (std::size_t index = live.size(); index-- > 0;) {
    if (!live[index]) continue;
    for (const sdk::Value input : graph.nodes[index].inputs) live[input] = true;
  }
  return live;
}

bool rotates(const sdk::Node& node) {
  return node.op == "rope" &&
         std::ranges::any_of(node.numbers("frequencies"), [](double it) { return it != 0; });
}

/// The frequencies and the pairing of each rope since the latest products.
using Rotations = std::set<std::pair<std::vector<double>, std::uint32_t>>;

Rotations rotations_of(const sdk::Graph& graph, sdk::Value value) {
  Rotations found;
  for (std::set<sdk::Value> open{value}; !open.empty();) {
    const sdk::Node& node = graph.nodes[open.extract(--open.end()).value()];
    if (rotates(node)) found.emplace(node.numbers("frequencies"), node.integer("adjacent"));
    if (!node.op.ends_with("matmul")) open.insert(node.inputs.begin(), node.inputs.end());
  }
  return found;
}

/// Doubles the settings of the text model whose keys end so. Returns one of the keys, or nothing.
std::string change_settings(Checkpoint& checkpoint, std::initializer_list<const char*> endings) {
  std::string changed;
  for (auto& [key, value] : checkpoint.metadata) {
    auto* numbers = std::get_if<std::vector<double>>(&value);
    const auto ends_it = [&name = key](const char* ending) { return name.ends_with(ending); };
    if (numbers == nullptr || std::ranges::none_of(endings, ends_it)) continue;
    if (key.find("vision") != key.npos || key.find("audio") != key.npos) continue;
    for (double& number : *numbers) number *= 2;
    changed = key;
  }
  return changed;
}

}  // namespace

void require_no_idle_weights(const ModelGraph& model) {
  const std::vector<bool> live = live_nodes(model.graph());
  for (std::size_t index = 0; index < live.size(); ++index) {
    const sdk::Node& node = model.graph().nodes[index];
    if (live[index] || node.weights.empty() || !node.name.empty()) continue;
    throw Error(fmt::format("nothing comes of the {} with {}", node.op, node.weights[0].name()));
  }
}

void require_sense_of_order(const sdk::Graph& graph) {
  const std::vector<bool> live = live_nodes(graph);
  bool attends = false;
  bool knows_order = false;
  for (std::size_t index = 0; index < live.size(); ++index) {
    const sdk::Node& node = graph.nodes[index];
    if (!live[index]) continue;
    for (const char* op : {"position", "convolution", "gated_delta"}) knows_order |= node.op == op;
    knows_order |= rotates(node);
    if (!node.op.ends_with("attention")) continue;
    attends = true;
    require(rotations_of(graph, node.inputs[0]) == rotations_of(graph, node.inputs[1]),
            fmt::format("layer {} does not rotate its queries as it does its keys", node.layer));
  }
  require(knows_order || !attends,
          "no layer has a rope, a position or a recurrence, so attention is blind to order");
}

void require_settings_followed(const Checkpoint& checkpoint,
                               const PluginHandle<reprise_family>& family) {
  const ModelGraph usual(checkpoint, family, WeightFormat::as_stored);
  const auto try_changed = [&](std::initializer_list<const char*> endings) {
    Checkpoint changed = checkpoint;
    const std::string key = change_settings(changed, endings);
    if (key.empty()) return;
    const ModelGraph other(changed, family, WeightFormat::as_stored);
    require(!std::ranges::equal(usual.graph().nodes, other.graph().nodes, {},
                                &sdk::Node::attributes, &sdk::Node::attributes),
            "another " + key + " gives the same graph");
  };
  try_changed({"rope_theta", "rope.freq_base"});
  try_changed({"rms_norm_eps", "layer_norm_eps", "layer_norm_rms_epsilon", "layer_norm_epsilon"});
}

}  // namespace reprise::check
