// The instructions that work within one token's row.
#pragma once

#include "stage.hpp"

namespace reprise::cpu {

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

/// Those that read or write what the host gave in a feed.
namespace feed_ops {
RowOp embed(const Operands& op);
RowOp input(const Operands& op);
RowOp token(const Operands& op);
RowOp position(const Operands& op);
RowOp scale_by_position(const Operands& op);
RowOp cos_sin(const Operands& op);
RowOp tap(const Operands& op, std::size_t index);
RowOp join(const Operands& op);
}  // namespace feed_ops

/// A node whose row depends on its inputs' rows alone.
RowOp bind_pure_op(const Operands& op);

}  // namespace reprise::cpu
