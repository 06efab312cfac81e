#include "placement.hpp"

#include <reprise/ops.hpp>
#include <set>

#include "footprint.hpp"
#include "lowering.hpp"
#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

class Placer {
 public:
  Placer(const Device& device, const sdk::Graph& graph, sdk::Limits limits)
      : device_(device), graph_(graph), limits_(std::move(limits)) {
    for (const sdk::Node& node : graph.nodes) {
      const bool reads_disk = node.op == "ngram_embed";
      result_.places.push_back(reads_disk ? kHost : kDevice);
      result_.pinned.push_back(reads_disk || spans_tokens(node));
      if (node.layer >= 0) layers_.insert(node.layer);
    }
  }

  Placement place() && {
    limits_.context = trial_context();
    move_unsupported();
    limits_.context = device_.options().kv_room;
    if (graph_.trained_context > 0) {
      limits_.context = std::min(limits_.context, graph_.trained_context);
    }
    make_fit();
    return std::move(result_);
  }

 private:
  /// Short, but past every budget of blocks, since other kernels run from there on.
  std::uint32_t trial_context() const {
    std::uint64_t tokens = kGrain;
    for (const sdk::Node& node : graph_.nodes) {
      if (node.op == "select")
        tokens = std::max(tokens, (std::uint64_t{node.width} + 1) * node.integer("block"));
    }
    return whole_grains(tokens);
  }

  /// With the nodes that share its keys and values, which would else cross the bus at every step.
  void send_to_host(sdk::Value index) {
    result_.places[index] = kHost;
    if (graph_.nodes[index].op != "attention") return;
    const sdk::Value owner = sdk::kv_owner(graph_, index);
    for (sdk::Value other = owner; other < graph_.nodes.size(); ++other) {
      if (graph_.nodes[other].op == "attention" && sdk::kv_owner(graph_, other) == owner) {
        result_.places[other] = kHost;
      }
    }
  }

  void move_unsupported() {
    Layout trial(device_, graph_, limits_, result_);
    std::map<std::string, int> counts;
    for (const Shape& shape : pretend_steps(trial, limits_)) {
      if (!std::holds_alternative<StepShape>(shape)) continue;
      const Lowering step(trial, shape);
      for (const auto& [tensor, index] : step.owners()) {
        if (result_.places[index] == kHost || device_.runs(tensor)) continue;
        const sdk::Node& node = graph_.nodes[index];
        if (spans_tokens(node) && !device_.options().attention_on_cpu) refuse(node, tensor);
        send_to_host(index);
        result_.pinned[index] = true;
        ++counts[node.op];
      }
    }
    for (const auto& [op, count] : counts) {
      result_.on_host.push_back(std::to_string(count) + " " + op + (count > 1 ? " ops" : " op") +
                                " without a kernel on the card");
    }
  }

  static std::string size_of(const sdk::Node& node) {
    if (node.op == "convolution") {
      return std::to_string(node.width) + " channels and " +
             std::to_string(node.weights[0].columns()) + " taps";
    }
    if (node.attributes.contains("count"))
      return "a count of " + std::to_string(node.integer("count"));
    return "heads of " + std::to_string(node.integer("head_size"));
  }

  [[noreturn]] void refuse(const sdk::Node& node, const ggml_tensor* tensor) const {
    throw sdk::Failure(device_.card().name + " has no kernel (" + ggml_op_desc(tensor) + ") for " +
                           node.op + " with " + size_of(node) + ", which runs on the CPU only if " +
                           device_.key("attention_on_cpu") + " is true",
                       REPRISE_UNSUPPORTED);
  }

  void make_fit() {
    const sdk::Footprint all = measure(device_, graph_, limits_, result_);
    const std::uint64_t available = device_.available_bytes();
    // The host keeps this much back for the driver.
    const std::uint64_t margin = std::clamp<std::uint64_t>(available / 32, 64 << 20, 1 << 30);
    // The host adds a few pages to each running window, and keeps some for finished sequences.
    const std::uint64_t window_tokens =
        (limits_.state_slots + 1) * (whole_grains(all.window) + std::uint64_t{3} * kGrain);
    const std::uint64_t needed = all.weight_bytes + all.scratch_bytes + margin +
                                 whole_grains(limits_.context) * all.token_bytes +
                                 window_tokens * all.window_token_bytes +
                                 limits_.state_slots * all.state_bytes;
    if (needed <= available) return;
    excess_ = needed - available;

    if (move([&](const sdk::Node& node) { return is_only_a_table(node); })) {
      result_.on_host.emplace_back("the embedding table");
    }
    const bool takes_attention = device_.options().attention_on_cpu;
    move_layers("the experts of ",
                [](const sdk::Node& node) { return node.op == "indexed_matmul"; });
    move_layers(takes_attention ? "all of " : "the weights of ", [&](const sdk::Node& node) {
      return takes_attention || (!spans_tokens(node) && node.op != "rope");
    });
  }

  bool is_only_a_table(const sdk::Node& node) const {
    return node.op == "embed" && std::ranges::none_of(graph_.nodes, [&](const sdk::Node& other) {
             return other.op == "matmul" && other.weights[0].get() == node.weights[0].get();
           });
  }

  /// For a long prompt the weights are brought back one at a time, and the footprint adds a part.
  bool fits() const { return moved_bytes_ >= excess_ + 2 * largest_moved_; }

  template <class Choice>
  void move_layers(const std::string& what, Choice chosen) {
    std::vector<std::int32_t> moved;
    for (const std::int32_t layer : layers_) {
      if (fits()) break;
      if (move([&](const sdk::Node& node) { return node.layer == layer && chosen(node); })) {
        moved.push_back(layer);
      }
    }
    if (moved.empty()) return;
    const std::string last = std::to_string(moved.back());
    result_.on_host.push_back(
        what + (moved.size() == 1 ? "layer " + last
                                  : "layers " + std::to_string(moved.front()) + " to " + last));
  }

  /// Whether any node was moved.
  template <class Choice>
  bool move(Choice chosen) {
    bool any = false;
    for (sdk::Value index = 0; index < graph_.nodes.size(); ++index) {
      const sdk::Node& node = graph_.nodes[index];
      if (result_.places[index] == kHost || !chosen(node)) continue;
      send_to_host(index);
      any = true;
      for (const Operand& operand : operands_of(graph_, node, limits_)) {
        moved_bytes_ += operand.bytes();
        if (node.op != "embed") largest_moved_ = std::max(largest_moved_, operand.bytes());
      }
    }
    return any;
  }

  const Device& device_;
  const sdk::Graph& graph_;
  sdk::Limits limits_;
  std::set<std::int32_t> layers_;
  Placement result_;
  std::uint64_t excess_ = 0;
  std::uint64_t moved_bytes_ = 0;
  std::uint64_t largest_moved_ = 0;
};

}  // namespace

Placement place(const Device& device, const sdk::Graph& graph, const sdk::Limits& limits) {
  return Placer(device, graph, limits).place();
}

}  // namespace reprise::ggml
