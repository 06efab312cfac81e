#include "schedule.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "arithmetic.hpp"
#include "fusion.hpp"
#include "kernels/layout.hpp"

namespace reprise::cpu {
namespace {

using Kind = Instruction::Kind;

std::size_t float_row_bytes(std::size_t width) { return row_floats(width) * sizeof(float); }

StagePlan::Kind stage_for(Kind kind) {
  if (kind == Kind::product) return StagePlan::Kind::products;
  if (kind == Kind::experts) return StagePlan::Kind::experts;
  const bool has_state =
      kind == Kind::attend || kind == Kind::select || kind == Kind::convolve || kind == Kind::delta;
  return has_state ? StagePlan::Kind::state : StagePlan::Kind::rows;
}

class Lowering {
 public:
  Lowering(const sdk::Graph& graph, const sdk::Limits& limits, const Kernels& kernels,
           const std::set<sdk::Value>& delegated)
      : graph_(graph), limits_(limits), kernels_(kernels), delegated_(delegated) {}

  Schedule run(const StateLayout& state) {
    const sdk::Value all_rows_end = end_of_all_rows(state);
    sdk::Value index = 0;
    for (; index < all_rows_end; ++index) {
      lower(index);
      for (std::size_t tap = 0; tap < limits_.taps.size(); ++tap) {
        if (limits_.taps[tap] == index) emit({Kind::tap, index, {values_[index]}, 0, tap}, 0);
      }
    }
    wanted_rows_only_ = true;
    all_rows_ = std::exchange(values_, {});
    turns_.clear();
    for (; index < graph_.nodes.size(); ++index) lower(index);
    emit({Kind::output, index - 1, {buffer_of(index - 1)}}, 0);
    return std::move(schedule_);
  }

  Schedule run(const Subgraph& subgraph) {
    for (const sdk::Value input : subgraph.inputs) {
      schedule_.inputs.push_back(values_[input] = schedule_.buffers.size());
      schedule_.buffers.push_back(
          {float_row_bytes(graph_.nodes[input].width), limits_.step_tokens, 0, 0});
    }
    for (const sdk::Value index : subgraph.nodes) lower(index);
    for (const sdk::Value output : subgraph.outputs)
      schedule_.outputs.push_back(values_.at(output));
    return std::move(schedule_);
  }

 private:
  /// The first node from which on only the wanted rows are computed.
  sdk::Value end_of_all_rows(const StateLayout& state) const {
    sdk::Value end = 0;
    for (const sdk::Value tap : limits_.taps) {
      if (tap >= graph_.nodes.size()) throw sdk::Failure("a tap is not a node of the graph");
      end = std::max(end, tap + 1);
    }
    bool joined = false;
    for (sdk::Value index = 0; index < graph_.nodes.size(); ++index) {
      const bool joins = graph_.nodes[index].op == "join";
      if (joined ? joins || state.has_state(index) : joins && end > index) {
        throw sdk::Failure("it takes no state, tap or join after a join", REPRISE_UNSUPPORTED);
      }
      if (state.has_state(index)) end = std::max(end, index + 1);
      if (joins) end = index;
      joined = joined || joins;
    }
    return end;
  }

  void lower(sdk::Value index) {
    const sdk::Node& node = graph_.nodes[index];
    const std::size_t row_bytes = float_row_bytes(node.width);
    if (node.op == "join") {
      values_[index] = emit({Kind::row_op, index, {all_rows_.at(node.inputs[0])}}, row_bytes);
      return;
    }
    if (node.op.ends_with("attention") || node.op == "select") return lower_attention(index);
    std::vector<std::size_t> inputs;
    inputs.reserve(node.inputs.size() + 1);
    for (const sdk::Value input : node.inputs) inputs.push_back(buffer_of(input));
    if (node.op == "matmul") {
      inputs.insert(inputs.begin(), encoded(Kind::encode, index, inputs[0]));
      if (!delegated_.contains(index)) inputs.pop_back();
      values_[index] = emit({Kind::product, index, std::move(inputs)}, row_bytes);
    } else if (node.op == "indexed_matmul" || node.op == "head_matmul") {
      inputs[0] = encoded(Kind::runs, index, inputs[0]);
      values_[index] = emit({Kind::experts, index, std::move(inputs)}, row_bytes);
    } else if (node.op == "convolution" || node.op == "recent") {
      values_[index] = emit({Kind::convolve, index, std::move(inputs)}, row_bytes);
    } else if (node.op == "gated_delta") {
      const std::size_t prepared = emit({Kind::prepare, index, inputs},
                                        float_row_bytes(DeltaShape(graph_, node).prepared_width()));
      values_[index] = emit({Kind::delta, index, {prepared, inputs[2]}}, row_bytes);
    } else {
      if (node.op == "rope")
        inputs = {inputs[0], cos_sin(index, {inputs.begin() + 1, inputs.end()})};
      values_[index] = emit({Kind::row_op, index, std::move(inputs)}, row_bytes);
    }
  }

  /// A node that reads an earlier one's keys and values has no state. So layers that end a model
  /// and only do that are run for the wanted rows alone.
  void lower_attention(sdk::Value index) {
    const sdk::Node& node = graph_.nodes[index];
    if (sdk::kv_owner(graph_, index) == index) {
      const sdk::Value values = node.inputs[std::min<std::size_t>(2, node.inputs.size() - 1)];
      emit({Kind::store, index, {buffer_of(node.inputs[1]), buffer_of(values)}}, 0);
    }
    std::vector<std::size_t> inputs = {buffer_of(node.inputs[0])};
    if (node.op == "sparse_attention") inputs.push_back(buffer_of(node.inputs[3]));
    values_[index] =
        emit({node.op == "select" ? Kind::select : Kind::attend, index, std::move(inputs)},
             float_row_bytes(node.width));
  }

  std::size_t buffer_of(sdk::Value value) {
    if (!values_.contains(value)) {
      values_[value] = emit({Kind::gather, value, {all_rows_.at(value)}},
                            float_row_bytes(graph_.nodes[value].width));
    }
    return values_[value];
  }

  std::size_t encoded(Kind kind, sdk::Value matmul, std::size_t input) {
    const sdk::Tensor& matrix = graph_.nodes[matmul].weights[0];
    const Encoding* encoding = kernels_.product(matrix.type().type).encoding;
    const auto [found, is_new] = encoded_.try_emplace({kind, input, encoding, matrix.columns()});
    if (is_new) {
      const std::size_t runs = graph_.input_width(graph_.nodes[matmul], 0) / matrix.columns();
      found->second =
          emit({kind, matmul, {input}},
               runs * divide_up(matrix.columns(), kBlockColumns) * encoding->block_bytes);
    }
    return found->second;
  }

  std::size_t cos_sin(sdk::Value rope, const std::vector<std::size_t>& position) {
    const auto& frequencies = graph_.nodes[rope].numbers("frequencies");
    const auto [found, is_new] = turns_.try_emplace({graph_.nodes[rope].attributes, position});
    if (is_new)
      found->second =
          emit({Kind::cos_sin, rope, position}, float_row_bytes(2 * frequencies.size()));
    return found->second;
  }

  bool is_delegated(const Instruction& instruction) const {
    return (instruction.kind == Kind::product || instruction.kind == Kind::row_op) &&
           delegated_.contains(instruction.node);
  }

  bool fits(const StagePlan& stage, const Instruction& instruction) const {
    if (stage.delegated || is_delegated(instruction)) return false;
    if (stage.kind != stage_for(instruction.kind) || stage.wanted_rows_only != wanted_rows_only_)
      return false;
    if (stage.kind == StagePlan::Kind::experts) {
      const std::vector<std::size_t>& first = stage.instructions[0].inputs;
      return first.size() == 2 && instruction.inputs.size() == 2 &&
             first[1] == instruction.inputs[1];
    }
    return stage.kind != StagePlan::Kind::state;
  }

  /// The last stage, if it fits there. But a product, or what products and their epilogues need,
  /// goes back a few stages if its inputs allow: then products of the same row share a stage,
  /// whatever their types and whatever stands between them.
  std::optional<std::size_t> stage_to_join(const Instruction& instruction) const {
    constexpr std::size_t kFurthest = 3;
    const bool is_product = instruction.kind == Kind::product;
    const bool goes_back =
        is_product || instruction.kind == Kind::encode || instruction.kind == Kind::cos_sin;
    const std::vector<StagePlan>& stages = schedule_.stages;
    std::size_t first = stages.size() - std::min(stages.size(), goes_back ? kFurthest : 1);
    for (const std::size_t input : instruction.inputs)
      first = std::max(first, schedule_.buffers[input].first_stage + (is_product ? 1 : 0));
    for (std::size_t stage = first; stage < stages.size(); ++stage) {
      if (fits(stages[stage], instruction)) return stage;
    }
    return {};
  }

  /// Returns the buffer of its result.
  std::size_t emit(Instruction instruction, std::size_t row_bytes) {
    auto& stages = schedule_.stages;
    const std::size_t stage = stage_to_join(instruction).value_or(stages.size());
    if (stage == stages.size()) {
      stages.push_back(
          {stage_for(instruction.kind), wanted_rows_only_, {}, is_delegated(instruction)});
    }
    instruction.output = schedule_.buffers.size();
    schedule_.buffers.push_back(
        {row_bytes, wanted_rows_only_ ? limits_.step_outputs : limits_.step_tokens, stage, stage});
    return stages[stage].instructions.emplace_back(std::move(instruction)).output;
  }

  const sdk::Graph& graph_;
  const sdk::Limits& limits_;
  const Kernels& kernels_;
  const std::set<sdk::Value>& delegated_;
  Schedule schedule_;
  bool wanted_rows_only_ = false;
  std::map<sdk::Value, std::size_t> values_;
  std::map<sdk::Value, std::size_t> all_rows_;
  std::map<std::tuple<Kind, std::size_t, const Encoding*, std::size_t>, std::size_t> encoded_;
  std::map<std::pair<sdk::Attributes, std::vector<std::size_t>>, std::size_t> turns_;
};

/// Returns the buffers in the order in which they are written.
std::vector<Buffer*> note_lifetimes(Schedule& schedule, std::size_t workers) {
  std::vector<Buffer*> order;
  order.reserve(schedule.buffers.size());
  for (const std::size_t input : schedule.inputs) order.push_back(&schedule.buffers[input]);
  for (std::size_t stage = 0; stage < schedule.stages.size(); ++stage) {
    schedule.stages[stage].for_each_instruction([&](const Instruction& instruction) {
      for (const std::size_t input : instruction.inputs) schedule.buffers[input].last_stage = stage;
      order.push_back(&schedule.buffers[instruction.output]);
      order.back()->first_stage = order.back()->last_stage = stage;
    });
    for (const Instruction& instruction : schedule.stages[stage].prologue)
      schedule.buffers[instruction.output].copies = workers;
  }
  for (const std::size_t output : schedule.outputs)
    schedule.buffers[output].last_stage = schedule.stages.size();
  return order;
}

/// Puts each buffer in the first gap between those that are still in use. Returns the bytes of all.
std::size_t place_buffers(const std::vector<Buffer*>& order) {
  std::size_t bytes = 0;
  std::vector<const Buffer*> live;  // by offset
  for (Buffer* buffer : order) {
    std::erase_if(live, [&](const Buffer* old) { return old->last_stage < buffer->first_stage; });
    auto next = live.begin();
    for (; next != live.end() && buffer->offset + buffer->bytes() > (*next)->offset; ++next) {
      buffer->offset = round_up((*next)->offset + (*next)->bytes(), kCacheLine);
    }
    live.insert(next, buffer);
    bytes = std::max(bytes, buffer->offset + buffer->bytes());
  }
  return bytes;
}

Schedule fuse_and_place(const sdk::Graph& graph, Schedule schedule, std::size_t workers) {
  fuse_stages(graph, schedule);
  schedule.buffer_bytes = place_buffers(note_lifetimes(schedule, workers));
  return schedule;
}

}  // namespace

Schedule make_schedule(const sdk::Graph& graph, const StateLayout& state, const sdk::Limits& limits,
                       const Kernels& kernels, const std::set<sdk::Value>& delegated,
                       std::size_t workers) {
  return fuse_and_place(graph, Lowering(graph, limits, kernels, delegated).run(state), workers);
}

Schedule make_schedule(const sdk::Graph& graph, const Subgraph& subgraph, const Kernels& kernels,
                       std::size_t workers) {
  const sdk::Limits limits{subgraph.rows, subgraph.rows, subgraph.rows, 0};
  return fuse_and_place(graph, Lowering(graph, limits, kernels, {}).run(subgraph), workers);
}

}  // namespace reprise::cpu
