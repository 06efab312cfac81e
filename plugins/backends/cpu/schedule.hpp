// Lowers a graph to stages of instructions, and lays their buffers out. Reads no weights.
//
// Neighbouring ops that work within a row share a stage, so a row passes through all of them while
// it is in cache; so do neighbouring products. Most row stages then become the prologue or the
// epilogue of a stage of products, and a plain layer has five stages: attention, and four of
// products. The threads meet between stages, and after a prologue of more than a few rows.
#pragma once

#include <cstddef>
#include <reprise/backend.hpp>
#include <set>
#include <vector>

#include "state_layout.hpp"
#include "subgraph.hpp"

namespace reprise::cpu {

/// Up to so many rows are not worth sharing out: neighbours write to the same cache lines.
inline constexpr std::size_t kFewRows = 4;

struct Instruction {
  enum class Kind {
    row_op,    ///< The node itself. A rope's second input is its cos_sin.
    cos_sin,   ///< The cosines and sines that a rope node needs at its position.
    encode,    ///< The input of a matmul node, in the form that its kernel takes.
    runs,      ///< The same for a node of experts: each run of a row, in one piece.
    tap,       ///< A node's value, into the feeds' buffers.
    output,    ///< The last node's value, likewise.
    gather,    ///< A node's value, for the rows whose logits are wanted.
    store,     ///< An attention or select node's keys and values, into the pages.
    prepare,   ///< A gated_delta node's inputs, as DeltaShape describes them.
    product,   ///< A matmul node.
    experts,   ///< An indexed_matmul node; or a head_matmul node, which has no route.
    attend,    ///< An attention node's queries, against the pages.
    select,    ///< The same for a select node.
    convolve,  ///< A convolution or recent node.
    delta      ///< A gated_delta node's prepared row and its values, against the state.
  };

  Kind kind;
  sdk::Value node;
  std::vector<std::size_t> inputs;  ///< Indexes of buffers.
  std::size_t output = 0;           ///< Empty for `store`, `tap` and `output`.
  std::size_t tap = 0;              ///< Its index among the limits' taps.
};

struct StagePlan {
  /// A stage that uses the sequences' state has one instruction; one of experts has one route.
  enum class Kind { rows, products, experts, state };

  Kind kind;
  /// After the last node with a state or a tap, a row matters only if its logits are wanted.
  bool wanted_rows_only;
  std::vector<Instruction> instructions;
  /// It has one instruction, whose last inputs are the node's own, as floats.
  bool delegated = false;
  /// Row instructions before products. With kFewRows or fewer, each worker does them for itself, in
  /// place of a barrier. With more they are shared out first, as a row stage is.
  std::vector<Instruction> prologue = {};
  /// Instructions after products, each with a ColumnMap. Columns are done as their inputs are
  /// ready.
  std::vector<Instruction> epilogue = {};

  /// Calls visit(instruction) for all three lists.
  template <class Visit>
  void for_each_instruction(Visit visit) const {
    for (const auto* list : {&prologue, &instructions, &epilogue}) {
      for (const Instruction& instruction : *list) visit(instruction);
    }
  }
};

struct Buffer {
  std::size_t row_bytes;
  std::size_t rows;
  std::size_t first_stage;
  std::size_t last_stage;
  std::size_t offset = 0;
  /// A prologue's has a copy of kFewRows for each worker. Later stages read the first.
  std::size_t copies = 0;

  std::size_t copy_bytes() const { return round_up(kFewRows * row_bytes, kCacheLine); }
  std::size_t bytes() const { return std::max(row_bytes * rows, copies * copy_bytes()); }
};

struct Schedule {
  std::vector<StagePlan> stages;
  std::vector<Buffer> buffers;
  std::size_t buffer_bytes = 0;
  /// A subgraph's buffers that are written before the first stage, and read after the last.
  std::vector<std::size_t> inputs = {};
  std::vector<std::size_t> outputs = {};
};

Schedule make_schedule(const sdk::Graph& graph, const StateLayout& state, const sdk::Limits& limits,
                       const Kernels& kernels, const std::set<sdk::Value>& delegated,
                       std::size_t workers);
Schedule make_schedule(const sdk::Graph& graph, const Subgraph& subgraph, const Kernels& kernels,
                       std::size_t workers);

}  // namespace reprise::cpu
