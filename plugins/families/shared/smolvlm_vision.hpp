// SmolVLM's vision encoder and connector, from a folder or from an mmproj file. It is a SigLIP
// encoder over one square tile, whose patches are then joined in blocks and projected. The
// processor idefics3 feeds it.
#pragma once

#include <cmath>
#include <reprise/builder.hpp>

namespace reprise::families {

class SmolVlmVision {
 public:
  explicit SmolVlmVision(const sdk::Checkpoint& whole)
      : whole_(checked(whole)),
        settings_(whole.within("vision_config.")),
        model_(whole),
        tile_(settings_.count({"vision.image_size", "image_size"})),
        patch_(settings_.count({"vision.patch_size", "patch_size"})),
        merge_(whole.count({"vision.projector.scale_factor", "scale_factor"}, 2)),
        heads_(settings_.count({"vision.attention.head_count", "num_attention_heads"}, 16)),
        epsilon_(
            settings_.positive({"vision.attention.layer_norm_epsilon", "layer_norm_eps"}, 1e-6)) {}

  sdk::Graph describe() {
    const sdk::Name activation{"", "hidden_act"};
    const std::string function = settings_.find_text(activation).value_or("gelu_pytorch_tanh");
    if (function != "gelu_pytorch_tanh") settings_.unsupported(activation, function);

    const sdk::Name top{"v.", "model.vision_model."};
    model_.enter(top + sdk::Name{"", "embeddings."});
    sdk::Value x = embed_patches();
    const std::uint32_t layers = settings_.count({"vision.block_count", "num_hidden_layers"}, 12);
    for (std::uint32_t layer = 0; layer < layers; ++layer) {
      model_.enter(top + sdk::Name{"blk.", "encoder.layers."} + (std::to_string(layer) + "."),
                   static_cast<std::int32_t>(layer));
      x = model_.add(x, attention(norm(x, {"ln1", "layer_norm1"})));
      x = model_.add(x, perceptron(norm(x, {"ln2", "layer_norm2"})));
    }
    model_.enter(top);
    x = norm(x, {"post_ln", "post_layernorm"});
    // The patches come block by block, so this is the pixel shuffle.
    x = model_.append({"join", {x}, {}, {{"count", {merge_ * merge_}}}});
    model_.enter({"mm.", "model.connector."});
    model_.linear(x, {"model.fc", "modality_projection.proj"});
    describe_pictures(model_.graph());
    return std::move(model_.graph());
  }

 private:
  static const sdk::Checkpoint& checked(const sdk::Checkpoint& whole) {
    if (!whole.find_tensor(
            {"v.patch_embd.weight", "model.vision_model.embeddings.patch_embedding.weight"})) {
      throw sdk::Failure(
          "it has no vision encoder; use the model's whole folder, or its mmproj file",
          REPRISE_UNSUPPORTED);
    }
    const sdk::Name projector{"projector_type", ""};
    const std::string kind = whole.find_text(projector).value_or("idefics3");
    if (kind != "idefics3") whole.unsupported(projector, kind);
    return whole;
  }

  /// A tile has as many patches as the table of positions, so `resample` meets its rows.
  sdk::Value embed_patches() {
    const double pixels = 3 * patch_ * patch_;
    if (pixels + 2 > sdk::kMaxWidth)
      settings_.refuse({"vision.patch_size", "patch_size"}, "is too large");
    const sdk::Tensor table = model_.weight({"position_embd", "position_embedding"});
    if (static_cast<double>(table.rows()) != std::pow(tile_ / patch_, 2))
      settings_.refuse({"vision.image_size", "image_size"}, "does not fit the table of positions");
    const sdk::Name name{"patch_embd", "patch_embedding"};
    const sdk::Value row = model_.input(static_cast<std::uint32_t>(pixels + 2));
    const sdk::Value x =
        model_.append({"matmul",
                       {model_.slice(row, pixels + 2, 0, pixels)},
                       {model_.flattened(model_.weight(name)), model_.tensor(name + ".bias")}});
    const sdk::Value point = model_.slice(row, pixels + 2, pixels, 2);
    return model_.add(x, model_.append({"resample", {point}, {table}}));
  }

  sdk::Value norm(sdk::Value x, const sdk::Name& name) {
    return model_.append({"layer_norm",
                          {x},
                          {model_.weight(name), model_.tensor(name + ".bias")},
                          {{"epsilon", {epsilon_}}}});
  }

  sdk::Value attention(sdk::Value x) {
    const std::uint32_t width = model_.width(x);
    if (width % heads_ != 0) {
      settings_.refuse({"vision.attention.head_count", "num_attention_heads"},
                       "does not fit the width");
    }
    const double size = static_cast<double>(width) / heads_;
    const sdk::Value mixed =
        model_.append({"mutual_attention",
                       {model_.linear(x, {"attn_q", "self_attn.q_proj"}, width),
                        model_.linear(x, {"attn_k", "self_attn.k_proj"}, width),
                        model_.linear(x, {"attn_v", "self_attn.v_proj"}, width)},
                       {},
                       {{"head_size", {size}}, {"scale", {1 / std::sqrt(size)}}}});
    return model_.linear(mixed, {"attn_out", "self_attn.out_proj"});
  }

  sdk::Value perceptron(sdk::Value x) {
    sdk::Name up{"ffn_up", "mlp.fc1"};
    sdk::Name down{"ffn_down", "mlp.fc2"};
    // Early mmproj files have the two names the wrong way round.
    if (model_.weight(up).columns() != model_.width(x)) std::swap(up.gguf, down.gguf);
    return model_.linear(model_.append({"gelu", {model_.linear(x, up)}, {}, {{"tanh", {1}}}}),
                         down);
  }

  /// The fallbacks are what all published models have. An mmproj file states only some settings.
  void describe_pictures(sdk::Graph& graph) const {
    const sdk::Checkpoint processor = whole_.within("preprocessor.");
    const auto require = [&](const char* key, double wanted) {
      const double value = processor.find_number({"", key}).value_or(wanted);
      if (std::abs(value - wanted) > 1e-9) processor.unsupported({"", key}, std::to_string(value));
    };
    for (const char* step : {"do_resize", "do_rescale", "do_normalize"}) require(step, 1);
    require("resample", 1);  // Lanczos
    require("rescale_factor", 1.0 / 255);
    require("max_image_size.longest_edge", tile_);

    for (const std::string key : {"mean", "std"}) {
      std::vector<double> values = processor.numbers({"vision.image_" + key, "image_" + key});
      if (values.empty()) values.assign(3, 0.5);
      graph.attributes[key] = std::move(values);
    }
    graph.image_processor = "idefics3";
    graph.attributes["patch_size"] = {patch_};
    graph.attributes["merge_size"] = {merge_};
    graph.attributes["tile_size"] = {tile_};
    graph.attributes["longest_edge"] = {
        processor.positive({"vision.preproc_image_size", "size.longest_edge"}, 4 * tile_)};
    graph.attributes["splits"] = {processor.find_number({"", "do_image_splitting"}).value_or(1)};
    graph.trained_context = static_cast<std::uint32_t>(std::pow(tile_ / patch_, 2));
  }

  sdk::Checkpoint whole_;
  sdk::Checkpoint settings_;
  sdk::Builder model_;
  double tile_;
  double patch_;
  double merge_;
  std::uint32_t heads_;
  double epsilon_;
};

}  // namespace reprise::families
