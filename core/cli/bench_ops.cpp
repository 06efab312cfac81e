#include "core/cli/bench_ops.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <random>
#include <reprise/made_tensor.hpp>
#include <reprise/ops.hpp>
#include <tuple>

#include "core/cli/check/trial.hpp"
#include "core/cli/compare/piece.hpp"

namespace reprise {
namespace {

using Clock = std::chrono::steady_clock;

/// The rows of the tables that stand for a node's inputs. They are enough to reach most experts.
constexpr std::uint32_t kMostIds = 256;

/// Whether its time grows with depth.
bool keeps_tokens(const sdk::Node& node) {
  return node.op.ends_with("attention") || node.op == "select";
}

bool has_state(const sdk::Node& node) {
  return keeps_tokens(node) || node.op == "recent" || node.op == "convolution" ||
         node.op == "gated_delta";
}

/// Nodes that can be timed in one graph.
struct Group {
  std::vector<sdk::Value> nodes;
  bool last_row_only = false;  ///< After the last state, only a row with logits is computed.
};

std::vector<Group> group_nodes(const sdk::Graph& graph) {
  sdk::Value tail = graph.nodes.size();
  while (tail > 0 && !has_state(graph.nodes[tail - 1])) --tail;
  std::map<std::tuple<std::string, std::vector<std::uint32_t>, bool>, Group> groups;
  for (sdk::Value index = 0; index < graph.nodes.size(); ++index) {
    const sdk::Node& node = graph.nodes[index];
    std::vector<std::uint32_t> widths = {node.width};
    for (const sdk::Value input : node.inputs) widths.push_back(graph.nodes[input].width);
    Group& group = groups[{node.op, widths, index >= tail}];
    group.nodes.push_back(index);
    group.last_row_only = index >= tail;
  }
  std::vector<Group> all;
  all.reserve(groups.size());
  for (auto& entry : groups) all.push_back(std::move(entry.second));
  return all;
}

/// Builds the graph that times some nodes. Sums tie them together, so that a backend can neither
/// drop one as unused nor take two for the same.
class Rig {
 public:
  Rig(const sdk::Graph& whole, std::uint32_t ids) : whole_(whole), ids_(ids) {}

  /// The nodes' inputs are numbered as in the whole graph.
  /// With `last_only`, a table stands for all of the nodes but the last, and the sums remain.
  sdk::Graph build(const std::vector<sdk::Node>& nodes, bool last_only) && {
    const std::uint32_t width = nodes[0].width;
    std::map<std::size_t, sdk::Value> inputs;
    sdk::Value sum = table(width);
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      sdk::Node node = nodes[i];
      for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
        const sdk::Value first = nodes[0].inputs[slot];
        if (compare::chooses(whole_.nodes[first]) || node.op == "ngram_embed") {
          node.inputs[slot] = copy(first);
          continue;
        }
        const sdk::Value rows = table(whole_.nodes[first].width);
        sdk::Value& latest = inputs.try_emplace(slot, rows).first->second;
        node.inputs[slot] = latest = add(latest, rows, node.layer);
      }
      const std::int32_t layer = node.layer;
      const bool stays = !last_only || i + 1 == nodes.size();
      sum = add(sum, stays ? append(std::move(node)) : table(width), layer);
    }
    return std::move(part_);
  }

 private:
  sdk::Value append(sdk::Node node) {
    node.name.clear();
    part_.nodes.push_back(std::move(node));
    return static_cast<sdk::Value>(part_.nodes.size() - 1);
  }

  sdk::Value add(sdk::Value a, sdk::Value b, std::int32_t layer) {
    return append({.op = "add", .inputs = {a, b}, .width = part_.nodes[a].width, .layer = layer});
  }

  sdk::Value table(std::uint32_t width) {
    if (const auto found = tables_.find(width); found != tables_.end()) return found->second;
    std::minstd_rand random(width);
    std::uniform_real_distribution<float> small(-0.05F, 0.05F);
    std::vector<float> values(std::size_t{ids_} * width);
    std::ranges::generate(values, [&] { return small(random); });
    const auto rows = std::make_shared<const std::vector<float>>(std::move(values));
    return tables_[width] = compare::append_table(part_, whole_, rows, width);
  }

  /// For choices and ids, which random rows cannot stand for.
  sdk::Value copy(sdk::Value index) {
    if (const auto found = copies_.find(index); found != copies_.end()) return found->second;
    sdk::Node node = whole_.nodes[index];
    for (sdk::Value& input : node.inputs)
      input = compare::chooses(node) ? table(whole_.nodes[input].width) : copy(input);
    return copies_[index] = append(std::move(node));
  }

  const sdk::Graph& whole_;
  std::uint32_t ids_;
  sdk::Graph part_ = compare::empty_like(whole_);
  std::map<std::uint32_t, sdk::Value> tables_;  ///< By width.
  std::map<sdk::Value, sdk::Value> copies_;
};

/// Steps a graph, and keeps the fastest time: noise only ever adds, and differences need that.
class Stopwatch {
 public:
  Stopwatch(const PluginHandle<reprise_backend>& backend, const sdk::Graph& graph,
            const reprise_limits& limits, std::uint32_t ids)
      : trial_(backend, graph, limits),
        sequence_(trial_.create()),
        state_(trial_.footprint().state_bytes),
        rows_(std::size_t{limits.step_outputs} * graph.nodes.back().width),
        most_tokens_(limits.step_tokens),
        ids_(ids) {}

  double time(std::uint32_t depth, std::uint32_t tokens, std::uint32_t outputs,
              std::uint32_t repeats) {
    // The first step after a load is slow, and a device has to record its kernels.
    constexpr std::uint32_t kWarmUps = 2;
    constexpr std::uint32_t kMostRuns = 200;
    constexpr double kLeastSeconds = 0.01;
    // A recurrent state needs a token before it is like any later one.
    depth = std::max<std::uint32_t>(depth, state_.empty() ? 0 : 1);
    for (std::uint32_t count = 0; length_ < depth; length_ += count)
      step(count = std::min(depth - length_, most_tokens_), 0);
    const reprise_backend& table = trial_.table();
    if (!state_.empty()) sdk::checked(table.export_state, sequence_.get(), state_.data());
    double fastest = INFINITY;
    double spent = 0;
    for (std::uint32_t run = 0;
         run < runs_of(tokens, repeats) || (run < kMostRuns && spent < kLeastSeconds * repeats);
         ++run) {
      const double seconds = step(tokens, outputs);
      fastest = std::min(fastest, seconds);
      spent += run < kWarmUps ? 0 : seconds;
      sdk::checked(table.truncate, sequence_.get(), length_);
      if (!state_.empty()) sdk::checked(table.import_state, sequence_.get(), state_.data());
    }
    return fastest;
  }

 private:
  double step(std::uint32_t count, std::uint32_t outputs) {
    std::vector<Token> tokens(count);
    for (Token& token : tokens) token = static_cast<Token>(random_() % ids_);
    reprise_feed feed = check::feed_of(sequence_, tokens);
    feed.output_count = outputs;
    feed.logits = rows_.data();
    const reprise_feed* const list = &feed;
    sdk::checked(trial_.table().reserve, sequence_.get(), count);
    const auto start = Clock::now();
    sdk::checked(trial_.table().step, trial_.model(), &list, std::size_t{1});
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  check::Trial trial_;
  check::Trial::Sequence sequence_;
  std::vector<std::byte> state_;
  std::vector<float> rows_;
  std::uint32_t most_tokens_;
  std::uint32_t ids_;
  std::uint32_t length_ = 0;
  std::minstd_rand random_;
};

std::uint64_t matrix_bytes(std::span<const sdk::Node> nodes) {
  std::uint64_t bytes = 0;
  for (const sdk::Node& node : nodes) {
    if (!node.op.ends_with("matmul")) continue;
    for (const sdk::Tensor& it : sdk::matrices_of(node)) bytes += it.rows() * it.row_bytes();
  }
  return bytes;
}

/// Returns the group's nodes, repeated until there are enough to stand out from the noise. Products
/// get copies of their weights until those are as large as the model's, or as any cache: else they
/// would be read from a cache that the whole model does not fit in.
sdk::Graph repeated(const sdk::Graph& graph, const Group& group) {
  constexpr std::uint64_t kLargestCache = 256 << 20;
  constexpr std::size_t kMostRounds = 16;
  sdk::Graph all;
  for (const sdk::Value index : group.nodes) all.nodes.push_back(graph.nodes[index]);
  const std::uint64_t own = matrix_bytes(all.nodes);
  const std::size_t copies =
      own == 0 ? 1
               : std::clamp<std::size_t>(std::min(matrix_bytes(graph.nodes), kLargestCache) / own,
                                         1, kMostRounds);
  const std::size_t least = own > 0 || has_state(all.nodes[0]) ? 2 : 16;
  for (std::size_t round = 1; round < copies || all.nodes.size() < least; ++round) {
    for (const sdk::Value index : group.nodes) {
      sdk::Node& node = all.nodes.emplace_back(graph.nodes[index]);
      if (round >= copies) continue;
      for (sdk::Tensor& matrix : std::span(node.weights).first(sdk::matrices_of(node).size())) {
        const auto copy = std::make_shared<const sdk::MadeTensor>(
            matrix.name() + ", copy " + std::to_string(round), matrix.type().type,
            std::vector(matrix.shape().begin(), matrix.shape().end()),
            std::bind_front(&sdk::Tensor::read, matrix));
        all.owned.push_back(copy);
        matrix = copy->tensor();
      }
    }
  }
  return all;
}

/// Returns the seconds that one node of the group takes in each step.
std::vector<double> time_group(const PluginHandle<reprise_backend>& backend,
                               const sdk::Graph& graph, const Group& group, reprise_limits limits,
                               std::uint32_t repeats, const std::vector<TimedStep>& steps) {
  const bool is_deep = keeps_tokens(graph.nodes[group.nodes[0]]);
  const std::uint32_t ids = std::min(kMostIds, graph.nodes.back().width);
  const sdk::Graph copies = repeated(graph, group);
  const std::vector<sdk::Node>& nodes = copies.nodes;
  if (group.last_row_only) limits.step_tokens = 1;
  limits.step_outputs = limits.step_tokens;
  std::vector<double> seconds(steps.size());
  for (const bool last_only : {false, true}) {
    Stopwatch watch(backend, Rig(graph, ids).build(nodes, last_only), limits, ids);
    std::map<std::pair<std::uint32_t, std::uint32_t>, double> known;
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const std::uint32_t depth = is_deep ? steps[i].depth : 0;
      const std::uint32_t tokens = group.last_row_only ? 1 : steps[i].tokens;
      const auto [found, is_new] = known.try_emplace({depth, tokens});
      // A backend may leave out the rows that nobody wants.
      if (is_new) found->second = watch.time(depth, tokens, tokens, repeats);
      seconds[i] += (last_only ? -1 : 1) * found->second / static_cast<double>(nodes.size() - 1);
    }
  }
  return seconds;
}

}  // namespace

void time_ops(const PluginHandle<reprise_backend>& backend, const ModelLoader& loader,
              std::uint32_t repeats, std::vector<TimedStep>& steps) {
  const sdk::Graph& graph = loader.graph().graph();
  reprise_limits limits = loader.limits();
  limits.context += 1;
  limits.step_tokens = std::min(limits.step_tokens, limits.context);
  limits.state_slots = 1;
  limits.pool_tokens =
      Capacity{.token_grain = loader.needs().token_grain}.in_grains(limits.context);
  for (const Group& group : group_nodes(graph)) {
    const std::vector<double> each = time_group(backend, graph, group, limits, repeats, steps);
    const std::string& op = graph.nodes[group.nodes[0]].op;
    for (std::size_t i = 0; i < steps.size(); ++i) {
      std::vector<OpTime>& ops = steps[i].ops;
      if (ops.empty() || ops.back().op != op) ops.push_back({op});
      ops.back().nodes += group.nodes.size();
      ops.back().seconds += each[i] * static_cast<double>(group.nodes.size());
    }
  }
  for (TimedStep& step : steps)
    std::ranges::stable_sort(step.ops, std::greater(), &OpTime::seconds);
}

}  // namespace reprise
