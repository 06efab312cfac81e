#include <algorithm>
#include <cmath>
#include <cstring>

#include "row_op.hpp"

namespace reprise::cpu {
namespace {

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

RowOp encode_runs(const Operands& op, ByteRows out) {
  const std::size_t width = op.node.weights[0].columns();
  return
      [encoding = op.kernels->product(op.node.weights[0].type().type).encoding, x = op.in[0], out,
       width, runs = op.bindings.graph.input_width(op.node, 0) / width](Rows, std::size_t r) {
        for (std::size_t run = 0; run < runs; ++run) {
          encoding->encode(x[r] + run * width, width, out[r] + run * (out.stride / runs), 1);
        }
      };
}

RowOp store(const Operands& op, const PageShare& share) {
  return [keys = op.in[0], values = op.in[1], share, size = key_size(op.bindings.graph, op.node),
          padded = share.format.head_size()](Rows rows, std::size_t r) {
    // Tokens that have one row between them leave it to the last, which may be on another thread.
    const bool ends_feed = rows[r].offset + 1 == rows[r].feed->tokens.size();
    if ((rows[r].position + 1) % share.format.block() != 0 && !ends_feed) return;
    std::byte* page = rows[r].sequence->page_at(share, rows[r].position);
    std::vector<float> room(2 * padded + share.format.scratch_floats());
    for (std::size_t head = 0; head < share.heads; ++head) {
      std::copy_n(keys[r] + head * size, size, room.data());
      std::copy_n(values[r] + head * size, size, &room[padded]);
      share.format.store(room.data(), &room[padded], page + share.head(head),
                         rows[r].position % kPoolPageTokens, &room[2 * padded]);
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
  if (instruction.kind == Kind::cos_sin) return feed_ops::cos_sin(op);
  if (instruction.kind == Kind::tap) return feed_ops::tap(op, instruction.tap);
  if (instruction.kind == Kind::runs)
    return encode_runs(op, bindings.byte_rows(instruction.output));
  if (instruction.kind == Kind::gather) return gather(op);
  if (instruction.kind == Kind::encode) return encode(op, bindings.bytes(instruction.output));
  if (instruction.kind == Kind::store) return store(op, bindings.state.shares.at(instruction.node));
  if (instruction.kind == Kind::prepare) return prepare(op);
  if (op.node.op == "embed") return feed_ops::embed(op);
  if (op.node.op == "input") return feed_ops::input(op);
  if (op.node.op == "token") return feed_ops::token(op);
  if (op.node.op == "position") return feed_ops::position(op);
  if (op.node.op == "scale_by_position") return feed_ops::scale_by_position(op);
  if (op.node.op == "join") return feed_ops::join(op);
  return bind_pure_op(op);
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
