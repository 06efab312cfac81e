// Gemma 4's vision encoders, from a folder or from an mmproj file. Most models have a tower of
// layers like the text model's, whose patches are then averaged in blocks. The unified models only
// project each block's pixels.
#pragma once

#include <reprise/feed_forward.hpp>

#include "patches.hpp"

namespace reprise::families {

class GemmaVision {
 public:
  explicit GemmaVision(const sdk::Checkpoint& whole)
      : settings_(whole.within("vision_config.")),
        model_(whole),
        is_unified_(is_unified(whole)),
        patch_(settings_.count({"vision.patch_size", "patch_size"}, 16)),
        merge_(settings_.count({"vision.projector.scale_factor", "pooling_kernel_size"}, 3)),
        epsilon_(
            settings_.positive({"vision.attention.layer_norm_epsilon", "rms_norm_eps"}, 1e-6)) {}

  sdk::Graph describe() { return is_unified_ ? embedder() : tower(); }

 private:
  static bool is_unified(const sdk::Checkpoint& whole) {
    const auto has = [&](const std::string& name) {
      return whole.find_tensor({"v.patch_embd.weight", "model." + name + ".weight"}).has_value();
    };
    const bool has_tower = has("vision_tower.patch_embedder.input_proj");
    if (!has_tower && !has("vision_embedder.patch_dense")) {
      throw sdk::Failure(
          "it has no vision encoder; use the model's whole folder, or its mmproj file",
          REPRISE_UNSUPPORTED);
    }
    if (!whole.is_gguf()) return !has_tower;
    const sdk::Name beside_audio{"vision.projector_type", ""};
    const sdk::Name name =
        whole.find_text(beside_audio) ? beside_audio : sdk::Name{"projector_type", ""};
    const std::string kind = whole.find_text(name).value_or("gemma4v");
    if (kind != "gemma4v" && kind != "gemma4uv") whole.unsupported(name, kind);
    return kind == "gemma4uv";
  }

  sdk::Graph embedder() {
    GemmaPatches patches(model_, patch_ * merge_, 1);
    model_.enter({"v.", "model.vision_embedder."});
    const auto layer_norm = [&](sdk::Value x, const sdk::Name& name) {
      return model_.append({"layer_norm",
                            {x},
                            {model_.weight(name), model_.tensor(name + ".bias")},
                            {{"epsilon", {1e-5}}}});
    };
    sdk::Value x = layer_norm(patches.pixels(), {"patch_norm.1", "patch_ln1"});
    x = layer_norm(model_.linear(x, {"patch_embd", "patch_dense"}), {"patch_norm.2", "patch_ln2"});
    x = patches.add_positions(x, model_.tensor({"position_embd.weight", "pos_embedding"}),
                              !settings_.is_gguf());
    return patches.project(layer_norm(x, {"patch_norm.3", "pos_norm"}), epsilon_);
  }

  sdk::Graph tower() {
    require_text({"", "hidden_activation"}, "gelu_pytorch_tanh");
    const sdk::Name top{"v.", "model.vision_tower."};
    GemmaPatches patches(model_, patch_, merge_);
    model_.enter(top + sdk::Name{"", "patch_embedder."});
    sdk::Value x =
        model_.append({"scale", {patches.pixels()}, {}, {{"factor", {2}}, {"offset", {-1}}}});
    x = model_.append(
        {"matmul", {x}, {model_.flattened(model_.weight({"patch_embd", "input_proj"}))}});
    x = patches.add_positions(
        x, model_.tensor({"position_embd.weight", "position_embedding_table"}), false);

    const std::uint32_t layers = settings_.count({"vision.block_count", "num_hidden_layers"}, 16);
    for (std::uint32_t layer = 0; layer < layers; ++layer) {
      model_.enter(top + sdk::Name{"blk.", "encoder.layers."} + (std::to_string(layer) + "."),
                   static_cast<std::int32_t>(layer));
      const sdk::Value attended = attention(norm(x, {"ln1", "input_layernorm"}));
      x = model_.add(x, norm(attended, {"attn_post_norm", "post_attention_layernorm"}));
      const sdk::Value fed = feed_forward(norm(x, {"ln2", "pre_feedforward_layernorm"}));
      x = model_.add(x, norm(fed, {"ffn_post_norm", "post_feedforward_layernorm"}));
    }
    model_.enter(top);
    const double block = merge_ * merge_;
    x = model_.mean(model_.append({"join", {x}, {}, {{"count", {block}}}}), block);
    return patches.project(standardize(model_.scale(x, std::sqrt(model_.width(x)))), epsilon_);
  }

  void require_text(const sdk::Name& name, const std::string& wanted) const {
    const std::string found = settings_.find_text(name).value_or(wanted);
    if (found != wanted) settings_.unsupported(name, found);
  }

  /// A folder says whether it has a feature. An mmproj file has its tensors, or lacks them.
  bool has_feature(const std::string& setting, const sdk::Name& tensor) const {
    return settings_.is_gguf() ? model_.has_tensor(tensor)
                               : settings_.find_number({"", setting}).value_or(0) != 0;
  }

  sdk::Value norm(sdk::Value x, const sdk::Name& name) {
    return model_.append({"rms_norm", {x}, {model_.weight(name)}, {{"epsilon", {epsilon_}}}});
  }

  /// Keeps x within the values of two tensors, whose names start with `range`.
  sdk::Value clip(sdk::Value x, const sdk::Name& range) {
    if (!has_feature("use_clipped_linears", range + "max")) return x;
    sdk::Node node{"clamp", {x}};
    for (const bool is_high : {false, true}) {
      const sdk::Tensor bound = model_.tensor(range + (is_high ? "max" : "min"));
      if (bound.rows() * bound.columns() != 1) sdk::ops::require_shape(node, bound, {1});
      const float value = bound.floats().front();
      if (value != (is_high ? INFINITY : -INFINITY))
        node.attributes[is_high ? "high" : "low"] = {value};
    }
    return node.attributes.empty() ? x : model_.append(std::move(node));
  }

  sdk::Value linear(sdk::Value x, const sdk::Name& name) {
    x = model_.linear(clip(x, name + ".input_"), name + sdk::Name{"", ".linear"});
    return clip(x, name + ".output_");
  }

  sdk::Value attention(sdk::Value x) {
    const sdk::Name query_norm{"attn_q_norm", "self_attn.q_norm"};
    const auto size = static_cast<double>(model_.weight(query_norm).columns());
    const sdk::Value queries = norm(linear(x, {"attn_q", "self_attn.q_proj"}), query_norm);
    const sdk::Value keys =
        norm(linear(x, {"attn_k", "self_attn.k_proj"}), {"attn_k_norm", "self_attn.k_norm"});
    const sdk::Value values = model_.append({"rms_norm",
                                             {linear(x, {"attn_v", "self_attn.v_proj"})},
                                             {},
                                             {{"epsilon", {epsilon_}}, {"run", {size}}}});
    const sdk::Value mixed = model_.append({"mutual_attention",
                                            {rotate(queries, size), rotate(keys, size), values},
                                            {},
                                            {{"head_size", {size}}, {"scale", {1}}}});
    return linear(mixed, {"attn_out", "self_attn.o_proj"});
  }

  /// Each half of a head is a head of its own to rope. The first turns with the patch's column, and
  /// the second with its line.
  sdk::Value rotate(sdk::Value x, double head_size) {
    const sdk::Name kind{"", "rope_parameters.rope_type"};
    // Folders from before transformers had a name for this rope call it "default".
    if (settings_.find_text(kind) != "default") require_text(kind, "axial");
    if (std::fmod(head_size, 4) != 0)
      settings_.refuse({"vision.attention.head_count", "head_dim"}, "does not fit the rope");
    const double base = settings_.positive({"", "rope_parameters.rope_theta"}, 100);
    const double half = head_size / 2;
    std::vector<double> frequencies(static_cast<std::size_t>(half / 2));
    for (std::size_t i = 0; i < frequencies.size(); ++i)
      frequencies[i] = std::pow(base, -2 * static_cast<double>(i) / half);
    const auto turned = [&](double offset, double axis) {
      return model_.append({"rope",
                            {model_.slice(x, head_size, offset, half)},
                            {},
                            {{"head_size", {half}},
                             {"adjacent", {0}},
                             {"frequencies", frequencies},
                             {"axes", std::vector<double>(frequencies.size(), axis)}}});
    };
    return model_.append(
        {"concat", {turned(0, 2), turned(half, 1)}, {}, {{"runs", {model_.width(x) / head_size}}}});
  }

  sdk::Value feed_forward(sdk::Value x) {
    const sdk::FeedForwardNames names;
    const sdk::Value gate = linear(x, names.gate);
    return linear(sdk::gatings::geglu(model_, gate, linear(x, names.up)), names.down);
  }

  /// (x - bias) * scale
  sdk::Value standardize(sdk::Value x) {
    const sdk::Name bias{"std_bias", "std_bias"};
    if (!has_feature("standardize", bias)) return x;
    const sdk::Value minus_ones =
        model_.append({"scale", {x}, {}, {{"factor", {0}}, {"offset", {-1}}}});
    x = model_.add(x, model_.append({"scale", {minus_ones}, {model_.tensor(bias)}}));
    return model_.append({"scale", {x}, {model_.tensor({"std_scale", "std_scale"})}});
  }

  sdk::Checkpoint settings_;
  sdk::Builder model_;
  bool is_unified_;
  double patch_;
  double merge_;
  double epsilon_;
};

}  // namespace reprise::families
