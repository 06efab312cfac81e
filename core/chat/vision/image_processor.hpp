// The host's side of sdk/include/reprise/image_processor.h.
#pragma once

#include <memory>
#include <reprise/image_processor.hpp>
#include <string>
#include <vector>

#include "core/engine/model/model_graph.hpp"
#include "core/engine/plugin/handle.hpp"
#include "core/lib/image/decode.hpp"

namespace reprise::vision {

/// What a processor is told of a model: the attributes of its vision graph, and the number of axes
/// by which its main graph turns.
sdk::ImageSetup image_setup(const ModelGraph& main, const ModelGraph& encoder,
                            std::uint32_t token_budget);

/// An image-processor plugin that is set up for one model. It holds the plugin to its contract, so
/// callers can rely on the traits and the layouts. Each call throws Error, with the plugin's name,
/// if the plugin fails or breaks a rule. Any number of threads may use it at once.
class ImageProcessor {
 public:
  using Resized = std::unique_ptr<reprise_resized_image, void (*)(reprise_resized_image*)>;

  /// One tile's feed for the encoder.
  struct Patches {
    std::vector<float> inputs;
    std::vector<std::int32_t> positions;

    bool operator==(const Patches&) const = default;
  };

  ImageProcessor(PluginHandle<reprise_image_processor> plugin, const sdk::ImageSetup& setup);

  const std::string& name() const { return plugin_.name; }
  /// For a plugin from plugins.path, the identity ends in the plugin's build id.
  const sdk::ImageTraits& traits() const { return traits_; }

  /// No two texts of the result are neighbours, and it has at least one tile.
  sdk::ImageLayout lay_out(std::uint32_t width, std::uint32_t height) const;
  /// The result must not outlive the processor.
  Resized resize(const image::Pixels& pixels) const;
  /// Gives the feed of the tile of that index, which has `patch_count` patches in the layout.
  Patches cut(const Resized& resized, std::uint32_t tile, std::uint32_t patch_count) const;

 private:
  template <class Function, class... Arguments>
  void call(Function function, Arguments... arguments) const;
  void require(bool holds, std::string_view fault) const;
  void check_tile(const sdk::ImageSpan& tile) const;

  PluginHandle<reprise_image_processor> plugin_;
  std::uint32_t position_axes_;
  std::unique_ptr<reprise_preprocessor, void (*)(reprise_preprocessor*)> preprocessor_;
  sdk::ImageTraits traits_;
};

}  // namespace reprise::vision
