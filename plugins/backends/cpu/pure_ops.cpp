#include <algorithm>
#include <cmath>
#include <numeric>
#include <reprise/made_tensor.hpp>
#include <reprise/ngrams.hpp>

#include "row_op.hpp"

namespace reprise::cpu {
namespace {

RowOp elementwise(const Operands& op, decltype(Kernels::add) kernel) {
  return [kernel, a = op.in[0], b = op.in[1], out = op.out](const RowPart& r) {
    kernel(a.at(r), b.at(r), r.columns.size(), out.at(r));
  };
}

template <class Kernel, class... Settings>
RowOp by_value(const Operands& op, Kernel kernel, Settings... settings) {
  return [=, x = op.in[0], out = op.out](const RowPart& r) {
    kernel(x.at(r), r.columns.size(), settings..., out.at(r));
  };
}

RowOp rms_norm(const Operands& op) {
  const std::size_t run = norm_run(op.node);
  std::vector<float> gains =
      op.node.weights.empty() ? std::vector(run, 1.0F) : op.node.weights[0].floats();
  const float offset = op.node.number("gain_offset", 0);
  for (float& gain : gains) gain += offset;

  return [kernel = op.kernels->rms_norm, x = op.in[0], out = op.out, run, gain = std::move(gains),
          epsilon = op.node.number("epsilon")](const RowPart& r) {
    for (std::size_t i = r.columns.first; i < r.columns.end; i += run) {
      kernel(x[r] + i, &gain[i % gain.size()], run, epsilon, out[r] + i);
    }
  };
}

RowOp layer_norm(const Operands& op) {
  return [kernel = op.kernels->rms_norm, x = op.in[0], out = op.out,
          gain = op.node.weights[0].floats(), bias = op.node.weights[1].floats(),
          epsilon = op.node.number("epsilon")](const RowPart& r) {
    const std::size_t width = gain.size();
    const float mean = std::accumulate(x[r], x[r] + width, 0.0F) / static_cast<float>(width);
    std::transform(x[r], x[r] + width, out[r], [&](float value) { return value - mean; });
    kernel(out[r], gain.data(), width, epsilon, out[r]);
    std::transform(bias.begin(), bias.end(), out[r], out[r], std::plus());
  };
}

RowOp gelu(const Operands& op) {
  return by_value(op, op.node.integer("tanh") != 0 ? op.kernels->gelu : op.kernels->gelu_by_erf);
}

RowOp sigmoid(const Operands& op) { return by_value(op, op.kernels->sigmoid); }

RowOp capped_tanh(const Operands& op) {
  return by_value(op, op.kernels->tanh, op.node.number("cap"));
}

RowOp clamp(const Operands& op) {
  return by_value(op, op.kernels->clamp, op.node.number("low", -INFINITY),
                  op.node.number("high", INFINITY));
}

RowOp signed_root(const Operands& op) {
  return [x = op.in[0], out = op.out, width = op.node.width,
          least = op.node.number("least")](const RowPart& r) {
    std::transform(x[r], x[r] + width, out[r], [&](float value) {
      return value == 0 ? 0 : std::copysign(std::sqrt(std::max(std::abs(value), least)), value);
    });
  };
}

RowOp scale(const Operands& op) {
  std::vector<float> gains =
      op.node.weights.empty() ? std::vector{1.0F} : op.node.weights[0].floats();
  for (float& gain : gains) gain *= op.node.number("factor", 1);
  const float offset = op.node.number("offset", 0);
  if (gains.size() == 1) return by_value(op, op.kernels->scale, gains[0], offset);
  return [kernels = op.kernels, x = op.in[0], out = op.out, gain = std::move(gains),
          offset](const RowPart& r) {
    kernels->mul(x.at(r), &gain[r.columns.first], r.columns.size(), out.at(r));
    if (offset != 0) kernels->scale(out.at(r), r.columns.size(), 1, offset, out.at(r));
  };
}

RowOp mul(const Operands& op) {
  const std::size_t runs = op.bindings.graph.input_width(op.node, 0);
  if (runs == op.node.width) return elementwise(op, op.kernels->mul);
  return [kernel = op.kernels->scale, a = op.in[0], b = op.in[1], out = op.out, runs,
          run = op.node.width / runs](const RowPart& r) {
    for (std::size_t i = 0; i < runs; ++i)
      kernel(b[r] + i * run, run, a[r][i], 0, out[r] + i * run);
  };
}

RowOp dot(const Operands& op) {
  return [kernel = op.kernels->dot, a = op.in[0], b = op.in[1], out = op.out, width = op.node.width,
          run = op.node.integer("run")](const RowPart& r) {
    for (std::size_t i = 0; i < width; ++i) out[r][i] = kernel(a[r] + i * run, b[r] + i * run, run);
  };
}

RowOp repeat(const Operands& op) {
  return [x = op.in[0], out = op.out, width = op.node.width,
          run = op.bindings.graph.input_width(op.node, 0)](const RowPart& r) {
    for (std::size_t i = 0; i < width; i += run) std::copy_n(x[r], run, out[r] + i);
  };
}

RowOp mean(const Operands& op) {
  return [kernel = op.kernels->add_scaled, x = op.in[0], out = op.out, width = op.node.width,
          count = op.node.integer("count")](const RowPart& r) {
    std::fill_n(out[r], width, 0.0F);
    for (std::size_t i = 0; i < count; ++i)
      kernel(x[r] + i * width, width, 1 / static_cast<float>(count), out[r]);
  };
}

/// The token's rows become a small matrix, which decodes every type.
RowOp ngram_embed(const Operands& op) {
  return [table = sdk::NgramTable(op.node), ids = op.in[0], out = op.out](const RowPart& r) {
    const std::size_t columns = table.table().columns();
    const Range heads{r.columns.first / columns, r.columns.end / columns};
    const sdk::MadeTensor rows("", table.table().type().type, {heads.size(), columns},
                               [&](std::uint64_t first, std::uint64_t count, std::byte* bytes) {
                                 for (std::size_t i = 0; i < count; ++i)
                                   table.read(ids[r], heads.first + first + i,
                                              bytes + i * table.table().row_bytes());
                               });
    std::vector<std::byte> memory(Matrix(rows.tensor()).bytes());
    const Matrix matrix(rows.tensor(), memory.data());
    for (std::size_t panel = 0; panel < matrix.panels(); ++panel) matrix.pack(rows.tensor(), panel);
    for (std::size_t head = 0; head < heads.size(); ++head)
      matrix.decode_row(head, out.at(r) + head * columns);
  };
}

RowOp indexed_rows(const Operands& op) {
  const std::size_t count = op.bindings.graph.input_width(op.node, 0) / 2;
  return [table = op.node.weights[0].floats(), route = op.in[0], out = op.out,
          columns = op.node.width / count](const RowPart& r) {
    for (std::size_t rank = r.columns.first / columns; rank < r.columns.end / columns; ++rank) {
      std::copy_n(&table[static_cast<std::size_t>(route[r][rank]) * columns], columns,
                  out[r] + rank * columns);
    }
  };
}

RowOp lookup(const Operands& op) {
  return [table = op.node.weights[0].floats(), x = op.in[0], out = op.out, width = op.node.width,
          last = static_cast<float>(op.node.weights[0].rows() - 1)](const RowPart& r) {
    const auto row = static_cast<std::size_t>(std::fmin(std::fmax(x[r][0], 0.0F), last));
    std::copy_n(&table[row * width], width, out[r]);
  };
}

RowOp resample(const Operands& op) {
  const Matrix& table = op.bindings.weights.matrix(op.node);
  const auto side = static_cast<std::size_t>(std::lround(std::sqrt(table.rows())));
  return [table, side, point = op.in[0], out = op.out, width = op.node.width](const RowPart& r) {
    // The grid line before the point, or after it, and that line's weight.
    const auto near = [&](int axis, bool after) {
      const float at =
          std::fmin(std::fmax(point[r][axis], 0.0F), 1.0F) * static_cast<float>(side - 1);
      const float beyond = at - std::floor(at);
      return std::pair(std::min(static_cast<std::size_t>(at) + (after ? 1 : 0), side - 1),
                       after ? beyond : 1 - beyond);
    };
    thread_local std::vector<float> values;
    values.resize(width);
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
  const std::size_t runs = op.node.integer("runs", 1);
  return [a = op.in[0], b = op.in[1], out = op.out, runs,
          first = op.bindings.graph.input_width(op.node, 0) / runs,
          second = op.bindings.graph.input_width(op.node, 1) / runs](const RowPart& r) {
    float* next = out[r];
    for (std::size_t run = 0; run < runs; ++run)
      next = std::copy_n(b[r] + run * second, second, std::copy_n(a[r] + run * first, first, next));
  };
}

RowOp gate_by_one(const Operands& op) {
  return [gate = op.in[0], x = op.in[1], out = op.out, width = op.node.width](const RowPart& r) {
    const float share = 1 / (1 + std::exp(-gate[r][0]));
    std::transform(x[r], x[r] + width, out[r], [&](float value) { return share * value; });
  };
}

/// Writes the ids of the `count` highest of score(id), and then those scores. Whatever the scores
/// are, the ids are those of different experts.
template <class Score>
void choose_experts(Score score_of, std::uint32_t experts, std::uint32_t count, float* ids) {
  float* scores = ids + count;
  for (std::uint32_t id = 0; id < experts; ++id) {
    const float score = score_of(id);
    std::uint32_t place = std::min(id, count);
    for (; place > 0 && score > scores[place - 1]; --place) {
      if (place == count) continue;
      ids[place] = ids[place - 1];
      scores[place] = scores[place - 1];
    }
    if (place == count) continue;
    ids[place] = static_cast<float>(id);
    scores[place] = score;
  }
}

RowOp route_by_sigmoid(const Operands& op) {
  const std::uint32_t experts = op.bindings.graph.input_width(op.node, 0);
  return [x = op.in[0], out = op.out, experts, count = op.node.integer("count"),
          bias =
              op.node.weights.empty() ? std::vector<float>(experts) : op.node.weights[0].floats(),
          normalize = op.node.integer("normalize") != 0](const RowPart& r) {
    const auto share = [&](std::size_t id) { return 1 / (1 + std::exp(-x[r][id])); };
    choose_experts([&](std::size_t id) { return share(id) + bias[id]; }, experts, count, out[r]);
    float* shares = out[r] + count;
    std::transform(out[r], shares, shares,
                   [&](float id) { return share(static_cast<std::size_t>(id)); });
    const float sum = normalize ? std::accumulate(shares, shares + count, 1e-20F) : 1;
    std::transform(shares, shares + count, shares, [&](float each) { return each / sum; });
  };
}

RowOp route(const Operands& op) {
  if (op.node.integer("sigmoid", 0) != 0) return route_by_sigmoid(op);
  return [x = op.in[0], out = op.out, experts = op.bindings.graph.input_width(op.node, 0),
          count = op.node.integer("count"),
          normalize = op.node.integer("normalize") != 0](const RowPart& r) {
    const float* scores = x[r];
    choose_experts([&](std::size_t id) { return scores[id]; }, experts, count, out[r]);
    float* shares = out[r] + count;
    const auto weigh = [highest = shares[0]](float score) { return std::exp(score - highest); };
    float sum = 0;
    for (const float score :
         normalize ? std::span<const float>(shares, count) : std::span(scores, experts))
      sum += weigh(score);
    std::transform(shares, shares + count, shares, [&](float score) { return weigh(score) / sum; });
  };
}

RowOp mix(const Operands& op) {
  return [kernel = op.kernels->add_scaled, x = op.in[0], route = op.in[1], out = op.out,
          width = std::size_t{op.node.width},
          count = op.bindings.graph.input_width(op.node, 1) / 2](const RowPart& r) {
    std::fill_n(out[r], width, 0.0F);
    for (std::size_t rank = 0; rank < count; ++rank)
      kernel(x[r] + rank * width, width, route[r][count + rank], out[r]);
  };
}

RowOp rope(const Operands& op) {
  return [kernel = op.kernels->rope, x = op.in[0], cos_sin = op.in[1], out = op.out,
          size = op.node.integer("head_size"), pairs = op.node.numbers("frequencies").size(),
          adjacent = op.node.integer("adjacent") != 0](const RowPart& r) {
    for (std::size_t i = r.columns.first; i < r.columns.end; i += size) {
      kernel(x[r] + i, cos_sin[r], pairs, adjacent, out[r] + i);
      std::copy(x[r] + i + 2 * pairs, x[r] + i + size, out[r] + i + 2 * pairs);
    }
  };
}

RowOp slice(const Operands& op) {
  return [x = op.in[0], out = op.out, part = Slice(op.node)](const RowPart& r) {
    const auto [first, end] = r.columns;
    if (part.count == 1) {
      for (std::size_t i = first; i < end; ++i) out[r][i] = x[r][i * part.stride + part.offset];
      return;
    }
    for (std::size_t i = first, count = 0; i < end; i += count) {
      count = std::min(end - i, part.count - i % part.count);
      std::copy_n(x[r] + part.source(i), count, out[r] + i);
    }
  };
}

RowOp custom(const Operands& op) {
  return [function = op.node.function, in = op.in, out = op.out](const RowPart& r) {
    thread_local std::vector<const float*> inputs;
    inputs.resize(in.size());
    std::ranges::transform(in, inputs.begin(), [&](const Operand& input) { return input[r]; });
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
      {"rms_norm", rms_norm},
      {"layer_norm", layer_norm},
      {"gelu", gelu},
      {"lookup", lookup},
      {"resample", resample},
      {"concat", concat},
      {"route", route},
      {"mix", mix},
      {"rope", rope},
      {"slice", slice},
      {"custom", custom},
      {"sigmoid", sigmoid},
      {"tanh", capped_tanh},
      {"clamp", clamp},
      {"signed_root", signed_root},
      {"scale", scale},
      {"mul", mul},
      {"dot", dot},
      {"repeat", repeat},
      {"mean", mean},
      {"ngram_embed", ngram_embed},
      {"indexed_rows", indexed_rows}};
  return others.at(op.node.op)(op);
}

}  // namespace reprise::cpu
