// GLM-4.7-Flash: latent attention, and experts that are chosen by their sigmoids.
#include <reprise/family.hpp>

#include "../shared/settings.hpp"

namespace {

using namespace reprise::sdk;
using namespace reprise::families;

/// A token keeps one latent and one rotated key for all heads. So that nothing more is ever made of
/// them, the matrices that would give each head's keys are applied to its queries, and those that
/// would give its values to what it has gathered.
Value latent_attention(Decoder& model, Value x) {
  const Checkpoint& settings = model.checkpoint();
  const Name low_rank{"attn_q_a", "self_attn.q_a_proj"};
  const bool has_low_rank = model.has_tensor(low_rank + ".weight");
  Value queries = model.linear(x, has_low_rank ? low_rank : Name{"attn_q", "self_attn.q_proj"});
  const Value both = model.linear(x, {"attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa"});
  if (has_low_rank) {
    queries = model.linear(model.norm(queries, {"attn_q_a_norm", "self_attn.q_a_layernorm"}),
                           {"attn_q_b", "self_attn.q_b_proj"});
  }
  const std::uint32_t head = model.width(queries) / model.heads();
  const std::uint32_t turning = model.head_size();
  const std::uint32_t still = head - turning;
  const double rank = settings.count({"attention.kv_lora_rank", "kv_lora_rank"});

  const auto matrices = [&](bool of_keys) {
    const Name own{of_keys ? "attn_k_b.weight" : "attn_v_b.weight", ""};
    if (model.has_tensor(own)) return model.tensor(own);
    const Tensor whole = model.weight({"attn_kv_b", "self_attn.kv_b_proj"});
    const std::uint64_t stride = whole.rows() / model.heads();
    return of_keys ? model.own(transpose(model.own(slice_rows(whole, stride, 0, still))))
                   : model.own(slice_rows(whole, stride, still, stride - still));
  };
  const bool adjacent = settings.find_number({"", "rope_interleave"}).value_or(1) != 0;
  const auto turned = [&](Value heads, double size) {
    return model.append(model.rope(model.slice(heads, size, size - turning, turning), adjacent));
  };
  const Value latent = model.norm(model.slice(both, rank + turning, 0, rank),
                                  {"attn_kv_a_norm", "self_attn.kv_a_layernorm"});
  const Value keys = model.concat(latent, turned(both, rank + turning));
  const Value folded =
      model.append({"head_matmul", {model.slice(queries, head, 0, still)}, {matrices(true)}});
  queries = model.append(
      {"concat", {folded, turned(queries, head)}, {}, {{"runs", {1.0 * model.heads()}}}});
  const Value gathered = model.append({"latent_attention",
                                       {queries, keys},
                                       {},
                                       {{"head_size", {rank + turning}},
                                        {"value_size", {rank}},
                                        {"scale", {1 / std::sqrt(head)}}}});
  return model.linear(model.append({"head_matmul", {gathered}, {matrices(false)}}),
                      {"attn_output", "self_attn.o_proj"});
}

/// A layer that has no router is dense.
Value sigmoid_experts(Decoder& model, Value x) {
  if (model.has_tensor(FeedForwardNames().gate + ".weight")) return feed_forward(model, x);
  const Checkpoint& settings = model.checkpoint();
  const Value scores = model.linear(x, {"ffn_gate_inp", "mlp.gate"});
  const Value shared = feed_forward(model, x,
                                    {{"ffn_gate_shexp", "mlp.shared_experts.gate_proj"},
                                     {"ffn_up_shexp", "mlp.shared_experts.up_proj"},
                                     {"ffn_down_shexp", "mlp.shared_experts.down_proj"}});
  const bool normalize = settings.find_number({"expert_weights_norm", "norm_topk_prob"})
                             .value_or(!settings.is_gguf()) != 0;
  Node choice = experts::route(model, scores, normalize);
  choice.weights = {model.tensor({"exp_probs_b.bias", "mlp.gate.e_score_correction_bias"})};
  choice.attributes["sigmoid"] = {1};
  const Value route = model.append(std::move(choice));
  const Value mixed = model.append({"mix", {experts::outputs(model, x, route), route}});
  return model.add(shared, model.scale(mixed, settings.positive(
                                                  {"expert_weights_scale", "routed_scaling_factor"},
                                                  settings.is_gguf() ? 1 : 1.8)));
}

class Glm : public Family {
 public:
  Glm() : Family({"deepseek2", "glm4_moe_lite", "glm4moelite"}) {}

  Manifest manifest() const override { return {"glm", REPRISE_VERSION, "GLM-4.7-Flash"}; }

  Graph describe(Host /*host*/, const Checkpoint& checkpoint) const override {
    refuse_variants(checkpoint, {"routed_scaling_factor"});
    // Early files name no function. Models that route by softmax have no bias, and are refused for
    // that.
    const Name gating{"expert_gating_func", ""};
    constexpr std::uint32_t kSigmoid = 2;
    if (checkpoint.count(gating, kSigmoid) != kSigmoid)
      checkpoint.unsupported(gating, std::to_string(checkpoint.count(gating)));
    Decoder model(checkpoint,
                  {.experts = true,
                   .head_size = checkpoint.count({"rope.dimension_count", "qk_rope_head_dim"})});
    // The multi-token head is one more layer.
    const std::string head = std::to_string(model.layers()) + ".";
    model.graph().other_parts = {"blk." + head, "model.layers." + head};
    Value x = model.embed();
    while (model.next_layer()) {
      x = model.add(x, latent_attention(model, model.norm(x, {"attn_norm", "input_layernorm"})));
      x = model.add(
          x, sigmoid_experts(model, model.norm(x, {"ffn_norm", "post_attention_layernorm"})));
    }
    return model.finish(x);
  }
};

}  // namespace

REPRISE_PLUGIN(Glm)
