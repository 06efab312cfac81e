#include "operands.hpp"

#include <cmath>
#include <numeric>
#include <reprise/kv_rows.hpp>

#include "node_shapes.hpp"
#include "weight_types.hpp"

namespace reprise::ggml {
namespace {

using Floats = std::vector<float>;

Operand computed(std::int64_t columns, std::int64_t rows, std::function<Floats()> compute) {
  return {GGML_TYPE_F32, columns, rows, 1, {}, std::move(compute)};
}

Operand as_stored(const std::vector<sdk::Tensor>& matrices, std::int64_t planes = 1) {
  const sdk::Tensor& first = matrices.front();
  return {held_type(first), static_cast<std::int64_t>(first.columns()),
          static_cast<std::int64_t>(first.rows() * matrices.size()) / planes, planes, matrices};
}

/// All its values, in rows of `columns`.
Operand as_floats(const sdk::Tensor& tensor, std::uint64_t columns,
                  const std::function<float(float)>& change = {}) {
  return computed(columns, tensor.rows() * tensor.columns() / columns, [=] {
    Floats values = tensor.floats();
    if (change) std::ranges::transform(values, values.begin(), change);
    return values;
  });
}

Floats transposed(const sdk::Tensor& table) {
  Bytes stored(table.rows() * table.row_bytes());
  table.read(0, table.rows(), stored.data());
  Floats values(table.rows() * table.columns());
  decode(table, std::move(stored), values);
  Floats result(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    result[i % table.columns() * table.rows() + i / table.columns()] = values[i];
  }
  return result;
}

std::vector<Operand> grid_operands(const sdk::Tensor& table) {
  held_type(table);
  const std::int64_t side = std::llround(std::sqrt(table.rows()));
  return {computed(table.rows(), table.columns(), [=] { return transposed(table); }),
          computed(side, 1, [=] {
            Floats lines(side);
            std::iota(lines.begin(), lines.end(), 0.0F);
            return lines;
          })};
}

std::vector<Operand> rope_operands(const sdk::Node& node) {
  // Finite, because kernels are compiled with fast math.
  constexpr double kStill = 1e30;
  const auto& frequencies = node.numbers("frequencies");
  const bool has_axes = node.attributes.contains("axes");
  std::vector<Operand> operands;
  for (int axis = -1; axis < (has_axes ? REPRISE_AXES : 0); ++axis) {
    Floats divisors;
    for (std::size_t i = 0; i < frequencies.size(); ++i) {
      const bool rotates = frequencies[i] != 0 && (axis < 0 || node.numbers("axes").at(i) == axis);
      divisors.push_back(rotates ? std::clamp(1 / frequencies[i], -kStill, kStill) : kStill);
    }
    operands.push_back(computed(divisors.size(), 1, [=] { return divisors; }));
  }
  return operands;
}

/// Scaled so that it is its own inverse.
Operand hadamard(const sdk::Node& attention) {
  // A latent's values are whole runs, so that they can be turned back without the rest.
  const std::uint32_t size =
      1U << std::countr_zero(attention.integer("head_size") | mixed_size(attention));
  return computed(size, size, [=] {
    Floats values(std::size_t{size} * size);
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = (std::popcount(i / size & i % size) % 2 == 0 ? 1 : -1) / std::sqrt(size);
    }
    return values;
  });
}

Operand padded_filter(const sdk::Tensor& filter) {
  const std::int64_t taps = filter.columns();
  const std::int64_t padded = padded_taps(taps);
  return computed(padded, filter.rows(), [=] {
    const Floats values = filter.floats();
    Floats result(padded * filter.rows());
    for (std::size_t row = 0; row < filter.rows(); ++row) {
      std::copy_n(&values[row * taps], taps, &result[(row + 1) * padded - taps]);
    }
    return result;
  });
}

Operand filter_operand(const sdk::Node& node) {
  const sdk::Tensor& filter = node.weights[0];
  if (!is_made_of_taps(node)) return padded_filter(filter);
  return computed(filter.rows(), filter.columns(), [=] { return transposed(filter); });
}

Operand first_operand(const sdk::Graph& graph, const sdk::Node& node) {
  const sdk::Tensor& weight = node.weights[0];
  if (node.op == "embed" || node.op == "matmul") return as_stored({weight});
  if (node.op == "head_matmul") return as_stored({weight}, weight.shape()[0]);
  if (node.op == "indexed_matmul") {
    return as_stored(node.weights, graph.input_width(graph.nodes[node.inputs[1]], 0));
  }
  if (node.op == "indexed_rows") {
    return as_floats(weight, weight.shape().size() == 1 ? 1 : weight.columns());
  }
  if (node.op == "convolution") return filter_operand(node);
  if (node.op == "gated_delta" && node.integer("log_rates") != 0) {
    return as_floats(weight, weight.columns(), [](float rate) { return -std::exp(rate); });
  }
  const float factor = node.number("factor", 1);
  const float offset = node.number("gain_offset", 0);
  return as_floats(weight, node.integer("run", weight.columns()),
                   [=](float gain) { return gain * factor + offset; });
}

}  // namespace

std::vector<Operand> operands_of(const sdk::Graph& graph, sdk::Value index,
                                 const sdk::Limits& limits) {
  const sdk::Node& node = graph.nodes[index];
  const std::vector<sdk::Tensor>& weights = node.weights;
  if (node.op == "rope") return rope_operands(node);
  if (node.op == "resample") return grid_operands(weights[0]);
  if (node.op == "ngram_embed") return {};
  std::vector<Operand> operands;
  if (!weights.empty()) operands.push_back(first_operand(graph, node));
  if (weights.size() > 1 && node.op != "indexed_matmul") {
    operands.push_back(as_floats(weights[1], weights[1].columns()));
  }
  if (is_causal_attention(node)) {
    const auto [keys, values] = sdk::quantizers_for(limits.kv, graph, index);
    if (rotates(keys) || rotates(values)) operands.push_back(hadamard(node));
  }
  return operands;
}

}  // namespace reprise::ggml
