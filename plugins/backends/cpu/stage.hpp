// The stages of a schedule, bound to weights and memory.
#pragma once

#include <functional>
#include <reprise/backend.hpp>
#include <span>

#include "schedule.hpp"
#include "sequence.hpp"
#include "weights.hpp"
#include "workers.hpp"

namespace reprise::cpu {

/// One token of a step. A sequence's tokens are neighbours, in order.
struct Row {
  const PagedSequence* sequence;
  std::int32_t token;
  std::uint32_t position;
  std::uint32_t index;  ///< Among all the rows of the step.
};

using Stage = std::function<void(std::span<const Row> rows)>;

struct FloatRows {
  float* data;
  std::size_t stride;
  float* operator[](std::size_t row) const { return data + row * stride; }
};

/// What stages are made from. They keep `kernels`, `workers` and the memory, and nothing else.
struct Bindings {
  const sdk::Graph& graph;
  const Schedule& schedule;
  const Weights& weights;
  const StateLayout& state;
  const Kernels& kernels;
  const Workers& workers;
  std::byte* buffers;
  std::byte* attention_scratch;

  const sdk::Node& node(const Instruction& instruction) const {
    return graph.nodes[instruction.node];
  }
  std::byte* bytes(std::size_t buffer) const { return buffers + schedule.buffers[buffer].offset; }
  FloatRows floats(std::size_t buffer) const {
    return {reinterpret_cast<float*>(bytes(buffer)),
            schedule.buffers[buffer].row_bytes / sizeof(float)};
  }
};

Stage make_row_stage(const Bindings& bindings, const StagePlan& plan);
Stage make_product_stage(const Bindings& bindings, const StagePlan& plan);
Stage make_attention_stage(const Bindings& bindings, const Instruction& instruction);
Stage make_convolution_stage(const Bindings& bindings, const Instruction& instruction);
Stage make_delta_stage(const Bindings& bindings, const Instruction& instruction);

/// Enough for any of the graph's attention nodes.
std::size_t attention_scratch_bytes(const sdk::Graph& graph, const StateLayout& state,
                                    const sdk::Limits& limits, std::size_t workers);

}  // namespace reprise::cpu
