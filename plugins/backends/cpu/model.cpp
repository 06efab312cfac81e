#include "model.hpp"

#include <algorithm>

namespace reprise::cpu {
namespace {

/// Raise this with any change to a kernel's results or to the bytes of an export.
constexpr int kNumericsRevision = 3;

constexpr sdk::Arithmetic kArithmetic{.float_products = REPRISE_PRECISION_F32,
                                      .quantized_products = REPRISE_PRECISION_INT8,
                                      .attention = REPRISE_PRECISION_F16,
                                      .sums = REPRISE_PRECISION_F32,
                                      .rows = REPRISE_PRECISION_F32,
                                      .int8_block = kBlockColumns};

std::size_t stage_scratch_bytes(const sdk::Graph& graph, const StateLayout& state,
                                const sdk::Limits& limits, const Options& options) {
  return std::max({attention_scratch_bytes(graph, state, limits, options.threads),
                   select_scratch_bytes(graph, limits, options.threads),
                   expert_scratch_bytes(graph, *options.instruction_set.kernels, options.threads),
                   recurrent_scratch_bytes(graph, options.threads)});
}

}  // namespace

sdk::Footprint Model::plan(const sdk::Graph& graph, const sdk::Limits& limits,
                           const Options& options) {
  const Kernels& kernels = *options.instruction_set.kernels;
  const StateLayout state(graph, limits, kernels);
  const Delegation delegation(graph, state, limits, kernels);
  const Schedule schedule =
      make_schedule(graph, state, limits, kernels, delegation.nodes(), options.threads);
  const std::size_t weight_bytes = Weights::bytes_for(graph, limits);
  const std::size_t scratch = schedule.buffer_bytes +
                              cut_bytes(weight_bytes, schedule.stages.size(), options.threads) +
                              stage_scratch_bytes(graph, state, limits, options) +
                              state.journal_bytes() * limits.state_slots;
  return {.weight_bytes = weight_bytes + delegation.bytes(),
          .scratch_bytes = scratch,
          .token_bytes = state.token_bytes,
          .token_grain = kPoolPageTokens,
          .state_bytes = state.recurrent_bytes(),
          .window = state.window,
          .window_token_bytes = state.window_token_bytes};
}

Model::Model(const sdk::Graph& graph, const sdk::Limits& limits, const Options& options)
    : Model(graph, limits, options, static_cast<const Model*>(limits.lender)) {}

Model::Model(const sdk::Graph& graph, const sdk::Limits& limits, const Options& options,
             const Model* lender)
    : traits_{true,
              "cpu/" + std::to_string(kNumericsRevision) + "/" + options.instruction_set.numerics,
              options.describe(), kArithmetic},
      rules_(graph, limits),
      state_({graph, limits, *options.instruction_set.kernels}, limits),
      workers_(options.workers(lender != nullptr ? lender->workers_ : nullptr)),
      weights_(graph, limits, lender != nullptr ? &lender->weights_ : nullptr, *workers_),
      delegation_(graph, state_.layout, limits, *options.instruction_set.kernels),
      schedule_(make_schedule(graph, state_.layout, limits, *options.instruction_set.kernels,
                              delegation_.nodes(), options.threads)),
      buffers_(schedule_.buffer_bytes),
      scratch_(stage_scratch_bytes(graph, state_.layout, limits, options)) {
  const Bindings bindings{
      graph,     schedule_,       weights_,        state_.layout, *options.instruction_set.kernels,
      *workers_, buffers_.data(), scratch_.data(), limits.context};
  delegation_.load(graph, weights_, traits_);
  stages_ = make_stages(bindings, replays_);
  for (std::size_t i = stages_.size(); i-- > 0;) {
    const StagePlan& plan = schedule_.stages[i];
    if (plan.delegated)
      stages_[i] = delegation_.wrap(bindings, plan.instructions[0], std::move(stages_[i]));
  }
  state_.workers = workers_.get();
  state_.replay = [this](const PagedSequence& sequence, std::size_t count) {
    workers_->enter([&] {
      workers_->for_each(replays_.size(),
                         [&](std::size_t part, std::size_t) { replays_[part](sequence, count); });
    });
  };
}

std::unique_ptr<sdk::Sequence> Model::create() { return std::make_unique<PagedSequence>(state_); }

void Model::step(std::span<const sdk::Feed> feeds) {
  collect_rows(feeds);
  workers_->enter([&] {
    for (std::size_t i = 0; i < stages_.size(); ++i) {
      const auto& rows = schedule_.stages[i].wanted_rows_only ? wanted_rows_ : rows_;
      if (!rows.empty()) stages_[i](rows);
    }
  });
  for (const sdk::Feed& feed : feeds) {
    static_cast<PagedSequence*>(feed.sequence)
        ->end_step(feed.tokens.size(), feed.draft_count, feed.draft_count);
  }
}

void Model::collect_rows(std::span<const sdk::Feed> feeds) {
  rows_.clear();
  wanted_rows_.clear();
  for (const sdk::Feed& feed : feeds) {
    auto* sequence = static_cast<PagedSequence*>(feed.sequence);
    sequence->begin_step(feed.tokens.size());
    sequence->require_window(feed.tokens.size());
    rules_.check_feed(feed, sequence->length());
    for (std::uint32_t offset = 0; offset < feed.tokens.size(); ++offset) {
      rows_.push_back({sequence, &feed, offset, sequence->length() + offset,
                       static_cast<std::uint32_t>(rows_.size())});
    }
    wanted_rows_.insert(wanted_rows_.end(), rows_.end() - feed.output_count, rows_.end());
  }
  rules_.check_step(rows_.size(), wanted_rows_.size());
}

}  // namespace reprise::cpu
