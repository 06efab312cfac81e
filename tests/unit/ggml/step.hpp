// One step, lowered to a ggml graph.
#pragma once

#include <cmath>
#include <cstring>

#include "device.hpp"

namespace reprise::ggml {

class Step {
 public:
  Step(const sdk::Graph& graph, const DeviceWeights& weights, std::span<const sdk::Feed> feeds)
      : feeds_(feeds) {
    const std::size_t size = graph.nodes.size() * (4 + 4 * feeds.size()) + 64;
    context_.reset(
        ggml_init({2 * size * ggml_tensor_overhead() + ggml_graph_overhead_custom(size, false),
                   nullptr, true}));
    graph_ = ggml_new_graph_custom(c(), size, false);
    declare_inputs();
    for (sdk::Value index = 0; index < graph.nodes.size(); ++index) {
      const bool last = index + 1 == graph.nodes.size();
      if (last && wanted_ == nullptr) break;
      values_.push_back(lower(index, graph.nodes[index], weights.of(index), last));
      ggml_build_forward_expand(graph_, values_.back());
    }
  }

  void run(ggml_backend_t device, ggml_gallocr_t allocator) {
    if (!ggml_gallocr_alloc_graph(allocator, graph_)) throw sdk::Failure("no memory for a step");
    for (const auto& [tensor, bytes] : inputs_) {
      ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
    }
    if (ggml_backend_graph_compute(device, graph_) != GGML_STATUS_SUCCESS) {
      throw sdk::Failure("the device failed a step");
    }
    std::size_t offset = 0;
    for (const sdk::Feed& feed : feeds_) {
      const std::size_t bytes = feed.output_count * values_.back()->nb[1];
      if (bytes > 0) ggml_backend_tensor_get(values_.back(), feed.logits, offset, bytes);
      offset += bytes;
      static_cast<Extent*>(feed.sequence)->advance(feed.tokens.size(), feed.draft_count);
    }
  }

 private:
  ggml_context* c() const { return context_.get(); }

  template <class Value>
  ggml_tensor* input(ggml_type type, const std::vector<Value>& values, std::size_t rows = 1) {
    ggml_tensor* tensor = ggml_new_tensor_2d(c(), type, values.size() / rows, rows);
    ggml_set_input(tensor);
    const auto bytes = std::as_bytes(std::span(values));
    inputs_[tensor].assign(bytes.begin(), bytes.end());
    return tensor;
  }

  void declare_inputs() {
    std::vector<std::int32_t> tokens;
    std::vector<std::int32_t> positions;
    std::vector<std::int32_t> wanted;
    for (const sdk::Feed& feed : feeds_) {
      const std::size_t past = static_cast<Extent*>(feed.sequence)->length();
      const std::size_t count = feed.tokens.size();
      std::vector<std::uint16_t> mask(count * (past + count), sdk::to_f16(-INFINITY));
      for (std::size_t i = 0; i < count; ++i) {
        if (count - i <= feed.output_count) wanted.push_back(tokens.size());
        tokens.push_back(feed.tokens[i]);
        positions.push_back(past + i);
        std::fill_n(&mask[i * (past + count)], past + i + 1, 0);
      }
      masks_.push_back(input(GGML_TYPE_F16, mask, count));
    }
    tokens_ = input(GGML_TYPE_I32, tokens);
    positions_ = input(GGML_TYPE_I32, positions);
    if (!wanted.empty()) wanted_ = input(GGML_TYPE_I32, wanted);
  }

  ggml_tensor* lower(sdk::Value index, const sdk::Node& node,
                     const std::vector<ggml_tensor*>& weights, bool last) {
    if (node.op == "embed") return ggml_get_rows(c(), weights[0], tokens_);
    if (node.op == "attention") return attention(index, node);
    ggml_tensor* x = values_[node.inputs[0]];
    if (last) x = ggml_get_rows(c(), x, wanted_);
    const auto in_runs = [&](std::int64_t run) {
      return ggml_reshape_3d(c(), x, run, x->ne[0] / run, x->ne[1]);
    };
    const auto flat = [&](ggml_tensor* runs) {
      return ggml_reshape_2d(c(), runs, node.width, x->ne[1]);
    };
    if (node.op == "add") return ggml_add(c(), x, values_[node.inputs[1]]);
    if (node.op == "swiglu") return ggml_swiglu_split(c(), x, values_[node.inputs[1]]);
    if (node.op == "matmul") {
      ggml_tensor* product = ggml_mul_mat(c(), weights[0], x);
      return weights.size() > 1 ? ggml_add(c(), product, weights[1]) : product;
    }
    if (node.op == "rms_norm") {
      ggml_tensor* normed = ggml_rms_norm(c(), in_runs(weights[0]->ne[0]), node.number("epsilon"));
      return flat(ggml_mul(c(), normed, weights[0]));
    }
    // With a base of 1, the divisors alone give the frequencies.
    const int mode = node.integer("adjacent") != 0 ? GGML_ROPE_TYPE_NORMAL : GGML_ROPE_TYPE_NEOX;
    return flat(ggml_rope_ext(c(), in_runs(node.integer("head_size")), positions_, weights[0],
                              2 * weights[0]->ne[0], mode, 0, 1, 1, 0, 1, 0, 0));
  }

  /// Products take the whole batch; attention takes one sequence at a time.
  ggml_tensor* attention(sdk::Value index, const sdk::Node& node) {
    const std::int64_t size = node.integer("head_size");
    const auto rows = [&](ggml_tensor* all, std::size_t first, std::size_t count) {
      return ggml_view_2d(c(), all, all->ne[0], count, all->nb[1], first * all->nb[1]);
    };
    const auto by_head = [&](ggml_tensor* x) {
      return ggml_permute(c(), ggml_reshape_3d(c(), x, size, x->ne[0] / size, x->ne[1]), 0, 2, 1,
                          3);
    };
    ggml_tensor* result = nullptr;
    std::size_t first = 0;
    for (std::size_t f = 0; f < feeds_.size(); ++f) {
      const auto& extent = *static_cast<const Extent*>(feeds_[f].sequence);
      const std::size_t count = feeds_[f].tokens.size();
      ggml_tensor* stored[2];
      for (const int which : {0, 1}) {
        ggml_tensor* all = extent.rows(index, which);
        ggml_build_forward_expand(graph_,
                                  ggml_cpy(c(), rows(values_[node.inputs[1 + which]], first, count),
                                           rows(all, extent.length(), count)));
        stored[which] = by_head(rows(all, 0, extent.length() + count));
      }
      ggml_tensor* out =
          ggml_flash_attn_ext(c(), by_head(rows(values_[node.inputs[0]], first, count)), stored[0],
                              stored[1], masks_[f], node.number("scale"), 0, 0);
      out = ggml_reshape_2d(c(), out, node.width, count);
      result = result == nullptr ? out : ggml_concat(c(), result, out, 1);
      first += count;
    }
    return result;
  }

  std::span<const sdk::Feed> feeds_;
  ggml_context_ptr context_;
  ggml_cgraph* graph_;
  std::map<ggml_tensor*, std::vector<std::byte>> inputs_;
  ggml_tensor* tokens_ = nullptr;
  ggml_tensor* positions_ = nullptr;
  ggml_tensor* wanted_ = nullptr;
  std::vector<ggml_tensor*> masks_;
  std::vector<ggml_tensor*> values_;
};

}  // namespace reprise::ggml
