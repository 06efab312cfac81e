// The rules of each op in graph.h: what it takes, and how wide its result is. Families and the host
// apply them, so a backend can trust the shapes of the graph that it is given.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "op_shapes.hpp"

namespace reprise::sdk {

inline constexpr std::uint32_t kMaxWidth = 1U << 24;

namespace ops {

struct Count {
  std::size_t least;
  std::size_t most;
  bool allows(std::size_t count) const { return count >= least && count <= most; }
};

struct Rule {
  std::string_view op;
  Count inputs;
  Count weights;
  std::vector<std::string_view> attributes;
  std::uint64_t (*width)(const Graph&, const Node&);
};

/// Null for an op that this SDK does not know.
inline const Rule* find_rule(std::string_view op) {
  static const std::vector<Rule> rules = {
      {"embed", {0, 0}, {1, 1}, {}, embed},
      {"rms_norm", {1, 1}, {1, 1}, {"epsilon", "gain_offset"}, rms_norm},
      {"matmul", {1, 1}, {1, 2}, {}, matmul},
      {"rope", {1, 1}, {0, 0}, {"head_size", "frequencies", "adjacent", "axes", "gain"}, rope},
      {"attention", {3, 3}, {0, 0}, {"head_size", "scale"}, attention},
      {"convolution", {1, 1}, {1, 1}, {}, convolution},
      {"gated_delta", {5, 5}, {2, 2}, {"head_size", "log_rates", "interleaved"}, gated_delta},
      {"slice", {1, 1}, {0, 0}, {"stride", "offset", "count"}, slice},
      {"add", {2, 2}, {0, 0}, {}, elementwise},
      {"swiglu", {2, 2}, {0, 0}, {}, elementwise},
      {"sigmoid_gate", {2, 2}, {0, 0}, {}, sigmoid_gate},
      {"input", {0, 0}, {0, 0}, {}, input},
      {"concat", {2, 2}, {0, 0}, {}, concat},
      {"route", {1, 1}, {0, 0}, {"count", "normalize"}, route},
      {"indexed_matmul", {2, 2}, {1, SIZE_MAX}, {}, indexed_matmul},
      {"mix", {2, 2}, {0, 0}, {}, mix},
      {"gelu", {1, 1}, {0, 0}, {"tanh"}, gelu},
      {"layer_norm", {1, 1}, {2, 2}, {"epsilon"}, layer_norm},
      {"resample", {1, 1}, {1, 1}, {}, resample},
      {"mutual_attention", {3, 3}, {0, 0}, {"head_size", "scale"}, attention},
      {"join", {1, 1}, {0, 0}, {"count"}, join},
      {"custom", {0, SIZE_MAX}, {0, 0}, {}, custom},
  };
  const auto found = std::ranges::find(rules, op, &Rule::op);
  return found == rules.end() ? nullptr : &*found;
}

}  // namespace ops

/// The width of a node that may read the first `known` nodes of `graph`. Throws Failure if it
/// breaks a rule. An op that has no rule here keeps its declared width.
inline std::uint32_t checked_width(const Graph& graph, std::size_t known, const Node& node) {
  for (const Value input : node.inputs)
    ops::require(input < known, node, "earlier nodes as inputs");
  std::uint64_t width = node.width;
  if (const ops::Rule* rule = ops::find_rule(node.op)) {
    ops::require(rule->inputs.allows(node.inputs.size()), node, "another number of inputs");
    ops::require(rule->weights.allows(node.weights.size()), node, "another number of weights");
    width = rule->width(graph, node);
  }
  ops::require(width > 0 && width <= kMaxWidth, node, "a width from 1 to 16,777,216");
  return static_cast<std::uint32_t>(width);
}

/// For a backend: refuses a node unless its op is one of `taken`, and this SDK knows its attributes
/// and the types of its weights.
inline void require_known(const Node& node, std::initializer_list<std::string_view> taken) {
  const ops::Rule* rule = ops::find_rule(node.op);
  if (rule == nullptr || std::ranges::find(taken, node.op) == taken.end()) {
    throw Failure("it has no op " + node.op, REPRISE_UNSUPPORTED);
  }
  for (const auto& [name, values] : node.attributes) {
    if (std::ranges::find(rule->attributes, name) == rule->attributes.end()) {
      throw Failure("its op " + node.op + " has no attribute " + name, REPRISE_UNSUPPORTED);
    }
  }
  for (const Tensor& weight : node.weights) weight.type();
}

/// Those of a node's weights that may be quantized. They come first; the others are floats.
inline std::span<const Tensor> matrices_of(const Node& node) {
  if (node.op == "indexed_matmul") return node.weights;
  const bool has_one = node.op == "embed" || node.op == "matmul" || node.op == "resample";
  return std::span(node.weights).first(has_one ? 1 : 0);
}

/// Appends a node, with its width filled in.
inline Value append(Graph& graph, Node node) {
  node.width = checked_width(graph, graph.nodes.size(), node);
  graph.nodes.push_back(std::move(node));
  return static_cast<Value>(graph.nodes.size() - 1);
}

}  // namespace reprise::sdk
