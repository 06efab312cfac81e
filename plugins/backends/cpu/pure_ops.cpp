#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "row_op.hpp"

namespace reprise::cpu {
namespace {

RowOp rms_norm(const Operands& op) {
  std::vector<float> gains = op.node.weights[0].floats();
  const float offset = op.node.number("gain_offset", 0);
  for (float& gain : gains) gain += offset;

  return [kernel = op.kernels->rms_norm, x = op.in[0], out = op.out, width = op.node.width,
          gain = std::move(gains), epsilon = op.node.number("epsilon")](Rows, std::size_t r) {
    for (std::size_t i = 0; i < width; i += gain.size()) {
      kernel(x[r] + i, gain.data(), gain.size(), epsilon, out[r] + i);
    }
  };
}

RowOp layer_norm(const Operands& op) {
  return [kernel = op.kernels->rms_norm, x = op.in[0], out = op.out,
          gain = op.node.weights[0].floats(), bias = op.node.weights[1].floats(),
          epsilon = op.node.number("epsilon")](Rows, std::size_t r) {
    const std::size_t width = gain.size();
    const float mean = std::accumulate(x[r], x[r] + width, 0.0F) / static_cast<float>(width);
    std::transform(x[r], x[r] + width, out[r], [&](float value) { return value - mean; });
    kernel(out[r], gain.data(), width, epsilon, out[r]);
    std::transform(bias.begin(), bias.end(), out[r], out[r], std::plus());
  };
}

RowOp gelu(const Operands& op) {
  if (op.node.integer("tanh") == 0) {
    return [x = op.in[0], out = op.out, width = op.node.width](Rows, std::size_t r) {
      std::transform(x[r], x[r] + width, out[r], [](float value) {
        return value / 2 * (1 + std::erf(value / std::numbers::sqrt2_v<float>));
      });
    };
  }
  // (1 + tanh(u)) / 2 is sigmoid(2 u).
  return [gate = op.kernels->sigmoid_gate, x = op.in[0], out = op.out, width = op.node.width](
             Rows, std::size_t r) {
    constexpr float kSlope = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
    std::transform(x[r], x[r] + width, out[r], [](float value) {
      return kSlope * (value + 0.044715F * value * value * value);
    });
    gate(out[r], x[r], width, out[r]);
  };
}

RowOp resample(const Operands& op) {
  const Matrix& table = op.bindings.weights.matrix(op.node);
  const auto side = static_cast<std::size_t>(std::lround(std::sqrt(table.rows())));
  return [table, side, point = op.in[0], out = op.out, width = op.node.width](Rows, std::size_t r) {
    // The grid line before the point, or after it, and that line's weight.
    const auto near = [&](int axis, bool after) {
      const float at =
          std::fmin(std::fmax(point[r][axis], 0.0F), 1.0F) * static_cast<float>(side - 1);
      const float beyond = at - std::floor(at);
      return std::pair(std::min(static_cast<std::size_t>(at) + (after ? 1 : 0), side - 1),
                       after ? beyond : 1 - beyond);
    };
    std::vector<float> values(width);
    std::fill_n(out[r], width, 0.0F);
    for (int corner = 0; corner < 4; ++corner) {
      const auto [line, line_weight] = near(0, corner >= 2);
      const auto [column, column_weight] = near(1, corner % 2 == 1);
      table.decode_row(line * side + column, values.data());
      for (std::size_t i = 0; i < width; ++i) out[r][i] += line_weight * column_weight * values[i];
    }
  };
}

RowOp concat(const Operands& op) {
  return
      [a = op.in[0], b = op.in[1], out = op.out, first = op.bindings.graph.input_width(op.node, 0),
       width = op.node.width](Rows, std::size_t r) {
        std::copy_n(b[r], width - first, std::copy_n(a[r], first, out[r]));
      };
}

RowOp gate_by_one(const Operands& op) {
  return [gate = op.in[0], x = op.in[1], out = op.out, width = op.node.width](Rows, std::size_t r) {
    const float share = 1 / (1 + std::exp(-gate[r][0]));
    std::transform(x[r], x[r] + width, out[r], [&](float value) { return share * value; });
  };
}

/// Whatever the scores are, the ids are those of different experts.
RowOp route(const Operands& op) {
  return [x = op.in[0], out = op.out, experts = op.bindings.graph.input_width(op.node, 0),
          count = op.node.integer("count"),
          normalize = op.node.integer("normalize") != 0](Rows, std::size_t r) {
    const float* scores = x[r];
    float* ids = out[r];
    float* shares = ids + count;
    for (std::uint32_t id = 0; id < experts; ++id) {
      std::uint32_t place = std::min(id, count);
      for (; place > 0 && scores[id] > shares[place - 1]; --place) {
        if (place == count) continue;
        ids[place] = ids[place - 1];
        shares[place] = shares[place - 1];
      }
      if (place == count) continue;
      ids[place] = static_cast<float>(id);
      shares[place] = scores[id];
    }
    const auto weigh = [highest = shares[0]](float score) { return std::exp(score - highest); };
    float sum = 0;
    for (const float score :
         normalize ? std::span<const float>(shares, count) : std::span(scores, experts))
      sum += weigh(score);
    std::transform(shares, shares + count, shares, [&](float score) { return weigh(score) / sum; });
  };
}

RowOp mix(const Operands& op) {
  return [x = op.in[0], route = op.in[1], out = op.out, width = std::size_t{op.node.width},
          count = op.bindings.graph.input_width(op.node, 1) / 2](Rows, std::size_t r) {
    std::fill_n(out[r], width, 0.0F);
    for (std::size_t rank = 0; rank < count; ++rank) {
      std::transform(
          out[r], out[r] + width, x[r] + rank * width, out[r],
          [share = route[r][count + rank]](float sum, float value) { return sum + share * value; });
    }
  };
}

RowOp rope(const Operands& op) {
  return [kernel = op.kernels->rope, x = op.in[0], cos_sin = op.in[1], out = op.out,
          width = op.node.width, size = op.node.integer("head_size"),
          pairs = op.node.numbers("frequencies").size(),
          adjacent = op.node.integer("adjacent") != 0](Rows, std::size_t r) {
    for (std::size_t i = 0; i < width; i += size) {
      kernel(x[r] + i, cos_sin[r], pairs, adjacent, out[r] + i);
      std::copy(x[r] + i + 2 * pairs, x[r] + i + size, out[r] + i + 2 * pairs);
    }
  };
}

RowOp slice(const Operands& op) {
  return
      [x = op.in[0], out = op.out, width = op.node.width, stride = op.node.integer("stride"),
       offset = op.node.integer("offset"), count = op.node.integer("count")](Rows, std::size_t r) {
        for (std::size_t run = 0; run < width / count; ++run) {
          std::copy_n(x[r] + run * stride + offset, count, out[r] + run * count);
        }
      };
}

RowOp elementwise(const Operands& op, decltype(Kernels::add) kernel) {
  return [kernel, a = op.in[0], b = op.in[1], out = op.out, width = op.node.width](
             Rows, std::size_t r) { kernel(a[r], b[r], width, out[r]); };
}

RowOp custom(const Operands& op) {
  return [function = op.node.function, in = op.in, out = op.out](Rows, std::size_t r) {
    std::vector<const float*> inputs(in.size());
    std::ranges::transform(in, inputs.begin(), [&](const FloatRows& input) { return input[r]; });
    function(inputs.data(), out[r]);
  };
}

}  // namespace

RowOp bind_pure_op(const Operands& op) {
  if (op.node.op == "add") return elementwise(op, op.kernels->add);
  if (op.node.op == "swiglu") return elementwise(op, op.kernels->swiglu);
  if (op.node.op == "sigmoid_gate") {
    const bool one_gate = op.bindings.graph.input_width(op.node, 0) == 1;
    return one_gate ? gate_by_one(op) : elementwise(op, op.kernels->sigmoid_gate);
  }
  static const std::map<std::string, RowOp (*)(const Operands&)> others = {
      {"rms_norm", rms_norm}, {"layer_norm", layer_norm}, {"gelu", gelu}, {"resample", resample},
      {"concat", concat},     {"route", route},           {"mix", mix},   {"rope", rope},
      {"slice", slice},       {"custom", custom}};
  return others.at(op.node.op)(op);
}

}  // namespace reprise::cpu
