// What Gemma 4's two vision encoders share: the rows that the processor gemma4-image gives them,
// the tables of positions, and the projection into the text model.
#pragma once

#include <cmath>
#include <reprise/builder.hpp>

namespace reprise::families {

class GemmaPatches {
 public:
  /// Appends the graph's input. A token is made of `merge` by `merge` patches of `size` pixels a
  /// side. The builder must outlive it.
  GemmaPatches(sdk::Builder& model, double size, double merge)
      : model_(model), merge_(merge), values_(3 * size * size) {
    if (values_ + kPointValues > sdk::kMaxWidth) {
      model.checkpoint()
          .within("vision_config.")
          .refuse({"vision.patch_size", "patch_size"}, "is too large");
    }
    row_ = model.input(static_cast<std::uint32_t>(values_ + kPointValues));
    describe_pictures(size);
  }

  /// In the order of the checkpoint's own first matrix.
  sdk::Value pixels() { return model_.slice(row_, values_ + kPointValues, 0, values_); }

  /// Adds the embeddings of a patch's column and line. The tensor is [2, positions, width] or, if
  /// `are_axes_inner`, [positions, 2, width].
  sdk::Value add_positions(sdk::Value x, const sdk::Tensor& tables, bool are_axes_inner) {
    if (tables.shape().size() != 3 || tables.shape()[are_axes_inner ? 1 : 0] != 2 ||
        tables.rows() == 0) {
      throw sdk::Failure("tensor " + tables.name() +
                         " must be a table for each of two axes; convert the model again");
    }
    const std::uint64_t positions = tables.rows() / 2;
    const double reached = std::min(static_cast<double>(positions), kMostTokens * merge_);
    model_.graph().attributes["table_size"] = {reached};
    const auto side = static_cast<std::uint64_t>(std::ceil(std::sqrt(reached)));
    for (const std::uint64_t axis : {0, 1}) {
      // As a square, `resample` can pick a table's rows. No patch reaches those that fill it up.
      const auto read = [=](std::uint64_t first, std::uint64_t rows, std::byte* bytes) {
        for (std::uint64_t row = 0; row < rows; ++row) {
          const std::uint64_t at = std::min(first + row, positions - 1);
          tables.read(are_axes_inner ? 2 * at + axis : axis * positions + at, 1,
                      bytes + row * tables.row_bytes());
        }
      };
      const sdk::Tensor square = model_.own(std::make_shared<sdk::MadeTensor>(
          tables.name() + " (axis " + std::to_string(axis) + ")", tables.get()->type,
          std::vector{side * side, tables.columns()}, read));
      const sdk::Value point =
          model_.slice(row_, values_ + kPointValues, values_ + 2 * static_cast<double>(axis), 2);
      x = model_.add(x, model_.append({"resample", {point}, {square}}));
    }
    return x;
  }

  /// Ends the graph. The text model scales all that its embed node gives, so that is undone here.
  sdk::Graph project(sdk::Value x, double epsilon) {
    model_.enter({"mm.", "model.embed_vision."});
    const double width = model_.width(x);
    x = model_.append({"rms_norm", {x}, {}, {{"epsilon", {epsilon}}, {"run", {width}}}});
    x = model_.linear(x, {"input_projection", "embedding_projection"});
    model_.scale(x, 1 / std::sqrt(model_.width(x)));
    return std::move(model_.graph());
  }

 private:
  static constexpr double kPointValues = 4;
  static constexpr double kMostTokens = 1120;

  /// The fallbacks are what the published models have. An mmproj file states only some settings.
  void describe_pictures(double size) {
    const sdk::Checkpoint processor = model_.checkpoint().within("preprocessor.");
    const auto require = [&](const char* key, double wanted) {
      const double value = processor.find_number({"", key}).value_or(wanted);
      if (std::abs(value - wanted) > 1e-9) processor.unsupported({"", key}, std::to_string(value));
    };
    require("do_resize", 1);
    require("do_rescale", 1);
    require("resample", 3);  // bicubic
    require("rescale_factor", 1.0 / 255);

    sdk::Graph& graph = model_.graph();
    const bool normalizes =
        processor.find_number({"", "do_normalize"}).value_or(processor.is_gguf()) != 0;
    for (const std::string key : {"mean", "std"}) {
      std::vector<double> values = processor.numbers({"vision.image_" + key, "image_" + key});
      if (values.empty() || !normalizes) values.assign(3, key == "std" ? 1 : 0);
      graph.attributes[key] = std::move(values);
    }
    graph.image_processor = "gemma4-image";
    graph.attributes["patch_size"] = {size};
    graph.attributes["merge_size"] = {merge_};
    graph.attributes["tokens"] = {processor.positive({"", "max_soft_tokens"}, 280)};
    graph.attributes["colours_last"] = {processor.is_gguf() ? 0.0 : 1.0};
    graph.trained_context =
        static_cast<std::uint32_t>(std::min<double>(kMostTokens * merge_ * merge_, INT32_MAX));
  }

  sdk::Builder& model_;
  double merge_;
  double values_;  ///< Those of a patch's pixels.
  sdk::Value row_ = 0;
};

}  // namespace reprise::families
