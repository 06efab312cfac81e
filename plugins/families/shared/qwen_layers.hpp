// The layers that Qwen3-Next, Qwen3.5 and Qwen4 share: gated delta nets, and attention with a gated
// output.
#pragma once

#include <reprise/image_processor.h>

#include <utility>
#include <vector>

#include "settings.hpp"

namespace reprise::families {

/// One of two matrices that take the same input.
struct Projection {
  sdk::Name name;
  double width;
};

/// From two matrices, or from one that holds them in that order, if the checkpoint has it.
inline std::pair<sdk::Value, sdk::Value> project_pair(sdk::Builder& model, sdk::Value x,
                                                      const sdk::Name& fused,
                                                      const Projection& first,
                                                      const Projection& second) {
  if (!model.has_tensor(fused + ".weight")) {
    return {model.linear(x, first.name, first.width), model.linear(x, second.name, second.width)};
  }
  const double width = first.width + second.width;
  const sdk::Value both = model.linear(x, fused, width);
  return {model.slice(both, width, 0, first.width),
          model.slice(both, width, first.width, second.width)};
}

class DeltaNet {
 public:
  /// Two signs, so that a layer which lacks one of them is refused for that tensor.
  static bool is_in(const sdk::Builder& layer) {
    return layer.has_tensor(kDecayRates) || layer.has_tensor(kFilter);
  }

  /// `gating` is the op that gates the output.
  explicit DeltaNet(sdk::Decoder& model, const char* gating = "swiglu")
      : model_(model),
        gating_(gating),
        is_gguf_(model.checkpoint().is_gguf()),
        key_size_(model.checkpoint().count({"ssm.state_size", "linear_key_head_dim"})),
        key_heads_(model.checkpoint().count({"ssm.group_count", "linear_num_key_heads"})),
        keys_(key_size_ * key_heads_),
        value_heads_(model.checkpoint().count({"ssm.time_step_rank", "linear_num_value_heads"})),
        values_(model.checkpoint().count({"ssm.inner_size", "linear_value_head_dim"}) *
                (is_gguf_ ? 1 : value_heads_)) {}

  sdk::Value operator()(sdk::Value x) const {
    const double width = 2 * keys_ + values_;
    const auto [mixed, gate] = mixed_and_gate(x);
    const auto [b, a] = b_and_a(x);
    const sdk::Value qkv = model_.append({"convolution", {mixed}, {model_.tensor(kFilter)}});
    // Ollama's files leave the suffix out.
    const sdk::Name bias = model_.either({"ssm_dt.bias", "linear_attn.dt_bias"}, "ssm_dt");
    // Conversion to GGUF also reorders the value heads, so that neighbours use different key heads;
    // but not where a matrix is grouped by key head.
    const bool is_reordered = is_gguf_ && !model_.has_tensor(kGroupedGates + ".weight");
    const sdk::Value read =
        model_.append({"gated_delta",
                       {model_.slice(qkv, width, 0, keys_), model_.slice(qkv, width, keys_, keys_),
                        model_.slice(qkv, width, 2 * keys_, values_), a, b},
                       {model_.tensor(kDecayRates), model_.tensor(bias)},
                       {{"head_size", {key_size_}},
                        {"log_rates", {is_gguf_ ? 0.0 : 1.0}},
                        {"interleaved", {is_reordered ? 1.0 : 0.0}}}});
    const sdk::Value normed = model_.plain_norm(read, {"ssm_norm", "linear_attn.norm"});
    return model_.linear(model_.append({gating_, {gate, normed}}),
                         {"ssm_out", "linear_attn.out_proj"});
  }

 private:
  /// GGUF holds -exp(A_log) under this name.
  static inline const sdk::Name kDecayRates{"ssm_a", "linear_attn.A_log"};
  static inline const sdk::Name kFilter{"ssm_conv1d.weight", "linear_attn.conv1d.weight"};
  /// Qwen3-Next's matrices have all the rows of one key head together.
  static inline const sdk::Name kGroupedHeads{"ssm_in", "linear_attn.in_proj_qkvz"};
  static inline const sdk::Name kGroupedGates{"ssm_ba", "linear_attn.in_proj_ba"};

  std::pair<sdk::Value, sdk::Value> mixed_and_gate(sdk::Value x) const {
    if (!model_.has_tensor(kGroupedHeads + ".weight")) {
      return project_pair(model_, x, {"attn_qkv_gate", ""},
                          {{"attn_qkv", "linear_attn.in_proj_qkv"}, 2 * keys_ + values_},
                          {{"attn_gate", "linear_attn.in_proj_z"}, values_});
    }
    const sdk::Value all = model_.linear(x, kGroupedHeads, 2 * (keys_ + values_));
    const double values = values_ / key_heads_;
    const auto part = [&](double offset, double count) {
      return model_.slice(all, 2 * (key_size_ + values), offset, count);
    };
    const sdk::Value queries = part(0, key_size_);
    const sdk::Value both = model_.concat(queries, part(key_size_, key_size_));
    return {model_.concat(both, part(2 * key_size_, values)), part(2 * key_size_ + values, values)};
  }

  std::pair<sdk::Value, sdk::Value> b_and_a(sdk::Value x) const {
    if (!model_.has_tensor(kGroupedGates + ".weight")) {
      return project_pair(model_, x, {"ssm_beta_alpha", ""},
                          {{"ssm_beta", "linear_attn.in_proj_b"}, value_heads_},
                          {{"ssm_alpha", "linear_attn.in_proj_a"}, value_heads_});
    }
    const sdk::Value both = model_.linear(x, kGroupedGates, 2 * value_heads_);
    const double heads = value_heads_ / key_heads_;
    return {model_.slice(both, 2 * heads, 0, heads), model_.slice(both, 2 * heads, heads, heads)};
  }

  sdk::Decoder& model_;
  const char* gating_;
  bool is_gguf_;
  double key_size_;
  double key_heads_;
  double keys_;
  double value_heads_;
  double values_;
};

/// Each query head is followed by its gate. With a select node, the attention is sparse.
inline sdk::Value gated_attention(sdk::Decoder& model, sdk::Value x,
                                  std::optional<sdk::Value> select = std::nullopt) {
  const double size = model.head_size();
  auto heads = model.project_heads(x, 2);
  const sdk::Value gate = model.slice(heads.queries, 2 * size, size, size);
  heads.queries = model.norm(model.slice(heads.queries, 2 * size, 0, size),
                             {"attn_q_norm", "self_attn.q_norm"});
  heads.keys = model.norm(heads.keys, {"attn_k_norm", "self_attn.k_norm"});
  sdk::Node attention = model.attention(model.rotate(heads));
  if (select) {
    attention.op = "sparse_attention";
    attention.inputs.push_back(*select);
  }
  const sdk::Value gated =
      model.append({"sigmoid_gate", {gate, model.append(std::move(attention))}});
  return model.linear(gated, {"attn_output", "self_attn.o_proj"});
}

/// The feed-forward block, which is dense in a layer that has no router.
inline sdk::Value qwen_feed_forward(sdk::Decoder& model, sdk::Value x) {
  const bool normalize =
      model.checkpoint().find_number({"expert_weights_norm", "norm_topk_prob"}).value_or(1) != 0;
  const bool has_experts =
      model.checkpoint().find_number({"expert_count", "num_experts"}).value_or(0) != 0;
  return has_experts ? mixture_of_experts(model, x, normalize, true) : feed_forward(model, x);
}

/// A whole layer on one residual stream.
inline sdk::Value hybrid_layer(sdk::Decoder& model, sdk::Value x) {
  const sdk::Value normed = model.norm(x, {"attn_norm", "input_layernorm"});
  x = model.add(x,
                DeltaNet::is_in(model) ? DeltaNet(model)(normed) : gated_attention(model, normed));
  return model.add(
      x,
      qwen_feed_forward(model, model.norm(x, {"post_attention_norm", "post_attention_layernorm"})));
}

/// GGUF holds the multi-token head as one more layer.
inline sdk::Name head_layer(const sdk::Decoder& model) {
  return {"blk." + std::to_string(model.layers()) + ".", "mtp.layers.0."};
}

/// Positions have three axes, which are equal in text.
inline sdk::Decoder qwen_decoder(sdk::Host host, const sdk::Checkpoint& whole,
                                 double rotary_share = 0.25) {
  auto [settings, options] = TextModel(whole);
  options.gain_offset = settings.is_gguf() ? 0 : 1;
  options.rotary_share = rotary_share;
  options.stretch = sdk::Stretch::from(host);
  options.experts = true;
  options.axis_pairs =
      settings.numbers({"rope.dimension_sections", "rope_parameters.mrope_section"});
  if (options.axis_pairs.empty()) options.axis_pairs = {11, 11, 10};
  return sdk::Decoder(settings, std::move(options));
}

/// Gives the main graph what the host must know of the other parts.
inline void note_other_parts(sdk::Decoder& model, const sdk::Checkpoint& whole) {
  model.graph().other_parts = {head_layer(model).gguf, "mtp.", "model.visual.", "v.", "mm."};
  if (const auto token = whole.find_token({"<|image_pad|>", "image_token_id"})) {
    model.graph().attributes[REPRISE_PICTURE_TOKEN] = {*token};
  }
}

}  // namespace reprise::families
