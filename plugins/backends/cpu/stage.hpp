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
  const sdk::Feed* feed;
  std::uint32_t offset;    ///< In the feed.
  std::uint32_t position;  ///< In the sequence.
  std::uint32_t index;     ///< Among all the rows of the step.

  /// What rope rotates it by.
  std::int64_t position_on(std::size_t axis) const {
    if (feed->positions == nullptr) return std::int64_t{position} + feed->position_offset;
    return feed->positions[std::size_t{offset} * REPRISE_AXES + axis];
  }
};

using Rows = std::span<const Row>;
using Stage = std::function<void(Rows rows)>;
/// Applies the first tokens on a sequence's journal to one part of its recurrent state.
using Replay = std::function<void(const PagedSequence& sequence, std::size_t count)>;

/// For each worker, the weights that it reads first in a stage.
using FirstWeights = std::vector<std::span<const std::byte>>;

/// So many bytes of weights stay in a core's cache while several tiles or tokens use them.
inline constexpr std::size_t kTaskBytes = std::size_t{128} << 10;

template <class Value>
struct Strided {
  Value* data;
  std::size_t stride;
  Value* operator[](std::size_t row) const { return data + row * stride; }
};
using FloatRows = Strided<float>;
using ByteRows = Strided<std::byte>;

/// What stages are made from. They keep `kernels`, `workers` and the memory, and nothing else.
struct Bindings {
  const sdk::Graph& graph;
  const Schedule& schedule;
  const Weights& weights;
  const StateLayout& state;
  const Kernels& kernels;
  const Workers& workers;
  std::byte* buffers;
  std::byte* scratch;  ///< Each stage's own while it runs.
  std::size_t context;

  const sdk::Node& node(const Instruction& instruction) const {
    return graph.nodes[instruction.node];
  }
  std::byte* bytes(std::size_t buffer) const { return buffers + schedule.buffers[buffer].offset; }
  /// How far apart the workers' copies of a buffer are; 0 if for this user there is only one.
  std::size_t copy_bytes(std::size_t buffer, const Instruction& user) const {
    const Buffer& used = schedule.buffers[buffer];
    const bool is_copied =
        used.copies > 1 && used.first_stage == schedule.buffers[user.output].first_stage;
    return is_copied ? used.copy_bytes() : 0;
  }
  ByteRows byte_rows(std::size_t buffer) const {
    return {bytes(buffer), schedule.buffers[buffer].row_bytes};
  }
  FloatRows floats(std::size_t buffer) const {
    return {reinterpret_cast<float*>(bytes(buffer)),
            schedule.buffers[buffer].row_bytes / sizeof(float)};
  }
};

/// All those of the schedule. Adds to `replays` one for each part of the recurrent state.
std::vector<Stage> make_stages(const Bindings& bindings, std::vector<Replay>& replays);

Stage make_row_stage(const Bindings& bindings, const StagePlan& plan);
/// `upcoming` comes as that of the next stage of products, and leaves as this one's. A convolution
/// in the epilogue adds to `replays`.
Stage make_product_stage(const Bindings& bindings, const StagePlan& plan,
                         std::vector<Replay>& replays, FirstWeights& upcoming);
Stage make_attention_stage(const Bindings& bindings, const Instruction& instruction);
Stage make_select_stage(const Bindings& bindings, const Instruction& instruction);
Stage make_expert_stage(const Bindings& bindings, const StagePlan& plan);
/// Adds to `replays` one for each part of its state.
Stage make_recurrent_stage(const Bindings& bindings, const Instruction& instruction,
                           std::vector<Replay>& replays);

/// A bound on what stages keep of how their products are cut into tasks: a few entries for each
/// task's weights, and more at the end of each worker's share.
inline std::size_t cut_bytes(std::size_t weight_bytes, std::size_t stages, std::size_t workers) {
  return weight_bytes / 512 + 2048 * stages * workers;
}

/// Enough for any of the graph's stages of that kind.
std::size_t expert_scratch_bytes(const sdk::Graph& graph, const Kernels& kernels,
                                 std::size_t workers);
std::size_t select_scratch_bytes(const sdk::Graph& graph, const sdk::Limits& limits,
                                 std::size_t workers);
std::size_t recurrent_scratch_bytes(const sdk::Graph& graph, std::size_t workers);
std::size_t attention_scratch_bytes(const sdk::Graph& graph, const StateLayout& state,
                                    const sdk::Limits& limits, std::size_t workers);

}  // namespace reprise::cpu
