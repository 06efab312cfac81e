#include "model.hpp"

#include <algorithm>

namespace reprise::cpu {
namespace {

/// Raise this with any change to a kernel's results or to the bytes of an export.
constexpr int kNumericsRevision = 1;

Stage make_stage(const Bindings& bindings, const StagePlan& plan) {
  if (plan.kind == StagePlan::Kind::rows) return make_row_stage(bindings, plan);
  if (plan.kind == StagePlan::Kind::products) return make_product_stage(bindings, plan);
  const Instruction& only = plan.instructions.front();
  if (only.kind == Instruction::Kind::attend) return make_attention_stage(bindings, only);
  if (only.kind == Instruction::Kind::convolve) return make_convolution_stage(bindings, only);
  return make_delta_stage(bindings, only);
}

}  // namespace

std::string Options::describe() const {
  return instruction_set.name + ", " + std::to_string(threads) +
         (threads == 1 ? " thread" : " threads");
}

sdk::Footprint Model::plan(const sdk::Graph& graph, const sdk::Limits& limits,
                           const Options& options) {
  const Kernels& kernels = *options.instruction_set.kernels;
  const StateLayout state(graph, limits.kv, kernels);
  const std::size_t scratch = make_schedule(graph, state, limits, kernels).buffer_bytes +
                              attention_scratch_bytes(graph, state, limits, options.threads);
  return {Weights::bytes_for(graph), scratch, state.token_bytes, kPageTokens,
          state.recurrent_bytes()};
}

Model::Model(const sdk::Graph& graph, const sdk::Limits& limits, const Options& options)
    : traits_{true, "cpu/" + std::to_string(kNumericsRevision) + "/" + options.instruction_set.name,
              options.describe()},
      limits_(limits),
      vocabulary_(graph.nodes.back().width),
      state_({graph, limits.kv, *options.instruction_set.kernels}, limits),
      workers_(options.threads),
      weights_(graph, workers_),
      schedule_(make_schedule(graph, state_.layout, limits, *options.instruction_set.kernels)),
      buffers_(schedule_.buffer_bytes),
      attention_scratch_(attention_scratch_bytes(graph, state_.layout, limits, options.threads)) {
  const Bindings bindings{graph,
                          schedule_,
                          weights_,
                          state_.layout,
                          *options.instruction_set.kernels,
                          workers_,
                          buffers_.data(),
                          attention_scratch_.data()};
  for (const StagePlan& plan : schedule_.stages) stages_.push_back(make_stage(bindings, plan));
  logits_ = bindings.floats(schedule_.logits);
}

std::unique_ptr<sdk::Sequence> Model::create() { return std::make_unique<PagedSequence>(state_); }

void Model::step(std::span<const sdk::Feed> feeds) {
  collect_rows(feeds);
  workers_.enter([&] {
    for (std::size_t i = 0; i < stages_.size(); ++i) {
      const auto& rows = schedule_.stages[i].wanted_rows_only ? wanted_rows_ : rows_;
      if (!rows.empty()) stages_[i](rows);
    }
  });
  std::size_t row = 0;
  for (const sdk::Feed& feed : feeds) {
    for (std::size_t i = 0; i < feed.output_count; ++i) {
      std::copy_n(logits_[row++], vocabulary_, feed.logits + i * vocabulary_);
    }
    static_cast<PagedSequence*>(feed.sequence)->advance(feed.tokens.size());
  }
}

void Model::collect_rows(std::span<const sdk::Feed> feeds) {
  rows_.clear();
  wanted_rows_.clear();
  for (const sdk::Feed& feed : feeds) {
    auto* sequence = static_cast<PagedSequence*>(feed.sequence);
    sequence->prepare_step(feed.tokens.size());
    if (sequence->length() + feed.tokens.size() > limits_.context ||
        feed.output_count > feed.tokens.size()) {
      throw sdk::Failure("a feed passes the context, or wants more logits than it has tokens");
    }
    std::uint32_t position = sequence->length();
    for (const std::int32_t token : feed.tokens) {
      rows_.push_back({sequence, token, position++, static_cast<std::uint32_t>(rows_.size())});
    }
    wanted_rows_.insert(wanted_rows_.end(), rows_.end() - feed.output_count, rows_.end());
  }
  if (rows_.size() > limits_.step_tokens || wanted_rows_.size() > limits_.step_outputs) {
    throw sdk::Failure("a step passes the limits that the model was loaded with");
  }
}

}  // namespace reprise::cpu
