#include <algorithm>
#include <cmath>
#include <cstring>

#include "stage.hpp"

namespace reprise::cpu {
namespace {

using Rows = std::span<const Row>;
using RowOp = std::function<void(Rows rows, std::size_t r)>;

/// An instruction with its buffers looked up.
struct Operands {
  Operands(const Bindings& all, const Instruction& instruction)
      : bindings(all),
        kernels(&all.kernels),
        node(all.node(instruction)),
        out(all.floats(instruction.output)) {
    for (const std::size_t input : instruction.inputs) in.push_back(all.floats(input));
  }

  const Bindings& bindings;
  const Kernels* kernels;
  const sdk::Node& node;
  std::vector<FloatRows> in;
  FloatRows out;
};

RowOp embed(const Operands& op) {
  return [table = op.bindings.weights.matrix(op.node), out = op.out](Rows rows, std::size_t r) {
    const auto token = static_cast<std::size_t>(rows[r].token);
    if (token >= table.rows()) {
      throw sdk::Failure("token " + std::to_string(rows[r].token) + " is not in the vocabulary");
    }
    table.decode_row(token, out[r]);
  };
}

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

RowOp turns(const Operands& op) {
  return [frequencies = op.node.numbers("frequencies"), out = op.out](Rows rows, std::size_t r) {
    for (std::size_t i = 0; i < frequencies.size(); ++i) {
      // The angle is rounded to a float, as it was when the model was trained.
      const double angle =
          static_cast<float>(frequencies[i]) * static_cast<float>(rows[r].position);
      out[r][i] = static_cast<float>(std::cos(angle));
      out[r][frequencies.size() + i] = static_cast<float>(std::sin(angle));
    }
  };
}

RowOp rope(const Operands& op) {
  return [kernel = op.kernels->rope, x = op.in[0], turns = op.in[1], out = op.out,
          width = op.node.width, size = op.node.integer("head_size"),
          pairs = op.node.numbers("frequencies").size(),
          adjacent = op.node.integer("adjacent") != 0](Rows, std::size_t r) {
    for (std::size_t i = 0; i < width; i += size) {
      kernel(x[r] + i, turns[r], pairs, adjacent, out[r] + i);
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

RowOp gather(const Operands& op) {
  return [x = op.in[0], out = op.out, width = op.node.width](Rows rows, std::size_t r) {
    std::copy_n(x[rows[r].index], width, out[r]);
  };
}

/// Rows are interleaved in tiles of kTileTokens, as ProductJob::input wants them.
RowOp encode(const Operands& op, std::byte* out) {
  const Matrix& matrix = op.bindings.weights.matrix(op.node);
  return
      [encoding = op.kernels->product(matrix.type()).encoding, x = op.in[0], out,
       width = op.node.weights[0].columns(), blocks = matrix.blocks()](Rows rows, std::size_t r) {
        const std::size_t tile = r / kTileTokens * kTileTokens;
        encoding->encode(x[r], width, out + (tile * blocks + r - tile) * encoding->block_bytes,
                         std::min(kTileTokens, rows.size() - tile));
      };
}

RowOp store(const Operands& op, const PageShare& share) {
  return [keys = op.in[0], values = op.in[1], share, size = op.node.integer("head_size")](
             Rows rows, std::size_t r) {
    std::byte* page = rows[r].sequence->page_at(rows[r].position);
    std::vector<float> scratch(share.format.scratch_floats());
    for (std::size_t head = 0; head < share.heads; ++head) {
      share.format.store(keys[r] + head * size, values[r] + head * size, page + share.head(head),
                         rows[r].position % kPageTokens, scratch.data());
    }
  };
}

/// Dividing by a head's length is an RMS norm with a constant gain.
RowOp prepare(const Operands& op) {
  const DeltaShape shape(op.bindings.graph, op.node);
  const auto size = static_cast<float>(shape.key_size);
  std::vector<float> log_decays = op.node.weights[0].floats();
  if (op.node.integer("log_rates") != 0) {
    for (float& rate : log_decays) rate = -std::exp(rate);
  }
  return [norm = op.kernels->rms_norm, in = op.in, out = op.out, shape, epsilon = 1e-6F / size,
          query_gain = std::vector(shape.key_size, 1 / size),
          key_gain = std::vector(shape.key_size, 1 / std::sqrt(size)),
          rates = std::move(log_decays), bias = op.node.weights[1].floats()](Rows, std::size_t r) {
    for (std::size_t i = 0; i < shape.keys(); i += shape.key_size) {
      norm(in[0][r] + i, query_gain.data(), shape.key_size, epsilon, out[r] + i);
      norm(in[1][r] + i, key_gain.data(), shape.key_size, epsilon, out[r] + shape.keys() + i);
    }
    float* gates = out[r] + 2 * shape.keys();
    for (std::size_t head = 0; head < shape.value_heads; ++head) {
      const float a = in[3][r][head] + bias[head];
      const float log_decay = rates[head] * (a > 20 ? a : std::log1p(std::exp(a)));
      // A smaller decay would fill the state's products with slow subnormal numbers.
      gates[2 * head] = log_decay < -40 ? 0 : std::exp(log_decay);
      gates[2 * head + 1] = 1 / (1 + std::exp(-in[4][r][head]));
    }
  };
}

RowOp bind(const Bindings& bindings, const Instruction& instruction) {
  using Kind = Instruction::Kind;
  const Operands op(bindings, instruction);
  if (instruction.kind == Kind::turns) return turns(op);
  if (instruction.kind == Kind::gather) return gather(op);
  if (instruction.kind == Kind::encode) return encode(op, bindings.bytes(instruction.output));
  if (instruction.kind == Kind::store) return store(op, bindings.state.shares.at(instruction.node));
  if (instruction.kind == Kind::prepare) return prepare(op);
  if (op.node.op == "embed") return embed(op);
  if (op.node.op == "rms_norm") return rms_norm(op);
  if (op.node.op == "rope") return rope(op);
  if (op.node.op == "slice") return slice(op);
  if (op.node.op == "add") return elementwise(op, op.kernels->add);
  if (op.node.op == "swiglu") return elementwise(op, op.kernels->swiglu);
  if (op.node.op == "sigmoid_gate") return elementwise(op, op.kernels->sigmoid_gate);
  return custom(op);
}

}  // namespace

Stage make_row_stage(const Bindings& bindings, const StagePlan& plan) {
  std::vector<RowOp> ops;
  ops.reserve(plan.instructions.size());
  for (const Instruction& instruction : plan.instructions)
    ops.push_back(bind(bindings, instruction));
  return [ops = std::move(ops), workers = &bindings.workers](Rows rows) {
    // Neighbouring rows write to the same cache lines, and a few cost less than waking a thread.
    const std::size_t per_task = std::clamp<std::size_t>(rows.size() / workers->count(), 4, 32);
    workers->for_each(divide_up(rows.size(), per_task), [&](std::size_t task, std::size_t) {
      const std::size_t end = std::min(rows.size(), (task + 1) * per_task);
      for (std::size_t r = task * per_task; r < end; ++r) {
        for (const RowOp& op : ops) op(rows, r);
      }
    });
  };
}

}  // namespace reprise::cpu
