// The vision encoder of Qwen3.5 and Qwen4, from a folder or from an mmproj file. The processor
// qwen-vl feeds it.
#pragma once

#include <cmath>
#include <reprise/builder.hpp>

namespace reprise::families {

class QwenVision {
 public:
  explicit QwenVision(const sdk::Checkpoint& whole)
      : whole_(checked(whole)),
        settings_(whole.within("vision_config.")),
        model_(whole),
        patch_(settings_.count({"vision.patch_size", "patch_size"})),
        merge_(settings_.count({"vision.spatial_merge_size", "spatial_merge_size"}, 2)),
        heads_(settings_.count({"vision.attention.head_count", "num_heads"})) {}

  sdk::Graph describe() {
    const sdk::Name activation{"", "hidden_act"};
    const std::string function = settings_.find_text(activation).value_or("gelu_pytorch_tanh");
    if (function != "gelu_pytorch_tanh") settings_.unsupported(activation, function);

    model_.enter(top_);
    sdk::Value x = embed_patches();
    const std::uint32_t layers = settings_.count({"vision.block_count", "depth"});
    for (std::uint32_t layer = 0; layer < layers; ++layer) {
      model_.enter(top_ + sdk::Name{"blk.", "blocks."} + (std::to_string(layer) + "."),
                   static_cast<std::int32_t>(layer));
      x = model_.add(x, attention(norm(x, {"ln1", "norm1"})));
      x = model_.add(x, perceptron(norm(x, {"ln2", "norm2"}), {"ffn_up", "mlp.linear_fc1"}, true,
                                   {"ffn_down", "mlp.linear_fc2"}));
    }
    model_.enter({"", top_.hugging_face + "merger."});
    x = model_.append(
        {"join", {norm(x, {"v.post_ln", "norm"})}, {}, {{"count", {merge_ * merge_}}}});
    perceptron(x, {"mm.0", "linear_fc1"}, false, {"mm.2", "linear_fc2"});
    describe_pictures(model_.graph());
    return std::move(model_.graph());
  }

 private:
  static const sdk::Checkpoint& checked(const sdk::Checkpoint& whole) {
    if (!whole.find_tensor({"v.patch_embd.weight", "model.visual.patch_embed.proj.weight"})) {
      throw sdk::Failure(
          "it has no vision encoder; use the model's whole folder, or its mmproj file",
          REPRISE_UNSUPPORTED);
    }
    const sdk::Name projector{"projector_type", ""};
    const std::string kind = whole.find_text(projector).value_or("qwen3vl_merger");
    if (kind != "qwen3vl_merger") whole.unsupported(projector, kind);
    const sdk::Name deepstack{"vision.is_deepstack_layers", ""};
    for (const double each : whole.numbers(deepstack)) {
      if (each != 0) whole.unsupported(deepstack, "true");
    }
    return whole;
  }

  /// The model takes video, in pairs of frames; a picture is both of them.
  sdk::Value embed_patches() {
    const double plane = patch_ * patch_;
    const double width = 3 * plane + 2;
    if (width > sdk::kMaxWidth)
      settings_.refuse({"vision.patch_size", "patch_size"}, "is too large");
    const sdk::Value row = model_.input(static_cast<std::uint32_t>(width));
    const auto planes = [&](double first, double count) {
      return model_.slice(row, width, first * plane, count * plane);
    };
    const sdk::Name name{"patch_embd", "patch_embed.proj"};
    const sdk::Tensor matrix = model_.flattened(model_.weight(name));
    const sdk::Tensor bias = model_.tensor(name + ".bias");
    sdk::Value x = 0;
    if (whole_.is_gguf()) {
      const sdk::Value pixels = planes(0, 3);
      const sdk::Value first = model_.append({"matmul", {pixels}, {matrix, bias}});
      x = model_.add(
          first, model_.append(
                     {"matmul", {pixels}, {model_.flattened(model_.tensor(name + ".weight.1"))}}));
    } else {
      // Each colour twice: r, rg, gb, b.
      sdk::Value twice = planes(0, 1);
      twice = model_.concat(twice, planes(0, 2));
      twice = model_.concat(twice, planes(1, 2));
      twice = model_.concat(twice, planes(2, 1));
      x = model_.append({"matmul", {twice}, {matrix, bias}});
    }
    const sdk::Value point = model_.slice(row, width, 3 * plane, 2);
    return model_.add(
        x, model_.append({"resample", {point}, {model_.weight({"position_embd", "pos_embed"})}}));
  }

  sdk::Value norm(sdk::Value x, const sdk::Name& name) {
    return model_.append({"layer_norm",
                          {x},
                          {model_.weight(name), model_.tensor(name + ".bias")},
                          {{"epsilon", {1e-6}}}});
  }

  /// The first half of a head's pairs turn with the patch's line, and the others with its column.
  sdk::Value attention(sdk::Value x) {
    const std::uint32_t width = model_.width(x);
    if (width % (4 * std::uint64_t{heads_}) != 0) {
      settings_.refuse({"vision.attention.head_count", "num_heads"}, "does not fit the width");
    }
    const std::uint32_t pairs_on_axis = width / heads_ / 4;
    const double size = 4 * pairs_on_axis;
    const double base = settings_.positive({"", "rope_parameters.rope_theta"}, 1e4);
    sdk::Attributes turning = {{"head_size", {size}}, {"adjacent", {0}}};
    for (std::uint32_t i = 0; i < 2 * pairs_on_axis; ++i) {
      turning["frequencies"].push_back(std::pow(base, -1.0 * (i % pairs_on_axis) / pairs_on_axis));
      turning["axes"].push_back(i < pairs_on_axis ? 1 : 2);
    }
    const sdk::Value all = model_.linear(x, {"attn_qkv", "attn.qkv"}, 3 * std::uint64_t{width});
    const auto third = [&](double index) {
      return model_.slice(all, 3 * width, index * width, width);
    };
    const auto turned = [&](double index) {
      return model_.append({"rope", {third(index)}, {}, turning});
    };
    const sdk::Value mixed =
        model_.append({"mutual_attention",
                       {turned(0), turned(1), third(2)},
                       {},
                       {{"head_size", {size}}, {"scale", {1 / std::sqrt(size)}}}});
    return model_.linear(mixed, {"attn_out", "attn.proj"});
  }

  sdk::Value perceptron(sdk::Value x, const sdk::Name& up, bool by_tanh, const sdk::Name& down) {
    return model_.linear(
        model_.append({"gelu", {model_.linear(x, up)}, {}, {{"tanh", {by_tanh ? 1.0 : 0.0}}}}),
        down);
  }

  /// The fallbacks are the values that are published with the models.
  void describe_pictures(sdk::Graph& graph) const {
    const sdk::Checkpoint processor = whole_.within("preprocessor.");
    for (const std::string key : {"mean", "std"}) {
      const sdk::Name name{"vision.image_" + key, "image_" + key};
      std::vector<double> values = processor.numbers(name);
      if (values.empty()) values.assign(3, 0.5);
      if (values.size() != 3 || (key == "std" && !(std::ranges::min(values) > 0)))
        processor.refuse(name, "must have a value for each colour");
      graph.attributes[key] = std::move(values);
    }
    graph.image_processor = "qwen-vl";
    graph.attributes["patch_size"] = {patch_};
    graph.attributes["merge_size"] = {merge_};
    graph.attributes["min_pixels"] = {
        processor.positive({"vision.image_min_pixels", "size.shortest_edge"}, 1 << 16)};
    const std::uint32_t most =
        processor.count({"vision.image_max_pixels", "size.longest_edge"}, 1 << 24);
    graph.attributes["max_pixels"] = {static_cast<double>(most)};
    graph.trained_context = static_cast<std::uint32_t>(std::ceil(most / (patch_ * patch_)));
  }

  sdk::Checkpoint whole_;
  sdk::Checkpoint settings_;
  sdk::Builder model_;
  sdk::Name top_{"v.", "model.visual."};
  double patch_;
  double merge_;
  std::uint32_t heads_;
};

}  // namespace reprise::families
