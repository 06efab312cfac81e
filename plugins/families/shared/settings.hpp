// What the shipped families make of a checkpoint's settings.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <reprise/decoder.hpp>
#include <sstream>
#include <string>
#include <string_view>

namespace reprise::families {

inline const sdk::Name kLayerTypes{"", "layer_types"};
inline const sdk::Name kLogitCap{"final_logit_softcapping", "final_logit_softcapping"};

/// Refuses the settings by which models that share a family's tensor names change its graph, but
/// for those that the family has `implemented`, which are given by their names in a folder. Kinds
/// of layer, such as "linear_attention", go there too.
inline void refuse_variants(const sdk::Checkpoint& settings,
                            std::initializer_list<std::string_view> implemented = {}) {
  struct Variant {
    sdk::Name name;
    double plain;  ///< The value that changes nothing.
  };
  static const Variant kVariants[] = {
      {kLogitCap, 0},
      {{"attn_logit_softcapping", "attn_logit_softcapping"}, 0},
      {{"router_logit_softcapping", "router_logit_softcapping"}, 0},
      {{"logit_scale", "output_multiplier"}, 1},
      {{"", "logit_scale"}, 1},
      {{"", "logits_scaling"}, 1},
      {{"residual_scale", "residual_multiplier"}, 1},
      {{"embedding_scale", "embedding_multiplier"}, 1},
      {{"attention.scale", "attention_multiplier"}, 0},
      {{"", "query_pre_attn_scalar"}, 0},
      {{"attention.clamp_kqv", "clip_qkv"}, 0},
      {{"", "attention_chunk_size"}, 0},
      {{"attention.temperature_scale", "rope_parameters.llama_4_scaling_beta"}, 0},
      {{"attention.causal", "is_causal"}, 1},
      {{"attention.max_alibi_bias", "alibi"}, 0},
      {{"use_parallel_residual", "use_parallel_residual"}, 0},
      {{"attention.shared_kv_layers", "num_kv_shared_layers"}, 0},
      {{"", "attn_output_gate"}, 1},
      {{"expert_group_count", "n_group"}, 1},
      {{"expert_weights_scale", "routed_scaling_factor"}, 1}};
  const auto lacks = [&](std::string_view name) {
    return std::ranges::count(implemented, name) == 0;
  };
  for (const auto& [name, plain] : kVariants) {
    const double value = settings.find_number(name).value_or(plain);
    if (value == plain || !lacks(name.hugging_face)) continue;
    std::ostringstream text;
    text << value;
    settings.unsupported(name, text.str());
  }
  for (std::size_t layer = 0; const auto kind = settings.find_text(kLayerTypes, layer); ++layer) {
    if (*kind != "full_attention" && lacks(*kind)) settings.unsupported(kLayerTypes, *kind);
  }
}

/// A folder's text model, which may stand beside a vision encoder.
struct TextModel {
  explicit TextModel(const sdk::Checkpoint& whole)
      : settings(whole.find_number({"", "text_config.num_hidden_layers"})
                     ? whole.within("text_config.")
                     : whole) {
    if (whole.find_tensor({"", "model.language_model.embed_tokens.weight"})) {
      options.folder_scope = "model.language_model.";
    } else if (whole.find_tensor({"", "language_model.model.embed_tokens.weight"})) {
      options.folder_scope = "language_model.model.";
      options.folder_head = "language_model.lm_head.weight";
    }
  }

  sdk::Checkpoint settings;
  sdk::DecoderOptions options;  ///< They have the tensors' names.
};

/// The present layer's sliding window, or 0. Unless the checkpoint says which layers have it, the
/// last of each `period` has none.
inline std::uint32_t window_of_layer(const sdk::Decoder& model, std::uint32_t period) {
  const sdk::Checkpoint& settings = model.checkpoint();
  const sdk::Name pattern{"attention.sliding_window_pattern", "sliding_window_pattern"};
  const std::vector<double> listed = settings.numbers(pattern);
  bool slides = false;
  if (settings.find_text(kLayerTypes)) {
    const auto kind = settings.find_text(kLayerTypes, model.layer());
    if (!kind) settings.refuse(kLayerTypes, "must name every layer");
    slides = *kind == "sliding_attention";
  } else if (listed.size() > 1) {
    if (listed.size() < model.layers()) settings.refuse(pattern, "must name every layer");
    slides = listed[model.layer()] != 0;
  } else {
    slides = (model.layer() + 1) % settings.count(pattern, period) != 0;
  }
  return slides ? settings.count({"attention.sliding_window", "sliding_window"}) : 0;
}

/// Ends a graph with its logits, capped if the checkpoint says so.
inline sdk::Graph finish_capped(sdk::Decoder& model, sdk::Value logits) {
  const double cap = model.checkpoint().find_number(kLogitCap).value_or(0);
  if (cap != 0) model.append({"tanh", {logits}, {}, {{"cap", {cap}}}});
  return std::move(model.graph());
}

}  // namespace reprise::families
