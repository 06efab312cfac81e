#include "model.hpp"

#include <cmath>

namespace reprise::ggml {
namespace {

/// Raise it when exported tokens or states would be laid out or computed in another way.
constexpr int kStateRevision = 2;

sdk::Traits describe(const Device& device, const Placement& placement) {
  std::string where = device.card().name;
  for (std::size_t i = 0; i < placement.on_host.size(); ++i) {
    where += (i == 0 ? "; on the CPU: " : ", ") + placement.on_host[i];
  }
  return {false,
          std::string(device.kind().name) + "/ggml " + ggml_version() + "/" +
              std::to_string(kStateRevision),
          where,
          {.float_products = REPRISE_PRECISION_F16,
           .quantized_products = REPRISE_PRECISION_INT8,
           .attention = REPRISE_PRECISION_F16,
           .sums = REPRISE_PRECISION_F16,
           .rows = REPRISE_PRECISION_F32,
           .int8_block = 32}};
}

Sequence& sequence_of(const sdk::Feed& feed) { return *static_cast<Sequence*>(feed.sequence); }

}  // namespace

Model::Model(Device device, sdk::Graph graph, const sdk::Limits& limits)
    : device_(std::move(device)),
      graph_(std::move(graph)),
      limits_(limits),
      layout_(device_, graph_, limits,
              place(device_, graph_, limits, lent(limits, &Layout::weights)),
              lent(limits, &Layout::weights)),
      traits_(describe(device_, layout_.placement)),
      planner_(graph_, limits),
      executor_(layout_),
      transfers_(device_, layout_.state.transfer_sizes(limits)),
      shortlists_(device_, graph_.nodes.back().width, limits),
      memory_{
          layout_.state,
          {make_pool(kTokenPool, limits.pool_tokens), make_pool(kWindowPool, limits.window_tokens)},
          sdk::StateSlots(layout_.state.slots(), layout_.state.state_bytes()),
          std::vector<Slot>(layout_.state.slots()),
          std::bind_front(&Model::catch_up, this),
          transfers_,
          shortlists_} {
  layout_.state.allocate();
  shortlists_.allocate();
  layout_.weights.upload();
  layout_.host_nodes.load(lent(limits, &Layout::host_nodes));
  device_.share_out_host_graphs(leaves_work_to_ggml(graph_, layout_.placement));
  // A step that does not fit should stop the start, not a request.
  Layout trial(device_, graph_, limits, layout_.placement);
  for (const Shape& shape :
       pretend_steps(trial, limits, std::max<std::uint64_t>(limits.pool_tokens, 1))) {
    executor_.reserve(Lowering(trial, shape).program());
  }
  for (sdk::Value index = 0; index < graph_.nodes.size(); ++index) {
    has_input_ = has_input_ || graph_.nodes[index].op == "input";
    if (graph_.nodes[index].op != "embed") continue;
    table_rows_ = std::min(table_rows_.value_or(INT64_MAX), layout_.weights.of(index)[0]->ne[1]);
  }
}

PagePool Model::make_pool(Pool pool, std::uint64_t most_tokens) {
  return {pages_for(most_tokens),
          {std::bind_front(&Model::grow, this, pool), std::bind_front(&Model::move, this, pool)}};
}

bool Model::grow(Pool pool, std::size_t places) {
  TokenRows& rows = layout_.state.pool(pool);
  if (!rows.can_grow((places + 1) * kPage)) return false;
  executor_.forget();
  return rows.grow((places + 1) * kPage);
}

void Model::move(Pool pool, std::span<const Move> moves) {
  std::uint32_t pages = 4;
  while (pages < moves.size()) pages *= 4;
  Lowering& lowered = executor_.prepare(MoveShape{pool, pages});
  try {
    executor_.run(lowered, {.moves = moves});
  } catch (const std::exception& failure) {
    throw TornMove(failure.what());
  }
}

void Model::catch_up(std::span<const std::uint32_t> slots) {
  Given given;
  std::vector<Run>& runs = given.plan.runs.emplace_back();
  for (const std::uint32_t slot : slots) {
    const Slot& state = memory_.slots[slot];
    if (state.owed == 0) continue;
    runs.push_back({runs.size(), slot * layout_.state.journal_rows(), state.owed});
    given.feeds.push_back({.slot = slot, .state = state});
  }
  if (runs.empty()) return;
  executor_.run(executor_.prepare(ReplayShape{static_cast<std::uint32_t>(runs.size())}), given);
  for (const Fed& fed : given.feeds) memory_.slots[fed.slot] = {fed.state.other_row()};
}

void Model::check(std::span<const sdk::Feed> feeds) const {
  std::uint64_t tokens = 0;
  std::uint64_t outputs = 0;
  for (const sdk::Feed& feed : feeds) {
    check(feed);
    tokens += feed.tokens.size();
    outputs += feed.output_count;
  }
  if (tokens > limits_.step_tokens || outputs > limits_.step_outputs) {
    throw sdk::Failure("a step is larger than the model was loaded for");
  }
}

/// A kernel checks nothing, and an index that is out of range can take the device down.
void Model::check(const sdk::Feed& feed) const {
  const std::size_t count = feed.tokens.size();
  if (feed.output_count > count) throw sdk::Failure("a feed wants more outputs than it has tokens");
  if (feed.draft_count > std::min<std::size_t>(count, limits_.draft_tokens)) {
    throw sdk::Failure("a feed has more tentative tokens than the model was loaded for");
  }
  if (feed.listed_tokens != nullptr && (shortlists_.length() == 0 || !(feed.temperature > 0))) {
    throw sdk::Failure(
        "a feed wants shortlists without a temperature, or of a model that has none");
  }
  if (has_input_ && feed.inputs == nullptr) {
    throw sdk::Failure("a feed lacks the inputs that the graph takes");
  }
  for (std::size_t i = 0; table_rows_ && i < count; ++i) {
    if (feed.embeddings != nullptr && feed.embeddings[i] != nullptr) continue;
    if (feed.tokens[i] >= 0 && feed.tokens[i] < *table_rows_) continue;
    throw sdk::Failure("token " + std::to_string(feed.tokens[i]) + " is not in the vocabulary");
  }
}

Given Model::begin(std::span<const sdk::Feed> feeds) {
  Given given;
  std::vector<FeedSize> sizes;
  std::vector<std::uint32_t> slots;
  for (const sdk::Feed& feed : feeds) {
    sizes.push_back(sequence_of(feed).begin(feed));
    if (layout_.state.slots() > 0) slots.push_back(sequence_of(feed).slot());
  }
  catch_up(slots);
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    Fed& fed = given.feeds.emplace_back(Fed{&feeds[i], sizes[i]});
    if (slots.empty()) continue;
    fed.slot = slots[i];
    fed.state = memory_.slots[fed.slot];
  }
  given.plan = planner_.plan(sizes);
  StepShape& shape = given.plan.shape;
  shape.embeddings = std::ranges::any_of(feeds, &sdk::Feed::embeddings);
  shape.positions = std::ranges::any_of(feeds, &sdk::Feed::positions);
  for (std::size_t i = 0; i < limits_.taps.size(); ++i) {
    const auto wants = [&](const sdk::Feed& feed) { return feed.taps && feed.taps[i]; };
    if (std::ranges::any_of(feeds, wants)) shape.taps.push_back(limits_.taps[i]);
  }
  for (const Pool pool : {kTokenPool, kWindowPool}) {
    if (!layout_.state.pool(pool).parts().empty()) gather_pages(pool, given);
  }
  return given;
}

void Model::gather_pages(Pool pool, Given& given) {
  StepShape& shape = given.plan.shape;
  std::vector<Pages> launches(shape.attention.size());
  std::size_t launch = 0;
  for (std::size_t i = 0; i < given.feeds.size(); ++i) {
    if (i == given.plan.feed_ends[launch]) ++launch;
    Fed& fed = given.feeds[i];
    Sequence& sequence = sequence_of(*fed.feed);
    fed.first_page[pool] = sequence.first_seen_page(pool);
    fed.pages[pool] = sequence.seen_pages(pool, fed.size.count);
    launches[launch].insert(launches[launch].end(), fed.pages[pool].begin(), fed.pages[pool].end());
  }
  // A prompt pays for every row with arithmetic, so it bears no pages of others.
  const std::size_t loosest =
      planner_.is_common(shape) ? std::size_t{pages_for(limits_.context)} * limits_.state_slots : 0;
  const std::vector<Zone> zones = memory_.pools[pool].gather(launches, loosest);
  // Sequences that come and go make many sums, which should not each need a program.
  const std::uint64_t unit = zones.size() == 1 && given.feeds.size() > 1 ? 4 * kGrain : kGrain;
  for (std::size_t i = 0; i < zones.size(); ++i) {
    shape.attention[i].zones[pool] = memory_.pools[pool].widened(zones[i], unit);
  }
  given.spare_page[pool] = memory_.pools[pool].places();
}

void Model::step(std::span<const sdk::Feed> feeds) {
  std::vector<sdk::Feed> fed(feeds.begin(), feeds.end());
  std::erase_if(fed, [](const sdk::Feed& feed) { return feed.tokens.empty(); });
  shortlists_.forget();
  if (fed.empty()) return;
  check(fed);
  std::ranges::stable_sort(fed, {}, [](const sdk::Feed& feed) { return feed.tokens.size(); });
  Given given;
  try {
    given = begin(fed);
    const StepShape& shape = given.plan.shape;
    Lowering& lowered = executor_.prepare(shape, planner_.is_common(shape));
    run(lowered, given);
    read_results(lowered, fed);
  } catch (...) {
    for (const sdk::Feed& feed : fed) {
      if (sequence_of(feed).length() == 0) sequence_of(feed).drop_slot();
    }
    throw;
  }
  for (const Fed& done : given.feeds) sequence_of(*done.feed).end(*done.feed, done.size);
}

/// Attention reads other sequences' rows too, and a mask hides no infinity. So what a failed step
/// has written must not stay in the pool: Metal goes on after a failure, with any bits.
void Model::run(Lowering& step, const Given& given) {
  try {
    executor_.run(step, given);
    require_numbers(step);
  } catch (...) {
    for (const Fed& fed : given.feeds) sequence_of(*fed.feed).clear_room(fed.size.count);
    for (const Pool pool : {kTokenPool, kWindowPool}) {
      const RowRange spare{given.spare_page[pool] * kPage, kPage};
      clear_ranges(layout_.state.pool(pool).bytes_of({&spare, 1}));
    }
    throw;
  }
}

/// From any layer, an overflow reaches the last one's attention.
void Model::require_numbers(const Lowering& step) const {
  if (step.attention_sums() == nullptr) return;
  std::vector<float> sums(step.shape().tokens);
  ggml_backend_tensor_get(step.attention_sums(), sums.data(), 0, sums.size() * sizeof(float));
  if (std::ranges::all_of(sums, [](float sum) { return std::isfinite(sum); })) return;
  throw sdk::Failure("the model's values overflow on " + device_.card().name +
                     ", which computes in 16 bits; try use.backend = \"cpu\"");
}

void Model::read_results(const Lowering& step, std::span<const sdk::Feed> feeds) {
  const auto read = [](const ggml_tensor* rows, std::size_t width, std::size_t first,
                       std::size_t count, float* to) {
    ggml_backend_tensor_get(rows, to, first * width * sizeof(float), count * width * sizeof(float));
  };
  std::size_t token = 0;
  std::size_t output = 0;
  for (const sdk::Feed& feed : feeds) {
    if (feed.output_count > 0 && feed.listed_tokens == nullptr) {
      read(step.logits(), graph_.nodes.back().width, output, feed.output_count, feed.logits);
    }
    for (std::size_t i = 0; feed.taps != nullptr && i < limits_.taps.size(); ++i) {
      if (feed.taps[i] == nullptr) continue;
      const sdk::Value node = limits_.taps[i];
      read(step.tap(node), graph_.nodes[node].width, token, feed.tokens.size(), feed.taps[i]);
    }
    token += feed.tokens.size();
    output += feed.output_count;
  }
  shortlists_.serve(step.logits(), feeds);
}

}  // namespace reprise::ggml
