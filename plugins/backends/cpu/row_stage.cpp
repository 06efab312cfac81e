#include <algorithm>
#include <cmath>
#include <cstring>

#include "row_op.hpp"

namespace reprise::cpu {
namespace {

RowOp gather(const Operands& op) {
  return [x = op.in[0], out = op.out, width = op.node.width](const RowPart& r) {
    std::copy_n(x.rows[r.row().index], width, out[r]);
  };
}

/// Rows are interleaved in tiles of kTileTokens, as ProductJob::input wants them.
RowOp encode(const Operands& op, const Instruction& instruction) {
  const Matrix& matrix = op.bindings.weights.matrix(op.node);
  return [encoding = op.kernels->product(matrix.type()).encoding, x = op.in[0],
          out = op.bindings.bytes(instruction.output), blocks = matrix.blocks(),
          copy_bytes = op.bindings.copy_bytes(instruction.output, instruction)](const RowPart& r) {
    const std::size_t tile = r.index / kTileTokens * kTileTokens;
    const std::size_t tokens = std::min(kTileTokens, r.rows.size() - tile);
    const std::size_t block =
        tile * blocks + r.columns.first / kBlockColumns * tokens + r.index - tile;
    encoding->encode(x.at(r), r.columns.size(),
                     out + r.copy * copy_bytes + block * encoding->block_bytes, tokens);
  };
}

RowOp encode_runs(const Operands& op, ByteRows out) {
  const std::size_t width = op.node.weights[0].columns();
  return [encoding = op.kernels->product(op.node.weights[0].type().type).encoding, x = op.in[0],
          out, width, runs = op.bindings.graph.input_width(op.node, 0) / width](const RowPart& r) {
    for (std::size_t run = r.columns.first / width; run < r.columns.end / width; ++run) {
      encoding->encode(x[r] + run * width, width, out[r.index] + run * (out.stride / runs), 1);
    }
  };
}

RowOp store(const Operands& op, const PageShare& share) {
  return [keys = op.in[0], values = op.in[1], share, size = key_size(op.bindings.graph, op.node),
          padded = share.format.head_size()](const RowPart& r) {
    // Tokens that have one row between them leave it to the last, which may be on another thread.
    const bool ends_feed = r.row().offset + 1 == r.row().feed->tokens.size();
    if ((r.row().position + 1) % share.format.block() != 0 && !ends_feed) return;
    std::byte* page = r.row().sequence->page_at(share, r.row().position);
    thread_local std::vector<float> room;
    room.resize(std::max(room.size(), 2 * padded + share.format.scratch_floats()));
    for (std::size_t head = r.columns.first / size; head < r.columns.end / size; ++head) {
      std::fill_n(std::copy_n(keys[r] + head * size, size, room.data()), padded - size, 0.0F);
      std::fill_n(std::copy_n(values[r] + head * size, size, &room[padded]), padded - size, 0.0F);
      share.format.store(room.data(), &room[padded], page + share.head(head),
                         r.row().position % kPoolPageTokens, &room[2 * padded]);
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
          rates = std::move(log_decays), bias = op.node.weights[1].floats()](const RowPart& r) {
    const Range queries = r.columns.within(0, shape.keys());
    for (std::size_t i = queries.first; i < queries.end; i += shape.key_size)
      norm(in[0][r] + i, query_gain.data(), shape.key_size, epsilon, out[r] + i);
    const Range keys = r.columns.within(shape.keys(), shape.keys());
    for (std::size_t i = keys.first; i < keys.end; i += shape.key_size)
      norm(in[1][r] + i, key_gain.data(), shape.key_size, epsilon, out[r] + shape.keys() + i);
    const Range heads = gate_heads(shape, r.columns);
    float* gates = out[r] + 2 * shape.keys();
    for (std::size_t head = heads.first; head < heads.end; ++head) {
      const float a = in[3][r][head] + bias[head];
      const float log_decay = rates[head] * (a > 20 ? a : std::log1p(std::exp(a)));
      // A smaller decay would fill the state's products with slow subnormal numbers.
      gates[2 * head] = log_decay < -40 ? 0 : std::exp(log_decay);
      gates[2 * head + 1] = 1 / (1 + std::exp(-in[4][r][head]));
    }
  };
}

}  // namespace

RowOp bind_row_op(const Bindings& bindings, const Instruction& instruction) {
  using Kind = Instruction::Kind;
  const Operands op(bindings, instruction);
  if (instruction.kind == Kind::cos_sin) return feed_ops::cos_sin(op);
  if (instruction.kind == Kind::tap) return feed_ops::tap(op, instruction.tap);
  if (instruction.kind == Kind::output) return feed_ops::output(op);
  if (instruction.kind == Kind::runs)
    return encode_runs(op, bindings.byte_rows(instruction.output));
  if (instruction.kind == Kind::gather) return gather(op);
  if (instruction.kind == Kind::encode) return encode(op, instruction);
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

RowOps::RowOps(const Bindings& bindings, const std::vector<Instruction>& instructions)
    : workers_(&bindings.workers) {
  // About a microsecond of work.
  constexpr std::size_t kLeastTaskColumns = 1024;
  std::size_t columns = 0;
  for (const Instruction& instruction : instructions) {
    ops_.push_back({bind_row_op(bindings, instruction), column_count(bindings.graph, instruction)});
    columns += ops_.back().columns;
    // Each of its heads may wait for the disk.
    if (bindings.node(instruction).op == "ngram_embed")
      columns += kLeastTaskColumns * workers_->count();
  }
  parts_ = independent_parts(bindings.graph, instructions,
                             std::min(workers_->count(), columns / kLeastTaskColumns));
}

void RowOps::run(Rows rows, std::size_t copy) const {
  for (std::size_t r = 0; r < rows.size(); ++r) {
    for (const auto& [op, columns] : ops_) op({rows, r, copy, {0, columns}});
  }
}

void RowOps::share_out(Rows rows) const {
  if (ops_.empty()) return;
  const std::size_t each = std::clamp(rows.size() / workers_->count(), kFewRows, kTileTokens);
  const std::size_t groups = divide_up(rows.size(), each);
  const std::size_t parts = groups < workers_->count() ? parts_ : 1;
  workers_->for_each(groups * parts, [&](std::size_t task, std::size_t) {
    const std::size_t first = task / parts * each;
    const std::size_t part = task % parts;
    for (std::size_t r = first; r < std::min(rows.size(), first + each); ++r) {
      for (const auto& [op, columns] : ops_)
        op({rows, r, 0, {columns / parts * part, columns / parts * (part + 1)}});
    }
  });
}

Stage make_row_stage(const Bindings& bindings, const StagePlan& plan) {
  return [ops = RowOps(bindings, plan.instructions)](Rows rows) { ops.share_out(rows); };
}

}  // namespace reprise::cpu
