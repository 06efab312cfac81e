// The rules of each op in graph.h: what it takes, and how wide its result is. Families and the host
// apply them, so a backend can trust the shapes of the graph that it is given.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "graph.hpp"

namespace reprise::sdk {

inline constexpr std::uint32_t kMaxWidth = 1U << 24;

namespace ops {

inline void require(bool holds, const Node& node, const std::string& rule) {
  if (holds) return;
  const std::string where = node.layer < 0 ? "" : " in layer " + std::to_string(node.layer);
  throw Failure("op " + node.op + where + " needs " + rule +
                "; the model's tensors and configuration disagree, so fetch or convert it again");
}

inline void require_shape(const Node& node, const Tensor& tensor,
                          const std::vector<std::uint64_t>& shape) {
  const auto spell = [](const auto& extents) {
    std::string text;
    for (const auto extent : extents) text += (text.empty() ? "" : ", ") + std::to_string(extent);
    return "[" + text + "]";
  };
  require(std::ranges::equal(tensor.shape(), shape), node,
          "tensor " + tensor.name() + " to be " + spell(shape) + ", not " + spell(tensor.shape()));
}

inline bool divides(std::uint64_t part, std::uint64_t whole) {
  return part > 0 && whole % part == 0;
}

inline std::uint64_t embed(const Graph& /*graph*/, const Node& node) {
  const Tensor& table = node.weights[0];
  require_shape(node, table, {table.rows(), table.columns()});
  return table.columns();
}

inline std::uint64_t rms_norm(const Graph& graph, const Node& node) {
  const Tensor& gain = node.weights[0];
  const std::uint32_t width = graph.input_width(node, 0);
  require_shape(node, gain, {divides(gain.columns(), width) ? gain.columns() : width});
  require(node.number("epsilon") > 0, node, "a positive epsilon");
  return width;
}

inline std::uint64_t matmul(const Graph& graph, const Node& node) {
  const std::uint64_t rows = node.weights[0].rows();
  require_shape(node, node.weights[0], {rows, graph.input_width(node, 0)});
  if (node.weights.size() > 1) require_shape(node, node.weights[1], {rows});
  return rows;
}

inline std::uint64_t rope(const Graph& graph, const Node& node) {
  const std::uint32_t head_size = node.integer("head_size");
  const auto& frequencies = node.numbers("frequencies");
  require(divides(head_size, graph.input_width(node, 0)), node, "whole heads");
  require(2 * frequencies.size() <= head_size, node, "at most one frequency for two values");
  require(node.integer("adjacent") <= 1, node, "adjacent to be 0 or 1");
  for (const double each : frequencies) require(std::isfinite(each), node, "finite frequencies");
  return graph.input_width(node, 0);
}

inline std::uint64_t attention(const Graph& graph, const Node& node) {
  const std::uint32_t keys = graph.input_width(node, 1);
  require(divides(node.integer("head_size"), keys), node, "whole heads");
  require(divides(keys, graph.input_width(node, 0)), node, "equal groups of query heads");
  require(keys == graph.input_width(node, 2), node, "keys and values of one width");
  require(std::isfinite(node.number("scale")), node, "a finite scale");
  return graph.input_width(node, 0);
}

inline std::uint64_t convolution(const Graph& graph, const Node& node) {
  const Tensor& filter = node.weights[0];
  const std::uint32_t channels = graph.input_width(node, 0);
  if (filter.rows() != channels) require_shape(node, filter, {channels, filter.columns()});
  require(filter.columns() > 0 && filter.columns() <= 64, node, "from 1 to 64 taps");
  return channels;
}

inline std::uint64_t gated_delta(const Graph& graph, const Node& node) {
  const std::uint32_t keys = graph.input_width(node, 1);
  const std::uint32_t heads = graph.input_width(node, 3);
  require(keys == graph.input_width(node, 0), node, "queries and keys of one width");
  require(heads == graph.input_width(node, 4), node, "a and b of one width");
  require(divides(node.integer("head_size"), keys) && divides(heads, graph.input_width(node, 2)),
          node, "whole heads");
  require(divides(keys / node.integer("head_size"), heads), node, "equal groups of value heads");
  require(node.integer("log_rates") <= 1 && node.integer("interleaved") <= 1, node,
          "flags of 0 or 1");
  for (const Tensor& weight : node.weights) require_shape(node, weight, {heads});
  return graph.input_width(node, 2);
}

inline std::uint64_t slice(const Graph& graph, const Node& node) {
  const std::uint32_t stride = node.integer("stride");
  const std::uint32_t count = node.integer("count");
  require(divides(stride, graph.input_width(node, 0)) && node.integer("offset") + count <= stride,
          node, "a range within its input");
  return graph.input_width(node, 0) / stride * count;
}

inline std::uint64_t elementwise(const Graph& graph, const Node& node) {
  require(graph.input_width(node, 0) == graph.input_width(node, 1), node, "inputs of one width");
  return graph.input_width(node, 0);
}

inline std::uint64_t custom(const Graph& /*graph*/, const Node& node) {
  require(node.function != nullptr, node, "a function");
  return node.width;
}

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
      {"rope", {1, 1}, {0, 0}, {"head_size", "frequencies", "adjacent"}, rope},
      {"attention", {3, 3}, {0, 0}, {"head_size", "scale"}, attention},
      {"convolution", {1, 1}, {1, 1}, {}, convolution},
      {"gated_delta", {5, 5}, {2, 2}, {"head_size", "log_rates", "interleaved"}, gated_delta},
      {"slice", {1, 1}, {0, 0}, {"stride", "offset", "count"}, slice},
      {"add", {2, 2}, {0, 0}, {}, elementwise},
      {"swiglu", {2, 2}, {0, 0}, {}, elementwise},
      {"sigmoid_gate", {2, 2}, {0, 0}, {}, elementwise},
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

/// Appends a node, with its width filled in.
inline Value append(Graph& graph, Node node) {
  node.width = checked_width(graph, graph.nodes.size(), node);
  graph.nodes.push_back(std::move(node));
  return static_cast<Value>(graph.nodes.size() - 1);
}

}  // namespace reprise::sdk
