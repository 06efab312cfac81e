#include "model.hpp"

#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

/// Raise it when exported tokens or states would be laid out or computed in another way.
constexpr int kStateRevision = 1;

sdk::Traits describe(const Device& device, const Placement& placement) {
  std::string where = device.card().name;
  for (std::size_t i = 0; i < placement.on_host.size(); ++i) {
    where += (i == 0 ? "; on the CPU: " : ", ") + placement.on_host[i];
  }
  return {false,
          std::string(device.kind().name) + "/ggml " + ggml_version() + "/" +
              std::to_string(kStateRevision),
          where};
}

Sequence& sequence_of(const sdk::Feed& feed) { return *static_cast<Sequence*>(feed.sequence); }

}  // namespace

Model::Model(Device device, sdk::Graph graph, const sdk::Limits& limits)
    : device_(std::move(device)),
      graph_(std::move(graph)),
      limits_(limits),
      layout_(device_, graph_, limits, place(device_, graph_, limits),
              limits.lender ? &static_cast<const Model*>(limits.lender)->layout_.weights : nullptr),
      traits_(describe(device_, layout_.placement)),
      pool_(layout_.state, std::bind_front(&Model::replay, this)) {
  layout_.state.allocate();
  layout_.weights.upload();
  // What does not fit should stop the start, not a request.
  for (const StepShape& shape : largest_steps(layout_.state, limits)) {
    other_.scheduler.reserve(Lowering(layout_, shape));
  }
  plain_.scheduler.reserve(Lowering(layout_, largest_plain_step(layout_.state, limits)));
  if (layout_.state.slots() > 0 && layout_.state.journal_rows() > 0) {
    replay_.scheduler.reserve(Lowering(layout_, Replay{0, layout_.state.journal_rows()}));
  }
  for (sdk::Value index = 0; index < graph_.nodes.size(); ++index) {
    has_input_ = has_input_ || graph_.nodes[index].op == "input";
    if (graph_.nodes[index].op != "embed") continue;
    table_rows_ = std::min(table_rows_.value_or(INT64_MAX), layout_.weights.of(index)[0]->ne[1]);
  }
}

/// A kernel checks nothing, and an index that is out of range can take the device down.
void Model::check(const sdk::Feed& feed) const {
  const std::size_t count = feed.tokens.size();
  if (feed.output_count > count) throw sdk::Failure("a feed wants more outputs than it has tokens");
  if (feed.draft_count > std::min<std::size_t>(count, limits_.draft_tokens)) {
    throw sdk::Failure("a feed has more tentative tokens than the model was loaded for");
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

void Model::line_up_windows(std::span<const sdk::Feed> feeds, StepShape& shape) {
  std::vector<WindowPages::Run> runs;
  runs.reserve(feeds.size());
  for (const sdk::Feed& feed : feeds)
    runs.push_back(sequence_of(feed).window_run(feed.tokens.size()));
  pool_.window_pages.line_up(runs);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    shape.feeds[i].window_start = runs[i][0]->place * kPage;
    shape.feeds[i].window_span = whole_grains(runs[i].size() * kPage);
    shape.feeds[i].window_first = sequence_of(feeds[i]).first_seen_page() * std::uint64_t{kPage};
    for (WindowPage* page : runs[i]) page->has_rows = true;
  }
}

StepShape Model::prepare(std::span<const sdk::Feed> feeds) {
  StepShape shape;
  std::uint64_t tokens = 0;
  std::uint64_t outputs = 0;
  for (const sdk::Feed& feed : feeds) {
    check(feed);
    shape.feeds.push_back(sequence_of(feed).prepare(feed));
    shape.embeddings = shape.embeddings || feed.embeddings != nullptr;
    shape.positions = shape.positions || feed.positions != nullptr;
    tokens += feed.tokens.size();
    outputs += feed.output_count;
  }
  if (tokens > limits_.step_tokens || outputs > limits_.step_outputs) {
    throw sdk::Failure("a step is larger than the model was loaded for");
  }
  if (layout_.state.window() > 0) line_up_windows(feeds, shape);
  for (std::size_t i = 0; i < limits_.taps.size(); ++i) {
    const auto wants = [&](const sdk::Feed& feed) { return feed.taps && feed.taps[i]; };
    if (std::ranges::any_of(feeds, wants)) shape.taps.push_back(limits_.taps[i]);
  }
  return shape;
}

template <class Shape>
void Model::Lane::rebuild(const Layout& layout, const Shape& shape) {
  graph.reset();
  auto lowered = std::make_unique<Lowering>(layout, shape);
  scheduler.adopt(*lowered);
  graph = std::move(lowered);
}

void Model::step(std::span<const sdk::Feed> feeds) {
  std::vector<sdk::Feed> fed(feeds.begin(), feeds.end());
  std::erase_if(fed, [](const sdk::Feed& feed) { return feed.tokens.empty(); });
  if (fed.empty()) return;
  const StepShape shape = prepare(fed);
  Lane& lane = is_plain(shape, limits_) ? plain_ : other_;
  if (!lane.graph || lane.graph->shape() != shape) {
    lane.rebuild(layout_, shape);
    ++graphs_built_;
  }
  back_up(shape);
  fill_inputs(*lane.graph, fed);
  try {
    lane.scheduler.run(*lane.graph);
    lane.graph->check_reads();
    read_results(*lane.graph, fed);
  } catch (...) {
    roll_back(lane, shape, fed);
    throw;
  }
  for (std::size_t i = 0; i < fed.size(); ++i) {
    const FeedShape& done = shape.feeds[i];
    sequence_of(fed[i]).end_step(done.count, fed[i].draft_count, done.count - done.settled);
  }
}

/// A feed whose tokens all wait in the journal, as a draft's do, leaves its state alone.
void Model::back_up(const StepShape& shape) {
  if (layout_.state.slots() == 0) return;
  Backup wanted;
  for (const FeedShape& feed : shape.feeds) {
    if (feed.settled > 0) wanted.slots.push_back(feed.slot);
  }
  if (wanted.slots.empty()) return;
  if (!backup_.graph || backed_up_ != wanted) {
    backup_.rebuild(layout_, wanted);
    backed_up_ = std::move(wanted);
  }
  backup_.scheduler.run(*backup_.graph);
}

void Model::roll_back(Lane& lane, const StepShape& shape, std::span<const sdk::Feed> feeds) const {
  if (layout_.state.slots() == 0) return;
  for (const sdk::Feed& feed : feeds) {
    if (sequence_of(feed).length() == 0) sequence_of(feed).drop_slot();
  }
  try {
    lane.scheduler.synchronize();
    for (const FeedShape& feed : shape.feeds) {
      if (feed.settled > 0) layout_.state.restore_slot(feed.slot);
    }
  } catch (...) {
    for (const sdk::Feed& feed : feeds) sequence_of(feed).drop_slot();
  }
}

void Model::read_results(const Lowering& step, std::span<const sdk::Feed> feeds) const {
  const auto read = [](const ggml_tensor* rows, std::size_t width, std::size_t first,
                       std::size_t count, float* to) {
    ggml_backend_tensor_get(rows, to, first * width * sizeof(float), count * width * sizeof(float));
  };
  std::size_t token = 0;
  std::size_t output = 0;
  for (const sdk::Feed& feed : feeds) {
    if (feed.output_count > 0) {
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
}

void Model::replay(Replay wanted) {
  if (!replay_.graph || replayed_ != wanted) {
    replay_.rebuild(layout_, wanted);
    replayed_ = wanted;
  }
  replay_.scheduler.run(*replay_.graph);
}

}  // namespace reprise::ggml
