#include "fusion.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "column_map.hpp"

namespace reprise::cpu {
namespace {

bool is_own(const StagePlan& stage, StagePlan::Kind kind) {
  return stage.kind == kind && !stage.delegated;
}

/// Whether its instructions may move into a stage of products.
bool may_join(const StagePlan& stage, const StagePlan& products) {
  return stage.wanted_rows_only == products.wanted_rows_only &&
         (is_own(stage, StagePlan::Kind::rows) ||
          std::ranges::all_of(stage.instructions, [](const Instruction& instruction) {
            return instruction.kind == Instruction::Kind::convolve;
          }));
}

void fill_epilogue(const sdk::Graph& graph, Schedule& schedule, std::size_t index) {
  std::vector<StagePlan>& stages = schedule.stages;
  StagePlan& products = stages[index];
  const auto follows_on = [&](const Instruction& instruction) {
    std::size_t latest = 0;
    for (const std::size_t input : instruction.inputs)
      latest = std::max(latest, schedule.buffers[input].first_stage);
    return latest == index && column_map(graph, instruction);
  };
  for (std::size_t next = index + 1; next < stages.size() && may_join(stages[next], products);
       ++next) {
    for (Instruction& instruction : std::exchange(stages[next].instructions, {})) {
      const bool moves = follows_on(instruction);
      if (moves) schedule.buffers[instruction.output].first_stage = index;
      (moves ? products.epilogue : stages[next].instructions).push_back(std::move(instruction));
    }
  }
  // One op, such as a residual's add, costs less in the pass over whole rows that follows anyway.
  if (products.epilogue.size() != 1 || products.epilogue[0].kind != Instruction::Kind::row_op)
    return;
  std::vector<Instruction>& rest = stages[index + 1].instructions;
  if (rest.empty() || stages[index + 1].kind != StagePlan::Kind::rows) return;
  rest.insert(rest.begin(), std::exchange(products.epilogue, {})[0]);
  schedule.buffers[rest[0].output].first_stage = index + 1;
}

/// Whether it is cheap, and does nothing but write its buffer.
bool may_be_repeated(const sdk::Graph& graph, const Instruction& instruction) {
  constexpr std::array kKinds = {Instruction::Kind::encode, Instruction::Kind::gather,
                                 Instruction::Kind::cos_sin};
  constexpr std::array kOps = {"rms_norm", "layer_norm", "sigmoid_gate", "mul", "concat"};
  if (instruction.kind != Instruction::Kind::row_op)
    return std::ranges::count(kKinds, instruction.kind) > 0;
  const std::string& op = graph.nodes[instruction.node].op;
  return (column_map(graph, instruction) && op != "ngram_embed") ||
         std::ranges::count(kOps, op) > 0;
}

}  // namespace

void fuse_stages(const sdk::Graph& graph, Schedule& schedule) {
  for (std::size_t index = 0; index < schedule.stages.size(); ++index) {
    if (is_own(schedule.stages[index], StagePlan::Kind::products))
      fill_epilogue(graph, schedule, index);
  }
  const auto is_repeatable = [&](const Instruction& it) { return may_be_repeated(graph, it); };
  std::vector<StagePlan>& kept = schedule.stages;
  for (StagePlan& stage : std::exchange(kept, {})) {
    if (stage.instructions.empty()) continue;
    if (is_own(stage, StagePlan::Kind::products) && !kept.empty() && may_join(kept.back(), stage) &&
        std::ranges::all_of(kept.back().instructions, is_repeatable)) {
      stage.prologue = std::move(kept.back().instructions);
      kept.pop_back();
    }
    kept.push_back(std::move(stage));
  }
}

}  // namespace reprise::cpu
