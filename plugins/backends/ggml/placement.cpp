#include "placement.hpp"

#include <reprise/ops.hpp>
#include <set>

#include "footprint.hpp"
#include "lowering.hpp"
#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

/// For each node, whether it has a value for each chosen expert, or mixes those.
std::vector<bool> expert_blocks(const sdk::Graph& graph) {
  std::vector<bool> in_block;
  for (const sdk::Node& node : graph.nodes) {
    const bool goes_on = std::ranges::any_of(node.inputs, [&](sdk::Value source) {
      const sdk::Node& before = graph.nodes[source];
      return in_block[source] && before.op != "mix" && before.layer == node.layer;
    });
    in_block.push_back(node.op.starts_with("indexed_") || (goes_on && !spans_tokens(node)));
  }
  return in_block;
}

class Placer {
 public:
  Placer(const Device& device, const sdk::Graph& graph, sdk::Limits limits)
      : device_(device),
        graph_(graph),
        limits_(std::move(limits)),
        in_expert_block_(expert_blocks(graph)) {
    for (const sdk::Node& node : graph.nodes) {
      const bool needs_host = node.op == "ngram_embed" || node.op == "custom";
      result_.places.push_back(needs_host ? kHost : kDevice);
      result_.pinned.push_back(needs_host || spans_tokens(node));
      if (node.op == "custom") ++unsupported_[node.op];
      if (node.layer >= 0) layers_.insert(node.layer);
    }
  }

  Placement place(const Weights* lender) && {
    limits_.context = trial_context();
    move_unsupported();
    limits_.context = device_.options().kv_room;
    if (graph_.trained_context > 0) {
      limits_.context = std::min(limits_.context, graph_.trained_context);
    }
    make_fit();
    take_back_runs_without_matrices();
    if (lender != nullptr) follow(*lender);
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

  /// With the rest of its block of experts, if it is in one.
  void pin_to_host(sdk::Value index) {
    sdk::Value first = index;
    sdk::Value last = index;
    if (in_expert_block_[index]) {
      while (first > 0 && in_expert_block_[first - 1]) --first;
      while (last + 1 < graph_.nodes.size() && in_expert_block_[last + 1]) ++last;
    }
    for (sdk::Value each = first; each <= last; ++each) {
      send_to_host(each);
      result_.pinned[each] = true;
    }
  }

  void move_unsupported() {
    Layout trial(device_, graph_, limits_, result_);
    std::set<sdk::Value> found;
    for (const Shape& shape : pretend_steps(trial, limits_)) {
      if (!std::holds_alternative<StepShape>(shape)) continue;
      const Lowering step(trial, shape);
      for (const auto& [tensor, index] : step.owners()) {
        if (result_.places[index] == kHost || device_.runs(tensor)) continue;
        const sdk::Node& node = graph_.nodes[index];
        if (spans_tokens(node) && !device_.options().attention_on_cpu) refuse(node, tensor);
        found.insert(index);
      }
    }
    for (const sdk::Value index : found) {
      pin_to_host(index);
      ++unsupported_[graph_.nodes[index].op];
    }
    for (const auto& [op, count] : unsupported_) {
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
    const bool is_mixed =
        tensor->op == GGML_OP_FLASH_ATTN_EXT && tensor->src[1]->type != tensor->src[2]->type;
    throw sdk::Failure(
        device_.card().name + " has no kernel (" + ggml_op_desc(tensor) + ") for " + node.op +
            " with " + size_of(node) + (is_mixed ? " and two types in use.kv" : "") +
            ", which runs on the CPU only if " + device_.key("attention_on_cpu") + " is true",
        REPRISE_UNSUPPORTED);
  }

  void make_fit() {
    const sdk::Footprint all = measure(device_, graph_, limits_, result_);
    const std::uint64_t available = device_.available_bytes();
    // The host adds a few pages to each running window, and keeps some for finished sequences.
    const std::uint64_t window_tokens =
        (limits_.state_slots + 1) * (whole_grains(all.window) + std::uint64_t{3} * kGrain);
    const std::uint64_t needed =
        all.weight_bytes + all.scratch_bytes + whole_grains(limits_.context) * all.token_bytes +
        window_tokens * all.window_token_bytes + limits_.state_slots * all.state_bytes;
    if (needed <= available) return;
    excess_ = needed - available;

    if (move([&](sdk::Value node) { return is_only_a_table(graph_.nodes[node]); })) {
      result_.on_host.emplace_back("the embedding table");
    }
    const bool takes_attention = device_.options().attention_on_cpu;
    move_layers("the experts of ", [&](sdk::Value node) -> bool { return in_expert_block_[node]; });
    move_layers(takes_attention ? "all of " : "the weights of ", [&](sdk::Value node) {
      return takes_attention || !spans_tokens(graph_.nodes[node]);
    });
  }

  /// Such as the slices between a convolution and its delta net: they would only cost a trip.
  void take_back_runs_without_matrices() {
    std::vector<Place>& places = result_.places;
    for (sdk::Value first = 0, end = 0; first < places.size(); first = end + 1) {
      bool has_reason = false;
      for (end = first; end < places.size() && places[end] == kHost; ++end) {
        has_reason =
            has_reason || result_.pinned[end] || !sdk::matrices_of(graph_.nodes[end]).empty();
      }
      if (!has_reason) std::fill(places.begin() + first, places.begin() + end, kDevice);
    }
  }

  /// A node that this sends to the host never visits the card, where no room was planned for it.
  void follow(const Weights& lender) {
    for (sdk::Value index = 0; index < graph_.nodes.size(); ++index) {
      const auto matrices = sdk::matrices_of(graph_.nodes[index]);
      if (matrices.empty() || result_.pinned[index]) continue;
      Place& own = result_.places[index];
      const Place lent = lender.place_to_lend(matrices[0], own).value_or(own);
      result_.pinned[index] = own == kDevice && lent == kHost;
      own = lent;
    }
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
      if (move(
              [&](sdk::Value node) { return graph_.nodes[node].layer == layer && chosen(node); })) {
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
      if (result_.places[index] == kHost || !chosen(index)) continue;
      send_to_host(index);
      any = true;
      for (const Operand& operand : operands_of(graph_, index, limits_)) {
        if (operand.stored.empty()) continue;
        moved_bytes_ += operand.bytes();
        if (graph_.nodes[index].op != "embed")
          largest_moved_ = std::max(largest_moved_, operand.bytes());
      }
    }
    return any;
  }

  const Device& device_;
  const sdk::Graph& graph_;
  sdk::Limits limits_;
  std::vector<bool> in_expert_block_;
  std::set<std::int32_t> layers_;
  std::map<std::string, int> unsupported_;  ///< How many nodes of each op.
  Placement result_;
  std::uint64_t excess_ = 0;
  std::uint64_t moved_bytes_ = 0;
  std::uint64_t largest_moved_ = 0;
};

}  // namespace

Placement place(const Device& device, const sdk::Graph& graph, const sdk::Limits& limits,
                const Weights* lender) {
  return Placer(device, graph, limits).place(lender);
}

bool leaves_work_to_ggml(const sdk::Graph& graph, const Placement& placement) {
  for (sdk::Value index = 0; index < graph.nodes.size(); ++index) {
    if (placement.places[index] == kHost && !is_host_node(graph.nodes[index], kHost)) return true;
  }
  return false;
}

}  // namespace reprise::ggml
