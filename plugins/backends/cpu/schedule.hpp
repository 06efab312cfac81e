// Lowers a graph to stages of instructions, and lays their buffers out. Reads no weights.
//
// The threads meet only between stages. Neighbouring ops that work within a row share one, so a row
// passes through all of them while it is in cache; so do neighbouring products.
#pragma once

#include <cstddef>
#include <reprise/backend.hpp>
#include <set>
#include <vector>

#include "state_layout.hpp"

namespace reprise::cpu {

struct Instruction {
  enum class Kind {
    row_op,    ///< The node itself. A rope's second input is its cos_sin.
    cos_sin,   ///< The cosines and sines that a rope node needs at its position.
    encode,    ///< The input of a matmul node, in the form that its kernel takes.
    runs,      ///< The same for a node of experts: each run of a row, in one piece.
    tap,       ///< A node's value, into the feeds' buffers.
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
  std::size_t output = 0;           ///< None for `store` and `tap`.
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
};

struct Buffer {
  std::size_t row_bytes;
  std::size_t rows;
  std::size_t first_stage;
  std::size_t last_stage;
  std::size_t offset = 0;

  std::size_t bytes() const { return row_bytes * rows; }
};

struct Schedule {
  std::vector<StagePlan> stages;
  std::vector<Buffer> buffers;
  std::size_t logits = 0;  ///< The index of their buffer.
  std::size_t buffer_bytes = 0;
};

Schedule make_schedule(const sdk::Graph& graph, const StateLayout& state, const sdk::Limits& limits,
                       const Kernels& kernels, const std::set<sdk::Value>& delegated);

}  // namespace reprise::cpu
