#include "operands.hpp"

#include <cmath>
#include <numeric>

#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

using Floats = std::vector<float>;

Operand computed(std::int64_t columns, std::int64_t rows, std::function<Floats()> compute) {
  return {GGML_TYPE_F32, columns, rows, 1, {}, std::move(compute)};
}

Operand as_stored(const std::vector<sdk::Tensor>& matrices, std::int64_t planes = 1) {
  const sdk::Tensor& first = matrices.front();
  return {static_cast<ggml_type>(first.type().type), static_cast<std::int64_t>(first.columns()),
          static_cast<std::int64_t>(first.rows() * matrices.size()) / planes, planes, matrices};
}

Operand as_floats(const sdk::Tensor& tensor, const std::function<float(float)>& change = {}) {
  return computed(tensor.columns(), 1, [=] {
    Floats values = tensor.floats();
    if (change) std::ranges::transform(values, values.begin(), change);
    return values;
  });
}

Floats transposed(const sdk::Tensor& table) {
  Floats values;
  if (table.type().is_float()) {
    values = table.floats();
  } else {
    std::vector<std::byte> blocks(table.rows() * table.row_bytes());
    table.read(0, table.rows(), blocks.data());
    values.resize(table.rows() * table.columns());
    ggml_get_type_traits(static_cast<ggml_type>(table.type().type))
        ->to_float(blocks.data(), values.data(), static_cast<std::int64_t>(values.size()));
  }
  Floats result(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    result[i % table.columns() * table.rows() + i / table.columns()] = values[i];
  }
  return result;
}

std::vector<Operand> grid_operands(const sdk::Tensor& table) {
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
Operand hadamard(std::uint32_t head_size) {
  const std::uint32_t size = 1U << std::countr_zero(head_size);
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

}  // namespace

std::vector<Operand> operands_of(const sdk::Graph& graph, const sdk::Node& node,
                                 const sdk::Limits& limits) {
  const std::vector<sdk::Tensor>& weights = node.weights;
  if (node.op == "rope") return rope_operands(node);
  if (node.op == "attention" && limits.kv != nullptr && limits.kv->rotate != 0) {
    return {hadamard(node.integer("head_size"))};
  }
  if (weights.empty()) return {};
  if (node.op == "resample") return grid_operands(weights[0]);
  if (node.op == "convolution") return {padded_filter(weights[0])};
  if (node.op == "indexed_matmul") {
    return {as_stored(weights, graph.input_width(graph.nodes[node.inputs[1]], 0))};
  }
  std::vector<Operand> operands;
  if (node.op == "embed" || node.op == "matmul") {
    operands.push_back(as_stored({weights[0]}));
  } else if (node.op == "gated_delta" && node.integer("log_rates") != 0) {
    operands.push_back(as_floats(weights[0], [](float rate) { return -std::exp(rate); }));
  } else {
    const float offset = node.number("gain_offset", 0);
    operands.push_back(as_floats(weights[0], [=](float gain) { return gain + offset; }));
  }
  if (weights.size() > 1) operands.push_back(as_floats(weights[1]));
  return operands;
}

}  // namespace reprise::ggml
