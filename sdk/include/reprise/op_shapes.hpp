// For each op in graph.h, the width of its result, once its inputs and weights have been checked.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "graph.hpp"

namespace reprise::sdk::ops {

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

/// Whether an attribute that is absent, 0 or 1 is 1.
inline bool flag(const Node& node, const std::string& key) {
  require(node.integer(key, 0) <= 1, node, key + " to be 0 or 1");
  return node.integer(key, 0) == 1;
}

inline std::uint64_t rms_norm(const Graph& graph, const Node& node) {
  const std::uint32_t width = graph.input_width(node, 0);
  const bool has_run = node.attributes.contains("run");
  require(has_run ? divides(node.integer("run"), width) : !node.weights.empty(), node,
          "whole runs");
  for (const Tensor& gain : node.weights) {
    require_shape(node, gain,
                  {!has_run && divides(gain.columns(), width) ? gain.columns() : width});
  }
  require(node.number("epsilon") > 0, node, "a positive epsilon");
  return width;
}

inline std::uint64_t head_matmul(const Graph& graph, const Node& node) {
  const auto shape = node.weights[0].shape();
  require(shape.size() == 3 && shape[0] * shape[2] == graph.input_width(node, 0), node,
          "tensor " + node.weights[0].name() + " to have a matrix for each head");
  return node.weights[0].rows();
}

inline std::uint64_t matmul(const Graph& graph, const Node& node) {
  const std::uint64_t rows = node.weights[0].rows();
  const bool is_one_row = node.weights[0].shape().size() == 1 &&
                          node.weights[0].columns() == graph.input_width(node, 0);
  if (!is_one_row) require_shape(node, node.weights[0], {rows, graph.input_width(node, 0)});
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
  require(std::isfinite(node.number("gain", 1)), node, "a finite gain");
  require(flag(node, "placed")
              ? node.inputs.size() == 2 && graph.input_width(node, 1) == REPRISE_AXES
              : node.inputs.size() == 1,
          node, "a position just if it is placed");
  if (node.attributes.contains("axes")) {
    const auto& axes = node.numbers("axes");
    require(axes.size() == frequencies.size() &&
                std::ranges::all_of(axes,
                                    [](double axis) { return axis >= 0 && axis < +REPRISE_AXES; }),
            node, "an axis for each frequency");
  }
  return graph.input_width(node, 0);
}

/// The number of query heads.
inline std::uint64_t attention_heads(const Graph& graph, const Node& node) {
  const std::uint32_t keys = graph.input_width(node, 1);
  require(divides(node.integer("head_size"), keys), node, "whole heads");
  require(divides(keys, graph.input_width(node, 0)), node, "equal groups of query heads");
  require(std::isfinite(node.number("scale")), node, "a finite scale");
  return graph.input_width(node, 0) / node.integer("head_size");
}

inline std::uint64_t attention(const Graph& graph, const Node& node) {
  const std::uint64_t heads = attention_heads(graph, node);
  require(graph.input_width(node, 1) == graph.input_width(node, 2), node,
          "keys and values of one width");
  require(node.integer("window", 1) > 0, node, "a window of a token or more");
  require(flag(node, "sinks") != node.weights.empty(), node, "a weight just if it has sinks");
  for (const Tensor& sinks : node.weights) require_shape(node, sinks, {heads});
  flag(node, "lookahead");
  return graph.input_width(node, 0);
}

inline std::uint64_t latent_attention(const Graph& graph, const Node& node) {
  require(node.integer("value_size") <= node.integer("head_size"), node, "values within its keys");
  return attention_heads(graph, node) * node.integer("value_size");
}

inline std::uint64_t select(const Graph& graph, const Node& node) {
  require(divides(graph.input_width(node, 1), graph.input_width(node, 0)), node, "whole heads");
  require(divides(node.integer("block"), 32), node, "a block that divides 32");
  return node.integer("count");
}

inline std::uint64_t sparse_attention(const Graph& graph, const Node& node) {
  require(graph.nodes[node.inputs[3]].op == "select", node, "a select");
  return attention(graph, node);
}

inline std::uint64_t recent(const Graph& graph, const Node& node) {
  require(node.integer("count") <= 64, node, "at most 64 tokens");
  return std::uint64_t{node.integer("count")} * graph.input_width(node, 0);
}

inline std::uint64_t convolution(const Graph& graph, const Node& node) {
  const Tensor& filter = node.weights[0];
  const std::uint32_t channels = graph.input_width(node, 0);
  if (filter.rows() != channels) require_shape(node, filter, {channels, filter.columns()});
  require(filter.columns() > 0 && filter.columns() <= 64, node, "from 1 to 64 taps");
  require(node.integer("dilation", 1) > 0 && node.integer("dilation", 1) <= 64, node,
          "a dilation from 1 to 64");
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

inline std::uint64_t sigmoid_gate(const Graph& graph, const Node& node) {
  return graph.input_width(node, 0) == 1 ? graph.input_width(node, 1) : elementwise(graph, node);
}

inline std::uint64_t gelu(const Graph& graph, const Node& node) {
  require(node.integer("tanh") <= 1, node, "tanh to be 0 or 1");
  return graph.input_width(node, 0);
}

inline std::uint64_t by_value(const Graph& graph, const Node& node) {
  return graph.input_width(node, 0);
}

inline std::uint64_t tanh(const Graph& graph, const Node& node) {
  require(node.number("cap") > 0 && std::isfinite(node.number("cap")), node, "a positive cap");
  return by_value(graph, node);
}

inline std::uint64_t signed_root(const Graph& graph, const Node& node) {
  require(node.number("least") >= 0, node, "least to be 0 or more");
  return by_value(graph, node);
}

inline std::uint64_t clamp(const Graph& graph, const Node& node) {
  require(node.number("low", -INFINITY) <= node.number("high", INFINITY), node, "a range");
  return by_value(graph, node);
}

inline std::uint64_t scale(const Graph& graph, const Node& node) {
  const std::uint32_t width = graph.input_width(node, 0);
  for (const Tensor& gain : node.weights) {
    if (gain.rows() * gain.columns() != 1) require_shape(node, gain, {width});
  }
  require(std::isfinite(node.number("factor", 1) + node.number("offset", 0)), node,
          "a finite factor and offset");
  return width;
}

inline std::uint64_t scale_by_position(const Graph& graph, const Node& node) {
  require(std::isfinite(node.number("slope")) && node.integer("period") > 0, node,
          "a finite slope and a period");
  return by_value(graph, node);
}

inline std::uint64_t mul(const Graph& graph, const Node& node) {
  require(divides(graph.input_width(node, 0), graph.input_width(node, 1)), node, "whole runs");
  return graph.input_width(node, 1);
}

inline std::uint64_t dot(const Graph& graph, const Node& node) {
  require(divides(node.integer("run"), elementwise(graph, node)), node, "whole runs");
  return graph.input_width(node, 0) / node.integer("run");
}

inline std::uint64_t mean(const Graph& graph, const Node& node) {
  require(divides(node.integer("count"), graph.input_width(node, 0)), node, "whole runs");
  return graph.input_width(node, 0) / node.integer("count");
}

inline std::uint64_t concat(const Graph& graph, const Node& node) {
  const std::uint32_t runs = node.integer("runs", 1);
  require(divides(runs, graph.input_width(node, 0)) && divides(runs, graph.input_width(node, 1)),
          node, "whole runs");
  return graph.input_width(node, 0) + graph.input_width(node, 1);
}

inline std::uint64_t join(const Graph& graph, const Node& node) {
  return std::uint64_t{node.integer("count")} * graph.input_width(node, 0);
}

inline std::uint64_t layer_norm(const Graph& graph, const Node& node) {
  for (const Tensor& weight : node.weights)
    require_shape(node, weight, {graph.input_width(node, 0)});
  return rms_norm(graph, node);
}

inline std::uint64_t lookup(const Graph& graph, const Node& node) {
  require(node.weights[0].rows() > 0 && node.weights[0].rows() <= 1U << 24, node,
          "a table of 1 to 16,777,216 rows");
  return embed(graph, node);
}

inline std::uint64_t resample(const Graph& graph, const Node& node) {
  const auto side = static_cast<std::uint64_t>(std::llround(std::sqrt(node.weights[0].rows())));
  require_shape(node, node.weights[0], {side * side, node.weights[0].columns()});
  require(side > 0 && graph.input_width(node, 0) == 2, node, "a point on a grid");
  return node.weights[0].columns();
}

inline std::uint64_t route(const Graph& graph, const Node& node) {
  require(node.integer("count") <= graph.input_width(node, 0), node,
          "as many experts as it chooses");
  require(node.integer("normalize") <= 1, node, "normalize to be 0 or 1");
  require(flag(node, "sigmoid") || node.weights.empty(), node, "sigmoid for a bias");
  for (const Tensor& bias : node.weights) require_shape(node, bias, {graph.input_width(node, 0)});
  return 2 * std::uint64_t{node.integer("count")};
}

/// The route node that is a node's last input.
inline const Node& route_of(const Graph& graph, const Node& node) {
  const Node& found = graph.nodes[node.inputs.back()];
  require(found.op == "route", node, "a route");
  return found;
}

inline std::uint64_t indexed_matmul(const Graph& graph, const Node& node) {
  const std::uint64_t experts = graph.input_width(route_of(graph, node), 0);
  const std::uint64_t chosen = route_of(graph, node).integer("count");
  const Tensor& first = node.weights[0];
  const std::uint64_t width = graph.input_width(node, 0);
  const std::uint64_t columns = first.columns() * chosen == width ? first.columns() : width;
  if (node.weights.size() == 1 && first.shape().size() == 3) {
    require_shape(node, first, {experts, first.shape()[1], columns});
    return chosen * first.shape()[1];
  }
  require(node.weights.size() == experts, node, "a matrix for each expert");
  for (const Tensor& matrix : node.weights) {
    require_shape(node, matrix, {first.rows(), columns});
    require(matrix.get()->type == first.get()->type, node, "matrices of one type");
  }
  return chosen * first.rows();
}

inline std::uint64_t indexed_rows(const Graph& graph, const Node& node) {
  const std::uint64_t experts = graph.input_width(route_of(graph, node), 0);
  const Tensor& table = node.weights[0];
  const std::uint64_t columns = table.shape().size() == 1 ? 1 : table.columns();
  require_shape(node, table,
                table.shape().size() == 1 ? std::vector{experts} : std::vector{experts, columns});
  return route_of(graph, node).integer("count") * columns;
}

inline std::uint64_t ngram_embed(const Graph& graph, const Node& node) {
  const Tensor& first = node.weights[0];
  double rows = 0;
  for (const Tensor& table : node.weights) {
    require_shape(node, table, {table.rows(), first.columns()});
    require(table.get()->type == first.get()->type, node, "tables of one type");
    rows += static_cast<double>(table.rows());
  }
  const auto is_whole = [](double value, double least, double most) {
    return value >= least && value <= most && value == std::floor(value);
  };
  const double ids = graph.input_width(node, 0);
  require(node.numbers("multipliers").size() == graph.input_width(node, 0), node,
          "a multiplier for each id");
  // From 2^53 on, a double may be another number than the checkpoint's.
  for (const double multiplier : node.numbers("multipliers"))
    require(is_whole(multiplier, 0, 0x1p53 - 1), node, "whole multipliers below 2^53");
  const auto& lengths = node.numbers("lengths");
  const auto& moduli = node.numbers("moduli");
  const auto& offsets = node.numbers("offsets");
  require(moduli.size() == lengths.size() && offsets.size() == lengths.size(), node,
          "a length, a modulus and an offset for each head");
  for (std::size_t head = 0; head < lengths.size(); ++head) {
    require(is_whole(lengths[head], 1, ids) && is_whole(moduli[head], 1, rows) &&
                is_whole(offsets[head], 0, rows - moduli[head]),
            node, "heads within tensor " + first.name());
  }
  node.integer("end");
  return lengths.size() * first.columns();
}

inline std::uint64_t token(const Graph& /*graph*/, const Node& node) {
  node.integer("stand_in");
  return 1;
}

inline std::uint64_t position(const Graph& /*graph*/, const Node& /*node*/) { return REPRISE_AXES; }

inline std::uint64_t mix(const Graph& graph, const Node& node) {
  const std::uint32_t chosen = route_of(graph, node).integer("count");
  require(divides(chosen, graph.input_width(node, 0)), node, "a run for each chosen expert");
  return graph.input_width(node, 0) / chosen;
}

inline std::uint64_t input(const Graph& /*graph*/, const Node& node) { return node.width; }

inline std::uint64_t custom(const Graph& /*graph*/, const Node& node) {
  require(node.function != nullptr, node, "a function");
  return node.width;
}

}  // namespace reprise::sdk::ops
