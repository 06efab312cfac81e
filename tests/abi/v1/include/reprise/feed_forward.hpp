// A layer's feed-forward block: dense, or a mixture of experts.
#pragma once

#include <string>
#include <vector>

#include "builder.hpp"

namespace reprise::sdk {

struct FeedForwardNames {
  Name gate{"ffn_gate", "mlp.gate_proj"};
  Name up{"ffn_up", "mlp.up_proj"};
  Name down{"ffn_down", "mlp.down_proj"};
};

inline Value feed_forward(Builder& model, Value x, const FeedForwardNames& names = {}) {
  const Value gate = model.linear(x, names.gate);
  const Value up = model.linear(x, names.up);
  return model.linear(model.append({"swiglu", {gate, up}}), names.down);
}

namespace experts {

/// One tensor that holds them all, or a matrix for each. `kind` is such as "gate".
inline std::vector<Tensor> matrices(const Builder& model, const std::string& kind,
                                    std::uint32_t count) {
  const Name stacked{"ffn_" + kind + "_exps.weight", "mlp.experts." + kind + "_proj"};
  if (model.checkpoint().is_gguf() || model.has_tensor(stacked)) return {model.tensor(stacked)};
  std::vector<Tensor> found;
  found.reserve(count);
  for (std::uint32_t id = 0; id < count; ++id) {
    found.push_back(model.weight({"", "mlp.experts." + std::to_string(id) + "." + kind + "_proj"}));
  }
  return found;
}

inline Value routed(Builder& model, Value x, Value scores, bool normalize) {
  const double chosen = model.checkpoint().count({"expert_used_count", "num_experts_per_tok"});
  const Value route = model.append(
      {"route", {scores}, {}, {{"count", {chosen}}, {"normalize", {normalize ? 1.0 : 0.0}}}});
  const auto product = [&](Value input, const char* kind) {
    return model.append(
        {"indexed_matmul", {input, route}, matrices(model, kind, model.width(scores))});
  };
  std::vector<Value> gate_and_up;
  if (model.has_tensor({"ffn_gate_up_exps.weight", "mlp.experts.gate_up_proj"})) {
    const Value both = product(x, "gate_up");
    const double half = model.width(both) / chosen / 2;
    gate_and_up = {model.slice(both, 2 * half, 0, half), model.slice(both, 2 * half, half, half)};
  } else {
    gate_and_up = {product(x, "gate"), product(x, "up")};
  }
  return model.append({"mix", {product(model.append({"swiglu", gate_and_up}), "down"), route}});
}

}  // namespace experts

/// As Qwen's models have it. A layer that has no experts is dense. `normalize` is as in graph.h.
inline Value mixture_of_experts(Builder& model, Value x, bool normalize, bool shared_expert) {
  const Name router{"ffn_gate_inp", "mlp.gate"};
  if (model.has_tensor(FeedForwardNames().gate + ".weight")) return feed_forward(model, x);
  const Value scores = model.linear(x, router);
  if (!shared_expert) return experts::routed(model, x, scores, normalize);
  const Value gate = model.linear(x, {"ffn_gate_inp_shexp", "mlp.shared_expert_gate"});
  const Value shared = feed_forward(model, x,
                                    {{"ffn_gate_shexp", "mlp.shared_expert.gate_proj"},
                                     {"ffn_up_shexp", "mlp.shared_expert.up_proj"},
                                     {"ffn_down_shexp", "mlp.shared_expert.down_proj"}});
  const Value gated = model.append({"sigmoid_gate", {gate, shared}});
  return model.add(experts::routed(model, x, scores, normalize), gated);
}

}  // namespace reprise::sdk
