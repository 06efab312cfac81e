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
  /// Attributes that the op gained after its first release. See require_known.
  std::vector<std::string_view> later_attributes = {};
};

/// Null for an op that this SDK does not know.
inline const Rule* find_rule(std::string_view op) {
  static const std::vector<Rule> rules = {
      {"embed", {0, 0}, {1, 1}, {}, embed},
      {"input", {0, 0}, {0, 0}, {}, input},
      {"token", {0, 0}, {0, 0}, {"stand_in"}, token},
      {"position", {0, 0}, {0, 0}, {}, position},
      {"matmul", {1, 1}, {1, 2}, {}, matmul},
      {"head_matmul", {1, 1}, {1, 1}, {}, head_matmul},
      {"add", {2, 2}, {0, 0}, {}, elementwise},
      {"mul", {2, 2}, {0, 0}, {}, mul},
      {"dot", {2, 2}, {0, 0}, {"run"}, dot},
      {"repeat", {1, 1}, {0, 0}, {"count"}, join},
      {"mean", {1, 1}, {0, 0}, {"count"}, mean},
      {"concat", {2, 2}, {0, 0}, {}, concat, {"runs"}},
      {"sigmoid", {1, 1}, {0, 0}, {}, by_value},
      {"tanh", {1, 1}, {0, 0}, {"cap"}, tanh},
      {"signed_root", {1, 1}, {0, 0}, {"least"}, signed_root},
      {"clamp", {1, 1}, {0, 0}, {"low", "high"}, clamp},
      {"swiglu", {2, 2}, {0, 0}, {}, elementwise},
      {"sigmoid_gate", {2, 2}, {0, 0}, {}, sigmoid_gate},
      {"gelu", {1, 1}, {0, 0}, {"tanh"}, gelu},
      {"custom", {0, SIZE_MAX}, {0, 0}, {}, custom},
      {"scale", {1, 1}, {0, 1}, {"factor", "offset"}, scale},
      {"scale_by_position", {1, 1}, {0, 0}, {"slope", "period"}, scale_by_position},
      {"slice", {1, 1}, {0, 0}, {"stride", "offset", "count"}, slice},
      {"rms_norm", {1, 1}, {0, 1}, {"epsilon", "gain_offset"}, rms_norm, {"run"}},
      {"layer_norm", {1, 1}, {2, 2}, {"epsilon"}, layer_norm},
      {"lookup", {1, 1}, {1, 1}, {}, lookup},
      {"resample", {1, 1}, {1, 1}, {}, resample},
      {"rope",
       {1, 2},
       {0, 0},
       {"head_size", "frequencies", "adjacent", "axes", "gain"},
       rope,
       {"placed"}},
      {"ngram_embed",
       {1, 1},
       {1, SIZE_MAX},
       {"multipliers", "lengths", "moduli", "offsets", "end"},
       ngram_embed},
      {"route", {1, 1}, {0, 1}, {"count", "normalize"}, route, {"sigmoid"}},
      {"indexed_matmul", {2, 2}, {1, SIZE_MAX}, {}, indexed_matmul},
      {"indexed_rows", {1, 1}, {1, 1}, {}, indexed_rows},
      {"mix", {2, 2}, {0, 0}, {}, mix},
      {"mutual_attention", {3, 3}, {0, 0}, {"head_size", "scale"}, attention},
      {"join", {1, 1}, {0, 0}, {"count"}, join},
      {"attention",
       {3, 3},
       {0, 1},
       {"head_size", "scale"},
       attention,
       {"window", "sinks", "lookahead"}},
      {"latent_attention", {2, 2}, {0, 0}, {"head_size", "value_size", "scale"}, latent_attention},
      {"select", {2, 2}, {0, 0}, {"block", "count"}, select},
      {"sparse_attention", {4, 4}, {0, 0}, {"head_size", "scale"}, sparse_attention},
      {"recent", {1, 1}, {0, 0}, {"count"}, recent},
      {"convolution", {1, 1}, {1, 1}, {}, convolution, {"dilation"}},
      {"gated_delta", {5, 5}, {2, 2}, {"head_size", "log_rates", "interleaved"}, gated_delta},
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
/// and the types of its weights. An attribute that the op gained later must be in `taken` too, as
/// in "attention.window". So a backend that is built anew never ignores one.
inline void require_known(const Node& node, std::initializer_list<std::string_view> taken) {
  const auto has = [](const auto& names, std::string_view name) {
    return std::ranges::find(names, name) != names.end();
  };
  const ops::Rule* rule = ops::find_rule(node.op);
  if (rule == nullptr || !has(taken, node.op)) {
    throw Failure("it has no op " + node.op, REPRISE_UNSUPPORTED);
  }
  for (const auto& [name, values] : node.attributes) {
    if (has(rule->attributes, name)) continue;
    if (has(rule->later_attributes, name) && has(taken, node.op + "." + name)) continue;
    throw Failure("its op " + node.op + " has no attribute " + name, REPRISE_UNSUPPORTED);
  }
  for (const Tensor& weight : node.weights) weight.type();
}

/// Those of a node's weights that a backend holds, and that may be quantized. They come first.
inline std::span<const Tensor> matrices_of(const Node& node) {
  if (node.op == "indexed_matmul" || node.op == "head_matmul") return node.weights;
  const bool has_one = node.op == "embed" || node.op == "matmul" || node.op == "resample";
  return std::span(node.weights).first(has_one ? 1 : 0);
}

/// The others that a backend holds, such as gains and biases. They are floats.
inline std::span<const Tensor> vectors_of(const Node& node) {
  if (node.op == "ngram_embed") return {};
  return std::span(node.weights).subspan(matrices_of(node).size());
}

/// The first node that has the same keys and values as an attention node, which may be that one.
inline Value kv_owner(const Graph& graph, Value attention) {
  const Node& node = graph.nodes[attention];
  for (Value index = node.inputs[1]; index < attention; ++index) {
    const Node& other = graph.nodes[index];
    if (other.op == "attention" && node.op == other.op && other.inputs[1] == node.inputs[1] &&
        other.inputs[2] == node.inputs[2] &&
        other.integer("head_size") == node.integer("head_size")) {
      return index;
    }
  }
  return attention;
}

/// Appends a node, with its width filled in.
inline Value append(Graph& graph, Node node) {
  node.width = checked_width(graph, graph.nodes.size(), node);
  graph.nodes.push_back(std::move(node));
  return static_cast<Value>(graph.nodes.size() - 1);
}

}  // namespace reprise::sdk
