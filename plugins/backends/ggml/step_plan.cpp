#include "step_plan.hpp"

#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

/// Up to so many queries, attention waits for its keys and values, and not for its arithmetic.
constexpr std::uint32_t kTile = 64;
/// In tokens times rows. At 100 TFLOPS and 16,000 operations for each, that is 40 microseconds,
/// which one more launch takes with its slices and its concat.
constexpr std::uint64_t kLaunchCost = std::uint64_t{512} * 512;

/// 1, 2, 3, 4, 6, 8, 12, 16...
std::uint32_t padded(std::uint32_t count) {
  return static_cast<std::uint32_t>(with_leading_bits(count, 2));
}

bool reads_whole_text(const sdk::Node& node) {
  return node.op == "mutual_attention" || node.op == "join";
}

}  // namespace

StepPlanner::StepPlanner(const sdk::Graph& graph, const sdk::Limits& limits)
    : is_recurrent_(std::ranges::any_of(graph.nodes, is_recurrent)),
      reads_whole_texts_(std::ranges::any_of(graph.nodes, reads_whole_text)),
      journal_rows_(journal_rows(limits)),
      step_tokens_(std::max(limits.step_tokens, 1U)),
      short_step_(reads_whole_texts_ ? kTile : padded(std::max(kTile, limits.step_outputs))),
      free_rows_(std::max(kTile, limits.state_slots * journal_rows_)) {}

StepPlan StepPlanner::plan(std::span<const FeedSize> feeds) const {
  StepPlan plan;
  StepShape& shape = plan.shape;
  for (const FeedSize& feed : feeds) {
    shape.tokens += feed.count;
    shape.outputs += feed.outputs;
    shape.journals = shape.journals || feed.settled < feed.count;
  }
  shape.wants_all = shape.outputs == shape.tokens;
  plan_attention(feeds, plan);
  const bool is_padded = !reads_whole_texts_ && is_common(shape);
  if (is_padded) {
    shape.tokens = shape.attention[0].tokens = std::min(padded(shape.tokens), step_tokens_);
    shape.outputs = shape.wants_all ? shape.tokens : padded(shape.outputs);
  }
  if (is_recurrent_) plan_recurrence(feeds, is_padded, plan);
  return plan;
}

void StepPlanner::plan_attention(std::span<const FeedSize> feeds, StepPlan& plan) const {
  const auto cost = [&](std::uint32_t tokens, std::uint64_t rows) {
    return std::max(tokens, short_step_) * rows;
  };
  std::vector<AttentionLaunch>& launches = plan.shape.attention;
  std::uint64_t rows = 0;
  for (std::size_t index = 0; index < feeds.size(); ++index) {
    const FeedSize& feed = feeds[index];
    const std::uint32_t tokens = index == 0 ? 0 : launches.back().tokens;
    const std::uint64_t apart = cost(tokens, rows) + cost(feed.count, feed.length) + kLaunchCost;
    if (index == 0 || cost(tokens + feed.count, rows + feed.length) > apart) {
      launches.emplace_back();
      plan.feed_ends.emplace_back();
      rows = 0;
    }
    launches.back().joins_texts = reads_whole_texts_ && rows > 0;
    launches.back().tokens += feed.count;
    plan.feed_ends.back() = index + 1;
    rows += feed.length;
  }
}

/// A feed whose tokens all wait is one run too. Its new state is used if all of them are kept.
void StepPlanner::plan_recurrence(std::span<const FeedSize> feeds, bool is_padded,
                                  StepPlan& plan) const {
  std::vector<Run> runs;
  std::vector<Run> later_runs;
  std::uint32_t first = 0;
  for (std::size_t index = 0; index < feeds.size(); first += feeds[index++].count) {
    const FeedSize& feed = feeds[index];
    const std::uint32_t count = feed.settled > 0 ? feed.settled : feed.count;
    runs.push_back({index, first, count});
    if (count < feed.count) later_runs.push_back({index, first + count, feed.count - count});
  }
  add_launches(std::move(runs), false, plan);
  add_launches(std::move(later_runs), true, plan);

  StepShape& shape = plan.shape;
  const bool is_alone = shape.recurrence.size() == 1;
  for (RecurrenceLaunch& launch : shape.recurrence) {
    if (!is_padded || launch.rows == 1) continue;
    launch.rows =
        is_alone && launch.runs == 1 ? shape.tokens : padded(std::max(launch.rows, journal_rows_));
  }
  const RecurrenceLaunch& launch = shape.recurrence[0];
  shape.runs_in_place = is_alone && launch.runs * launch.rows == shape.tokens &&
                        (launch.runs == 1 || launch.rows == 1);
}

void StepPlanner::add_launches(std::vector<Run> runs, bool goes_on, StepPlan& plan) const {
  std::ranges::stable_sort(runs, {}, &Run::count);
  std::vector<RecurrenceLaunch>& launches = plan.shape.recurrence;
  std::uint64_t tokens = 0;
  for (const Run& run : runs) {
    if (tokens == 0 || std::uint64_t{launches.back().runs} * run.count > tokens + free_rows_) {
      launches.push_back({.goes_on = goes_on});
      plan.runs.emplace_back();
      tokens = 0;
    }
    ++launches.back().runs;
    launches.back().rows = run.count;
    plan.runs.back().push_back(run);
    tokens += run.count;
  }
}

}  // namespace reprise::ggml
