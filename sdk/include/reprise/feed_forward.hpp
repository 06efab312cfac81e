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

/// Joins the gate and the up projection.
using Gating = Value (*)(Builder& model, Value gate, Value up);

namespace gatings {

inline Value swiglu(Builder& model, Value gate, Value up) {
  return model.append({"swiglu", {gate, up}});
}

/// With GELU by tanh.
inline Value geglu(Builder& model, Value gate, Value up) {
  return model.mul(model.append({"gelu", {gate}, {}, {{"tanh", {1}}}}), up);
}

}  // namespace gatings

inline Value feed_forward(Builder& model, Value x, const FeedForwardNames& names = {},
                          Gating gating = gatings::swiglu) {
  const Value gate = model.linear(x, names.gate);
  const Value up = model.linear(x, names.up);
  return model.linear(gating(model, gate, up), names.down);
}

namespace experts {

/// One tensor that holds them all, or a matrix for each. `kind` is such as "gate".
inline std::vector<Tensor> matrices(const Builder& model, const std::string& kind,
                                    std::uint32_t count,
                                    const std::string& folder_scope = "mlp.experts.") {
  const Name stacked{"ffn_" + kind + "_exps.weight", folder_scope + kind + "_proj"};
  if (model.checkpoint().is_gguf() || model.has_tensor(stacked)) return {model.tensor(stacked)};
  std::vector<Tensor> found;
  found.reserve(count);
  for (std::uint32_t id = 0; id < count; ++id) {
    found.push_back(
        model.weight(Name{"", folder_scope} + std::to_string(id) + "." + kind + "_proj"));
  }
  return found;
}

/// A route node that is yet to be appended. `chosen` is the setting that has its count.
inline Node route(const Builder& model, Value scores, bool normalize,
                  const Name& chosen = {"expert_used_count", "num_experts_per_tok"}) {
  const double count = model.checkpoint().count(chosen);
  return {"route", {scores}, {}, {{"count", {count}}, {"normalize", {normalize ? 1.0 : 0.0}}}};
}

/// What each of the experts that `route` chose makes of x, in turn.
inline Value outputs(Builder& model, Value x, Value route, Gating gating = gatings::swiglu,
                     const std::string& folder_scope = "mlp.experts.") {
  const std::uint32_t count = model.graph().input_width(model.graph().nodes[route], 0);
  const auto product = [&](Value input, const char* kind) {
    return model.append(
        {"indexed_matmul", {input, route}, matrices(model, kind, count, folder_scope)});
  };
  std::vector<Value> gate_and_up;
  if (model.has_tensor({"ffn_gate_up_exps.weight", folder_scope + "gate_up_proj"})) {
    const Value both = product(x, "gate_up");
    const double half = 1.0 * model.width(both) / model.width(route);
    gate_and_up = {model.slice(both, 2 * half, 0, half), model.slice(both, 2 * half, half, half)};
  } else {
    gate_and_up = {product(x, "gate"), product(x, "up")};
  }
  return product(gating(model, gate_and_up[0], gate_and_up[1]), "down");
}

inline Value routed(Builder& model, Value x, Value scores, bool normalize) {
  const Value chosen = model.append(route(model, scores, normalize));
  return model.append({"mix", {outputs(model, x, chosen), chosen}});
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
