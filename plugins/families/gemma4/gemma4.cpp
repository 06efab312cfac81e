// Gemma 4: most layers have a window, and the others larger heads. Some models add experts; the E
// models give each layer an embedding, and their last layers keep no keys and values of their own.
#include <reprise/image_processor.h>

#include <map>
#include <reprise/family.hpp>
#include <tuple>
#include <utility>

#include "../shared/settings.hpp"
#include "vision.hpp"

namespace {

using namespace reprise::sdk;
using namespace reprise::families;

/// In a layer without a window only some pairs turn, though the frequencies span the whole head.
Rotary rotary_of(const Checkpoint& settings, bool slides, std::uint32_t head_size) {
  const Name section{
      "rope.", slides ? "rope_parameters.sliding_attention." : "rope_parameters.full_attention."};
  const Name kind_key = section + Name{"scaling.type", "rope_type"};
  const std::string usual = slides ? "default" : "proportional";
  const std::string kind = settings.find_text(kind_key).value_or(usual);
  if (kind != usual && kind != "none") settings.unsupported(kind_key, kind);
  const Name factor = section + Name{"scaling.factor", "factor"};
  if (settings.positive(factor, 1) != 1)
    settings.unsupported(factor, std::to_string(settings.positive(factor)));
  const double base = settings.positive(
      section + Name{slides ? "freq_base_swa" : "freq_base", "rope_theta"}, slides ? 1e4 : 1e6);
  const double share = slides ? 1
                              : settings.positive(section + "partial_rotary_factor",
                                                  settings.find_text(kind_key) ? 1 : 0.25);
  Rotary rotary{std::vector<double>(head_size / 2)};
  // GGUF marks those that stand still by vast divisors.
  const auto divisors = slides ? std::nullopt : settings.find_tensor({"rope_freqs.weight", ""});
  for (std::size_t i = 0; i < rotary.frequencies.size(); ++i) {
    const double pair = static_cast<double>(i);
    if (divisors || 2 * (pair + 1) <= share * head_size)
      rotary.frequencies[i] = std::pow(base, -2 * pair / head_size);
  }
  if (divisors) rotary::divide_by_tensor(*divisors, rotary.frequencies);
  return rotary;
}

class Attention {
 public:
  /// `sees_pictures_whole` is whether a picture's tokens see each other in the layers with a
  /// window.
  Attention(Decoder& model, bool sees_pictures_whole)
      : model_(model),
        looks_ahead_(sees_pictures_whole),
        first_sharing_(model.layers() - model.checkpoint().find_number(kSharing).value_or(0)) {}

  Value operator()(Value x) {
    const std::uint32_t window = window_of_layer(model_, 6);
    const Name query_norm{"attn_q_norm", "self_attn.q_norm"};
    const auto size = static_cast<std::uint32_t>(model_.weight(query_norm).columns());
    model_.use_head_size(size);
    model_.use_rope(rotary_of(model_.checkpoint(), window != 0, size));
    const bool shares = model_.layer() >= first_sharing_;
    Decoder::Heads heads = project(x, shares, window != 0);
    if (!shares) {
      const Value keys = model_.norm(heads.keys, {"attn_k_norm", "self_attn.k_norm"});
      kept_[window] = {model_.append(model_.rope(keys)), model_.bare_norm(heads.values, size)};
    } else if (!kept_.contains(window)) {
      model_.checkpoint().refuse(kSharing, "leaves a layer no keys to share");
    }
    std::tie(heads.keys, heads.values) = kept_[window];
    heads.queries = model_.append(model_.rope(model_.norm(heads.queries, query_norm)));
    Node node = model_.attention(heads, window);
    node.attributes["scale"] = {1};
    if (looks_ahead_ && window != 0) node.attributes["lookahead"] = {1};
    return model_.linear(model_.append(std::move(node)), {"attn_output", "self_attn.o_proj"});
  }

 private:
  static inline const Name kSharing{"attention.shared_kv_layers", "num_kv_shared_layers"};

  /// A layer that `shares` has only queries.
  Decoder::Heads project(Value x, bool shares, bool slides) {
    if (model_.has_tensor({"attn_qkv.weight", ""})) return model_.project_heads(x);
    const Value queries = model_.linear(x, {"attn_q", "self_attn.q_proj"},
                                        std::uint64_t{model_.heads()} * model_.head_size());
    if (shares) return {queries};
    const Name values{"attn_v", "self_attn.v_proj"};
    const auto stated = model_.checkpoint().find_number({"", "attention_k_eq_v"});
    const bool are_one = !slides && stated.value_or(!model_.has_tensor(values + ".weight")) != 0;
    const Value keys = model_.linear(x, {"attn_k", "self_attn.k_proj"});
    return {queries, keys, are_one ? keys : model_.linear(x, values)};
  }

  Decoder& model_;
  bool looks_ahead_;
  double first_sharing_;
  std::map<std::uint32_t, std::pair<Value, Value>>
      kept_;  ///< The latest keys and values, by window.
};

/// The router reads the residual itself.
Value routed_experts(Decoder& model, Value x) {
  const Value scaled = model.append({"scale",
                                     {model.bare_norm(x, model.width(x))},
                                     {model.tensor({"ffn_gate_inp.scale", "router.scale"})},
                                     {{"factor", {1 / std::sqrt(model.width(x))}}}});
  const Value scores = model.linear(scaled, {"ffn_gate_inp", "router.proj"});
  const Value route =
      model.append(experts::route(model, scores, true, {"expert_used_count", "top_k_experts"}));
  const Value outputs =
      experts::outputs(model, model.norm(x, {"pre_ffw_norm_2", "pre_feedforward_layernorm_2"}),
                       route, gatings::geglu, "experts.");
  const Value scales =
      model.append({"indexed_rows",
                    {route},
                    {model.tensor(model.either({"ffn_down_exps.scale", "router.per_expert_scale"},
                                               "ffn_gate_inp.per_expert_scale"))}});
  return model.append({"mix", {model.mul(scales, outputs), route}});
}

Value feed_forward_block(Decoder& model, Value x) {
  Value out = feed_forward(model, model.norm(x, {"ffn_norm", "pre_feedforward_layernorm"}), {},
                           gatings::geglu);
  if (model.checkpoint().find_number({"expert_count", "enable_moe_block"}).value_or(0) != 0) {
    out = model.norm(out, {"post_ffw_norm_1", "post_feedforward_layernorm_1"});
    out = model.add(out, model.norm(routed_experts(model, x),
                                    {"post_ffw_norm_2", "post_feedforward_layernorm_2"}));
  }
  return model.norm(out, {"post_ffw_norm", "post_feedforward_layernorm"});
}

/// All the layers' embeddings side by side, if the model has them. Their table stays on disk.
std::optional<Value> embed_by_layer(Decoder& model, Value x) {
  const Checkpoint& settings = model.checkpoint();
  const Name name{"per_layer_token_embd", "embed_tokens_per_layer"};
  const Name size_key{"embedding_length_per_layer_input", "hidden_size_per_layer_input"};
  if (settings.find_number(size_key).value_or(model.has_tensor(name + ".weight")) == 0)
    return std::nullopt;
  const Tensor table = model.weight(name);
  const Value token = model.append(
      {"token", {}, {}, {{"stand_in", {settings.find_number({"", "pad_token_id"}).value_or(0)}}}});
  const Value rows = model.append({"ngram_embed",
                                   {token},
                                   {table},
                                   {{"multipliers", {1}},
                                    {"lengths", {1}},
                                    {"moduli", {static_cast<double>(table.rows())}},
                                    {"offsets", {0}},
                                    {"end", {0}}}});
  const Value projected = model.linear(x, {"per_layer_model_proj", "per_layer_model_projection"});
  const Value normed = model.norm(model.scale(projected, 1 / std::sqrt(model.width(x))),
                                  {"per_layer_proj_norm", "per_layer_projection_norm"});
  const double size = 1.0 * model.width(rows) / model.layers();
  return model.scale(model.add(normed, model.scale(rows, std::sqrt(size))), std::sqrt(0.5));
}

Value gate_by_embedding(Decoder& model, Value x, Value embeddings) {
  const Value gate = model.linear(x, {"inp_gate", "per_layer_input_gate"});
  const double size = model.width(gate);
  const Value own = model.slice(embeddings, size * model.layers(), size * model.layer(), size);
  return model.norm(
      model.linear(gatings::geglu(model, gate, own), {"proj", "per_layer_projection"}),
      {"post_norm", "post_per_layer_input_norm"});
}

Decoder gemma_decoder(const Checkpoint& whole) {
  auto [settings, options] = TextModel(whole);
  refuse_variants(settings,
                  {"sliding_attention", "final_logit_softcapping", "num_kv_shared_layers"});
  const Name activation{"hidden_activation", "hidden_activation"};
  const std::string function = settings.find_text(activation).value_or("gelu_pytorch_tanh");
  if (function != "gelu_pytorch_tanh") settings.unsupported(activation, function);
  options.experts = options.own_activation = options.windows = true;
  return Decoder(settings, std::move(options));
}

/// GGUF does not say. Of the published models, all but the E ones do.
bool sees_pictures_whole(const Checkpoint& settings, bool is_e_model) {
  const Name name{"", "use_bidirectional_attention"};
  const auto where = settings.find_text(name);
  if (where && *where != "vision") settings.unsupported(name, *where);
  return settings.is_gguf() ? !is_e_model : where.has_value();
}

class Gemma4 : public Family {
 public:
  Gemma4() : Family({"gemma4", "gemma4_text", "gemma4_unified", "gemma4_unified_text"}) {}

  Manifest manifest() const override {
    return {"gemma4", REPRISE_VERSION, "Gemma 4: dense, with experts, and the E models"};
  }

  Graph describe(Host /*host*/, const Checkpoint& checkpoint) const override {
    Decoder model = gemma_decoder(checkpoint);
    model.graph().other_parts = {"model.vision_",
                                 "model.embed_vision.",
                                 "model.audio_tower.",
                                 "model.embed_audio.",
                                 "v.",
                                 "mm.",
                                 "a."};
    if (const auto token = checkpoint.find_token({"<|image|>", "image_token_id"}))
      model.graph().attributes[REPRISE_PICTURE_TOKEN] = {*token};
    Value x = model.embed();
    x = model.scale(x, std::sqrt(model.width(x)));
    const std::optional<Value> embeddings = embed_by_layer(model, x);
    Attention attention(model, sees_pictures_whole(model.checkpoint(), embeddings.has_value()));
    while (model.next_layer()) {
      const Value attended = attention(model.norm(x, {"attn_norm", "input_layernorm"}));
      x = model.add(x, model.norm(attended, {"post_attention_norm", "post_attention_layernorm"}));
      x = model.add(x, feed_forward_block(model, x));
      if (embeddings) x = model.add(x, gate_by_embedding(model, x, *embeddings));
      x = model.append(
          {"scale", {x}, {model.tensor({"layer_output_scale.weight", "layer_scalar"})}});
    }
    return finish_capped(model, model.logits(model.norm(x, {"output_norm", "norm"})));
  }

  Graph describe_part(Host host, const Checkpoint& checkpoint,
                      const std::string& part) const override {
    if (part == REPRISE_PART_VISION) return GemmaVision(checkpoint).describe();
    return Family::describe_part(host, checkpoint, part);
  }
};

}  // namespace

REPRISE_PLUGIN(Gemma4)
