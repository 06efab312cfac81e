#include "schedule.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "arithmetic.hpp"
#include "kernels/layout.hpp"

namespace reprise::cpu {
namespace {

using Kind = Instruction::Kind;

std::size_t float_row_bytes(std::size_t width) { return row_floats(width) * sizeof(float); }

StagePlan::Kind stage_for(Kind kind) {
  if (kind == Kind::product) return StagePlan::Kind::products;
  const bool has_state = kind == Kind::attend || kind == Kind::convolve || kind == Kind::delta;
  return has_state ? StagePlan::Kind::state : StagePlan::Kind::rows;
}

class Lowering {
 public:
  Lowering(const sdk::Graph& graph, const sdk::Limits& limits, const Kernels& kernels)
      : graph_(graph), limits_(limits), kernels_(kernels) {}

  Schedule run(const StateLayout& state) {
    sdk::Value first_stateless = 0;
    for (sdk::Value index = 0; index < graph_.nodes.size(); ++index) {
      if (state.has_state(index)) first_stateless = index + 1;
    }
    sdk::Value index = 0;
    for (; index < first_stateless; ++index) lower(index);
    wanted_rows_only_ = true;
    all_rows_ = std::exchange(values_, {});
    turns_.clear();
    for (; index < graph_.nodes.size(); ++index) lower(index);
    schedule_.logits = buffer_of(index - 1);
    return std::move(schedule_);
  }

 private:
  void lower(sdk::Value index) {
    const sdk::Node& node = graph_.nodes[index];
    std::vector<std::size_t> inputs;
    inputs.reserve(node.inputs.size() + 1);
    for (const sdk::Value input : node.inputs) inputs.push_back(buffer_of(input));
    const std::size_t row_bytes = float_row_bytes(node.width);
    if (node.op == "matmul") {
      values_[index] = emit({Kind::product, index, {encoded(index, inputs[0])}}, row_bytes);
    } else if (node.op == "attention") {
      emit({Kind::store, index, {inputs[1], inputs[2]}}, 0);
      values_[index] = emit({Kind::attend, index, {inputs[0]}}, row_bytes);
    } else if (node.op == "convolution") {
      values_[index] = emit({Kind::convolve, index, std::move(inputs)}, row_bytes);
    } else if (node.op == "gated_delta") {
      const std::size_t prepared = emit({Kind::prepare, index, inputs},
                                        float_row_bytes(DeltaShape(graph_, node).prepared_width()));
      values_[index] = emit({Kind::delta, index, {prepared, inputs[2]}}, row_bytes);
    } else {
      if (node.op == "rope") inputs.push_back(turns(index));
      values_[index] = emit({Kind::row_op, index, std::move(inputs)}, row_bytes);
    }
  }

  std::size_t buffer_of(sdk::Value value) {
    if (!values_.contains(value)) {
      values_[value] = emit({Kind::gather, value, {all_rows_.at(value)}},
                            float_row_bytes(graph_.nodes[value].width));
    }
    return values_[value];
  }

  std::size_t encoded(sdk::Value matmul, std::size_t input) {
    const sdk::Tensor& matrix = graph_.nodes[matmul].weights[0];
    const Encoding* encoding = kernels_.product(matrix.type().type).encoding;
    const auto [found, is_new] = encoded_.try_emplace({input, encoding});
    if (is_new) {
      found->second = emit({Kind::encode, matmul, {input}},
                           divide_up(matrix.columns(), kBlockColumns) * encoding->block_bytes);
    }
    return found->second;
  }

  std::size_t turns(sdk::Value rope) {
    const auto& frequencies = graph_.nodes[rope].numbers("frequencies");
    const auto [found, is_new] = turns_.try_emplace(frequencies);
    if (is_new) found->second = emit({Kind::turns, rope}, float_row_bytes(2 * frequencies.size()));
    return found->second;
  }

  /// Returns the buffer of its result.
  std::size_t emit(Instruction instruction, std::size_t row_bytes) {
    const auto kind = stage_for(instruction.kind);
    auto& stages = schedule_.stages;
    if (stages.empty() || stages.back().kind != kind || kind == StagePlan::Kind::state) {
      stages.push_back({kind, wanted_rows_only_});
    }
    const std::size_t stage = stages.size() - 1;
    for (const std::size_t input : instruction.inputs) schedule_.buffers[input].last_stage = stage;
    instruction.output = schedule_.buffers.size();
    schedule_.buffers.push_back(
        {row_bytes, wanted_rows_only_ ? limits_.step_outputs : limits_.step_tokens, stage, stage});
    return stages.back().instructions.emplace_back(std::move(instruction)).output;
  }

  const sdk::Graph& graph_;
  const sdk::Limits& limits_;
  const Kernels& kernels_;
  Schedule schedule_;
  bool wanted_rows_only_ = false;
  std::map<sdk::Value, std::size_t> values_;
  std::map<sdk::Value, std::size_t> all_rows_;
  std::map<std::pair<std::size_t, const Encoding*>, std::size_t> encoded_;
  std::map<std::vector<double>, std::size_t> turns_;
};

/// Puts each buffer in the first gap between those that are still in use.
void place_buffers(Schedule& schedule) {
  std::vector<const Buffer*> live;  // by offset
  for (Buffer& buffer : schedule.buffers) {
    std::erase_if(live, [&](const Buffer* old) { return old->last_stage < buffer.first_stage; });
    auto next = live.begin();
    for (; next != live.end() && buffer.offset + buffer.bytes() > (*next)->offset; ++next) {
      buffer.offset = round_up((*next)->offset + (*next)->bytes(), kCacheLine);
    }
    live.insert(next, &buffer);
    schedule.buffer_bytes = std::max(schedule.buffer_bytes, buffer.offset + buffer.bytes());
  }
}

}  // namespace

Schedule make_schedule(const sdk::Graph& graph, const StateLayout& state, const sdk::Limits& limits,
                       const Kernels& kernels) {
  Schedule schedule = Lowering(graph, limits, kernels).run(state);
  place_buffers(schedule);
  return schedule;
}

}  // namespace reprise::cpu
