#include "footprint.hpp"

#include "executor.hpp"
#include "node_shapes.hpp"
#include "whole_nodes.hpp"

namespace reprise::ggml {
namespace {

/// The scheduler's and the allocator's tables, for each tensor of the largest program.
constexpr std::uint64_t kTableBytes = 2048;
/// A tensor's description, and what a backend notes of it, in each program that is kept.
constexpr std::uint64_t kKeptBytes = 1024;
constexpr std::uint32_t kStepGrain = 128;

/// The most that one step reads of a pool: all of its running sequences, if the card holds them.
std::uint64_t most_rows_read(const Layout& layout, const sdk::Limits& limits) {
  const std::uint64_t one = whole_grains(std::max({limits.context, limits.step_tokens, 1U}));
  const TokenRows& pool = layout.state.pool(kTokenPool);
  const std::uint64_t bytes = pool.row_bytes(kDevice);
  const std::uint64_t fit = layout.device.available_bytes() / std::max<std::uint64_t>(bytes, 1);
  return std::clamp(std::min(whole_grains(fit), pool.most_rows()), one,
                    one * std::max(limits.state_slots, 1U));
}

/// Feeds of these counts, in rising order, whose sequences are as long as they can be.
StepShape step_of(const std::vector<std::uint32_t>& counts, const Layout& layout,
                  const sdk::Limits& limits) {
  const std::uint64_t rows = layout.state.pool(kTokenPool).rows();
  const std::uint64_t longest = std::min<std::uint64_t>(std::max(limits.context, 1U), rows);
  const std::uint64_t others = std::min(longest, rows / counts.size());
  std::vector<FeedSize> feeds;
  std::uint32_t outputs = limits.step_outputs;
  for (const std::uint32_t count : counts) {
    const bool is_last = feeds.size() + 1 == counts.size();
    feeds.push_back({count, std::min(count, outputs), count - std::min(count, limits.draft_tokens),
                     std::max<std::uint64_t>(is_last ? longest : others, count)});
    outputs -= feeds.back().outputs;
  }
  StepPlan plan = StepPlanner(layout.graph, limits).plan(feeds);
  std::size_t next = 0;
  for (std::size_t launch = 0; launch < plan.feed_ends.size(); ++launch) {
    ByPool<std::size_t> pages{};
    for (; next < plan.feed_ends[launch]; ++next) {
      const FeedSize& feed = feeds[next];
      const std::uint64_t seen = std::uint64_t{layout.state.window()} + kPage + feed.count;
      pages[kTokenPool] += pages_for(feed.length);
      pages[kWindowPool] += pages_for(std::min(seen, feed.length));
    }
    for (const Pool pool : {kTokenPool, kWindowPool}) {
      plan.shape.attention[launch].zones[pool].rows =
          std::min(rows_to_cover(pages[pool]), layout.state.pool(pool).rows());
    }
  }
  plan.shape.taps = limits.taps;
  plan.shape.embeddings = plan.shape.positions = limits.pictures;
  return plan.shape;
}

/// So many tokens, in equal feeds.
std::vector<std::uint32_t> shared_out(std::uint32_t tokens, std::uint32_t feeds) {
  feeds = std::min(feeds, tokens);
  std::vector<std::uint32_t> counts(feeds);
  for (std::uint32_t i = 0; i < feeds; ++i) counts[i] = (tokens + i) / feeds;
  return counts;
}

/// CUDA expands one layer's quantized keys and values to 16 bits, outside the graph's memory.
std::uint64_t expanded_kv_bytes(const sdk::Graph& graph, const sdk::Limits& limits,
                                std::uint64_t rows) {
  std::uint64_t widest = 0;
  for (const sdk::Node& node : graph.nodes) {
    if (limits.kv == nullptr || !is_causal_attention(node)) continue;
    widest = std::max<std::uint64_t>(widest, graph.input_width(node, 1));
  }
  return 2 * sizeof(std::uint16_t) * widest * rows;
}

/// Long rows are sorted outside the graph's memory too: values and indexes, at most twice over.
std::uint64_t sorting_bytes(const sdk::Graph& graph, std::uint64_t rows) {
  std::uint64_t blocks = 0;
  for (const sdk::Node& node : graph.nodes) {
    if (node.op == "select") blocks = std::max(blocks, std::bit_ceil(rows / node.integer("block")));
  }
  return 4 * sizeof(float) * blocks * IndexShape::kTokensAtOnce;
}

/// Only the load shows which of a lender's matrices are on the host. Each node that uses one may
/// have its rows there: in ports, as floats for the kernels, and its input encoded too.
std::uint64_t lent_rows_bytes(const sdk::Graph& graph, const sdk::Limits& limits,
                              const Weights& weights) {
  const std::vector<bool> whole = whole_nodes(graph, limits.taps);
  std::uint64_t most = 0;
  for (sdk::Value index = 0; index < graph.nodes.size(); ++index) {
    if (!weights.borrows(index)) continue;
    const sdk::Node& node = graph.nodes[index];
    const std::uint64_t in = node.inputs.empty() ? 0 : graph.input_width(node, 0);
    const std::uint64_t rows = whole[index] ? limits.step_tokens : limits.step_outputs;
    most = std::max(most, sizeof(float) * rows * (3 * in + 2 * std::uint64_t{node.width}));
  }
  return most;
}

/// A GPU's products need hundreds of tokens to fill it. Twice as many gain a little more, and take
/// twice the scratch, which only a large card can spare. Weights that visit the card cross the bus
/// once a step, so for them it pays on any.
std::uint32_t wanted_step_tokens(const Card& card, bool has_visitors) {
  constexpr std::uint64_t kLargeCardBytes = std::uint64_t{20} << 30;
  if (card.is_software()) return 256;
  return has_visitors || (!card.integrated && card.total_bytes >= kLargeCardBytes) ? 1024 : 512;
}

}  // namespace

std::vector<Shape> pretend_steps(Layout& layout, const sdk::Limits& limits,
                                 std::uint64_t most_rows) {
  const std::uint64_t rows = whole_grains(std::min(most_rows_read(layout, limits), most_rows));
  layout.weights.pretend();
  layout.state.pretend(rows);

  const auto tokens =
      static_cast<std::uint32_t>(std::clamp<std::uint64_t>(limits.step_tokens, 1, rows));
  const std::uint32_t slots = std::max(limits.state_slots, 1U);
  const std::uint32_t decoded = std::min(std::max(limits.step_outputs, 1U), tokens / 2);
  std::vector<std::uint32_t> beside_prompt = shared_out(slots > 1 ? decoded : 0, slots - 1);
  beside_prompt.push_back(tokens - (slots > 1 ? decoded : 0));
  // The longest step for which the host computes its own nodes.
  const std::uint32_t on_host =
      std::min(tokens, layout.host_nodes.rows_to_visit().value_or(UINT32_MAX) - 1);
  std::vector<Shape> shapes;
  for (const std::vector<std::uint32_t>& counts :
       {shared_out(tokens, slots), beside_prompt, shared_out(tokens, 1), shared_out(on_host, 1),
        shared_out(1, 1)}) {
    const Shape shape = step_of(counts, layout, limits);
    if (std::ranges::find(shapes, shape) == shapes.end()) shapes.push_back(shape);
  }
  if (layout.state.slots() > 0 && layout.state.journal_rows() > 0) {
    shapes.emplace_back(ReplayShape{slots});
  }
  for (const Pool pool : {kTokenPool, kWindowPool}) {
    if (!layout.state.pool(pool).parts().empty())
      shapes.emplace_back(MoveShape{pool, PagePool::kMostMoves});
  }
  return shapes;
}

sdk::Footprint measure(const Device& device, const sdk::Graph& graph, const sdk::Limits& limits,
                       const Placement& placement) {
  Layout layout(device, graph, limits, placement);
  const State& state = layout.state;
  const TokenRows& tokens = state.pool(kTokenPool);
  const ByPlace<std::uint64_t> weights = {
      layout.weights.bytes(kDevice), layout.weights.bytes(kHost) + layout.host_nodes.bytes(limits)};
  ByPlace<std::uint64_t> scratch = {state.other_bytes(kDevice), state.other_bytes(kHost)};
  const Transfers::Sizes transfers = state.transfer_sizes(limits);
  const Shortlists shortlists(device, graph.nodes.back().width, limits);
  scratch[kDevice] += transfers.staging + shortlists.bytes();
  scratch[kHost] += transfers.pinned;

  ProgramSize most;
  std::uint64_t most_tensors = 0;
  std::uint64_t kept_tensors = 0;
  for (const Shape& shape : pretend_steps(layout, limits)) {
    Lowering lowered(layout, shape);
    const ProgramSize size = measure(device, lowered.program());
    for (const Place place : {kDevice, kHost}) {
      most.scratch[place] = std::max(most.scratch[place], size.scratch[place]);
      most.ports[place] = std::max(most.ports[place], size.ports[place]);
    }
    most_tensors = std::max<std::uint64_t>(most_tensors, lowered.program().size());
    if (lowered.shape().tokens == 1) kept_tensors = Executor::kKept * lowered.program().size();
  }
  for (const Place place : {kDevice, kHost}) {
    // A smaller graph can leave larger holes in its memory.
    scratch[place] += (most.scratch[place] + most.ports[place]) * 5 / 4;
  }
  scratch[kDevice] +=
      expanded_kv_bytes(graph, limits, tokens.rows()) + sorting_bytes(graph, tokens.rows());
  scratch[kHost] += lent_rows_bytes(graph, limits, layout.weights);
  scratch[kHost] += kTableBytes * most_tensors + kKeptBytes * kept_tensors;
  return {.weight_bytes = weights[kDevice],
          .scratch_bytes = scratch[kDevice],
          .token_bytes = tokens.row_bytes(kDevice) + tokens.row_bytes(kHost),
          .token_grain = kPage,
          .state_bytes = state.state_bytes(),
          .host_bytes = weights[kHost] + scratch[kHost],
          .host_token_bytes = tokens.row_bytes(kHost),
          .host_state_bytes = state.state_bytes(kHost),
          .window = state.window(),
          .window_token_bytes = state.pool(kWindowPool).row_bytes(kDevice),
          .step_tokens =
              wanted_step_tokens(device.card(), layout.host_nodes.rows_to_visit().has_value()),
          .step_grain = kStepGrain,
          // Logits that are made on the host would cross the bus only to be shortlisted.
          .shortlist = placement.places.back() == kDevice ? shortlists.length() : 0};
}

}  // namespace reprise::ggml
