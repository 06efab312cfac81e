#include "stage.hpp"

namespace reprise::cpu {
namespace {

Stage make_stage(const Bindings& bindings, const StagePlan& plan, std::vector<Replay>& replays,
                 FirstWeights& upcoming) {
  if (plan.kind == StagePlan::Kind::rows) return make_row_stage(bindings, plan);
  if (plan.kind == StagePlan::Kind::products)
    return make_product_stage(bindings, plan, replays, upcoming);
  if (plan.kind == StagePlan::Kind::experts) return make_expert_stage(bindings, plan);
  const Instruction& only = plan.instructions.front();
  if (only.kind == Instruction::Kind::attend) return make_attention_stage(bindings, only);
  if (only.kind == Instruction::Kind::select) return make_select_stage(bindings, only);
  return make_recurrent_stage(bindings, only, replays);
}

}  // namespace

std::vector<Stage> make_stages(const Bindings& bindings, std::vector<Replay>& replays) {
  std::vector<Stage> stages(bindings.schedule.stages.size());
  // From the last, since a stage must know what to fetch for the next.
  FirstWeights upcoming(bindings.workers.count());
  for (std::size_t i = stages.size(); i-- > 0;)
    stages[i] = make_stage(bindings, bindings.schedule.stages[i], replays, upcoming);
  return stages;
}

}  // namespace reprise::cpu
