#include "core/chat/vision/image_processor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/lib/base/error.hpp"

namespace reprise::vision {
namespace {

/// Gathers the spans that a plugin appends. It cannot throw across the ABI, so it notes a fault.
struct LayoutBuilder {
  static void append(reprise_image_layout* layout, const reprise_image_span* span) noexcept {
    auto& self = *static_cast<LayoutBuilder*>(layout->context);
    if (span == nullptr || !REPRISE_HAS(span, reprise_image_span, positions)) {
      self.fault = "a span is too short";
    } else if (span->text != nullptr) {
      self.add_text(span->text);
    } else if (span->token_count == 0 || span->token_count > self.tile_tokens) {
      self.fault = "a tile has no tokens, or more than `tile_tokens`";
    } else {
      const std::size_t count =
          span->positions == nullptr ? 0 : std::size_t{span->token_count} * REPRISE_AXES;
      self.spans.push_back(
          {{}, span->patch_count, span->token_count, {span->positions, span->positions + count}});
    }
  }

  void add_text(std::string_view text) {
    if (text.empty()) return;
    if (spans.empty() || spans.back().is_tile()) spans.emplace_back();
    spans.back().text += text;
  }

  std::uint32_t tile_tokens = 0;
  std::vector<sdk::ImageSpan> spans = {};
  std::string_view fault = {};
};

}  // namespace

sdk::ImageSetup image_setup(const ModelGraph& main, const ModelGraph& encoder,
                            std::uint32_t token_budget) {
  const bool has_axes = std::ranges::any_of(main.graph().nodes, [](const sdk::Node& node) {
    return node.op == "rope" && node.attributes.contains("axes");
  });
  return {encoder.graph().attributes, token_budget, has_axes ? +REPRISE_AXES : 1U};
}

template <class Function, class... Arguments>
void ImageProcessor::call(Function function, Arguments... arguments) const {
  try {
    sdk::checked(function, arguments...);
  } catch (const sdk::Failure& failure) {
    throw Error(fmt::format("image processor {}: {}", name(), failure.what()));
  }
}

void ImageProcessor::require(bool holds, std::string_view fault) const {
  if (!holds) throw Error(fmt::format("image processor {}: {}; tell its author", name(), fault));
}

ImageProcessor::ImageProcessor(PluginHandle<reprise_image_processor> plugin,
                               const sdk::ImageSetup& setup)
    : plugin_(std::move(plugin)),
      position_axes_(setup.position_axes),
      preprocessor_(nullptr, plugin_.table->close) {
  const sdk::ExportedGraph exported({.attributes = setup.attributes});
  const reprise_image_setup view{sizeof view, exported.get()->attributes,
                                 exported.get()->attribute_count, setup.token_budget,
                                 setup.position_axes};
  reprise_preprocessor* opened = nullptr;
  call(plugin_.table->open, plugin_.table, plugin_.host, &view, &opened);
  preprocessor_.reset(opened);

  auto told = sdk::sized<reprise_image_traits>();
  plugin_.table->traits(opened, &told);
  require(told.summary != nullptr && (told.identity != nullptr || told.identity_size == 0) &&
              told.tile_tokens > 0 &&
              told.tile_tokens <= std::min(told.tile_patches, told.picture_tokens),
          "its traits are incomplete, or contradict each other");
  const std::string_view identity(static_cast<const char*>(told.identity), told.identity_size);
  traits_ = {std::string(identity) + plugin_.build_id,
             told.summary,
             told.scratch_bytes,
             told.input_width,
             told.tile_patches,
             told.tile_tokens,
             told.picture_tokens};
}

void ImageProcessor::check_tile(const sdk::ImageSpan& tile) const {
  require(tile.patch_count >= tile.token_count && tile.patch_count <= traits_.tile_patches,
          "a tile has fewer patches than tokens, or more than `tile_patches`");
  if (tile.positions.empty()) return;
  require(position_axes_ == REPRISE_AXES,
          "a tile has positions of its own, but the model turns by only one axis");
  const auto [lowest, highest] = std::ranges::minmax(tile.positions);
  require(lowest >= 0 && std::cmp_less(highest, tile.token_count),
          "a tile has a position out of range");
}

sdk::ImageLayout ImageProcessor::lay_out(std::uint32_t width, std::uint32_t height) const {
  LayoutBuilder builder{traits_.tile_tokens};
  reprise_image_layout layout{sizeof layout, &builder, LayoutBuilder::append, 0, 0};
  call(plugin_.table->lay_out, preprocessor_.get(), width, height, &layout);
  require(builder.fault.empty(), builder.fault);
  std::uint64_t tokens = 0;
  for (const sdk::ImageSpan& span : builder.spans) {
    if (span.is_tile()) check_tile(span);
    tokens += span.token_count;
  }
  require(tokens > 0 && tokens <= traits_.picture_tokens,
          "a layout has no tile, or more than `picture_tokens`");
  return {layout.rows, layout.columns, std::move(builder.spans)};
}

ImageProcessor::Resized ImageProcessor::resize(const image::Pixels& pixels) const {
  const reprise_image view{sizeof view, pixels.values.data(), pixels.width, pixels.height};
  reprise_resized_image* resized = nullptr;
  call(plugin_.table->resize, preprocessor_.get(), &view, &resized);
  return {resized, plugin_.table->release};
}

ImageProcessor::Patches ImageProcessor::cut(const Resized& resized, std::uint32_t tile,
                                            std::uint32_t patch_count) const {
  // These values stay, and are found, wherever the plugin writes none.
  Patches patches{std::vector<float>(std::size_t{patch_count} * traits_.input_width, NAN),
                  std::vector<std::int32_t>(std::size_t{patch_count} * REPRISE_AXES, -1)};
  const reprise_patches view{sizeof view, patches.inputs.data(), patches.positions.data(),
                             patch_count};
  call(plugin_.table->cut, preprocessor_.get(), resized.get(), tile, &view);
  require(std::ranges::all_of(patches.inputs, [](float value) { return std::isfinite(value); }) &&
              std::ranges::min(patches.positions) >= 0,
          "`cut` left a value unwritten, or wrote one out of range");
  return patches;
}

}  // namespace reprise::vision
