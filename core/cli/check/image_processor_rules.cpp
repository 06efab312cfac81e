#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "core/chat/vision/vision.hpp"
#include "core/cli/check/rules.hpp"

namespace reprise::check {
namespace {

using vision::ImageProcessor;

struct PictureSize {
  std::uint32_t width;
  std::uint32_t height;
};

constexpr PictureSize kOrdinarySize{333, 250};
constexpr PictureSize kPictureSizes[] = {{1, 1}, kOrdinarySize, {250, 333}, {65535, 1}, {1, 65535}};

image::Pixels noise(PictureSize size, unsigned seed = 1) {
  std::minstd_rand random(seed);
  std::vector<std::uint8_t> values(image::kColours * size.width * size.height);
  for (std::uint8_t& value : values) value = static_cast<std::uint8_t>(random() >> 8);
  return {size.width, size.height, std::move(values)};
}

/// The plugin under test, and what the user's model would set it up with.
class ProcessorTrial {
 public:
  explicit ProcessorTrial(const Subject& subject)
      : plugin_(subject.handle<reprise_image_processor>(REPRISE_IMAGE_PROCESSOR_INTERFACE)) {
    Runtime& runtime = subject.runtime;
    const Checkpoint checkpoint = subject.checkpoint();
    const ModelGraph main(checkpoint, runtime.plugins.family(checkpoint.architecture),
                          WeightFormat::as_stored);
    if (!main.graph().attributes.contains(REPRISE_PICTURE_TOKEN))
      throw Skipped("the model takes no pictures; give --model one that does");
    const auto encoder = describe_vision_encoder(runtime, checkpoint);
    input_width = encoder->input_width();
    setup =
        vision::image_setup(main, *encoder, std::max(runtime.settings.model.picture_tokens, 1U));
  }

  ImageProcessor open() const { return {plugin_, setup}; }

  sdk::ImageSetup setup;
  std::uint32_t input_width = 0;

 private:
  PluginHandle<reprise_image_processor> plugin_;
};

/// The feeds of all tiles. The pixels are overwritten before the first is cut.
std::vector<ImageProcessor::Patches> patches_of(const ImageProcessor& processor,
                                                image::Pixels pixels) {
  const sdk::ImageLayout layout = processor.lay_out(pixels.width, pixels.height);
  const ImageProcessor::Resized resized = processor.resize(pixels);
  std::ranges::fill(pixels.values, 0);
  std::vector<ImageProcessor::Patches> tiles;
  for (const sdk::ImageSpan& span : layout.spans) {
    if (span.is_tile()) tiles.push_back(processor.cut(resized, tiles.size(), span.patch_count));
  }
  return tiles;
}

void opens_or_gives_a_reason(const Subject& subject) {
  const auto plugin = subject.handle<reprise_image_processor>(REPRISE_IMAGE_PROCESSOR_INTERFACE);
  const reprise_image_setup bare{sizeof bare, nullptr, 0, 1024, 1};
  reprise_preprocessor* opened = nullptr;
  auto error = sdk::sized<reprise_error>();
  if (plugin.table->open(plugin.table, plugin.host, &bare, &opened, &error) == REPRISE_OK)
    return plugin.table->close(opened);
  require(error.message[0] != '\0', "it gave no reason");
}

void fits_the_encoder(const ProcessorTrial& trial) {
  const std::uint32_t width = trial.open().traits().input_width;
  require(width == trial.input_width,
          fmt::format("its rows have {} values, and the encoder's {}", width, trial.input_width));
}

void lays_out_any_size(const ProcessorTrial& trial) {
  const ImageProcessor processor = trial.open();
  for (std::uint64_t width = 1; width <= image::kLongestSide; width = 2 * width + 1) {
    for (std::uint64_t height = 1; height <= image::kLongestSide; height = 2 * height + 1) {
      if (width * height > image::kMostPixels) break;
      const sdk::ImageLayout first = processor.lay_out(width, height);
      require(processor.lay_out(width, height) == first,
              fmt::format("it has two layouts for {} x {} pixels", width, height));
    }
  }
}

void keeps_plain_positions(ProcessorTrial trial) {
  trial.setup.position_axes = 1;
  std::optional<ImageProcessor> processor;
  try {
    processor.emplace(trial.open());
  } catch (const Error& refusal) {
    throw Skipped(refusal.what());
  }
  processor->lay_out(kOrdinarySize.width, kOrdinarySize.height);
}

void cuts_any_shape(const ProcessorTrial& trial) {
  const ImageProcessor processor = trial.open();
  for (const PictureSize size : kPictureSizes) patches_of(processor, noise(size));
}

void depends_on_the_pixels_alone(const ProcessorTrial& trial) {
  const ImageProcessor processor = trial.open();
  const auto first = patches_of(processor, noise(kOrdinarySize));
  on_threads([&](unsigned thread) {
    require(patches_of(processor, noise(kOrdinarySize, thread + 2)) != first,
            "other pixels gave the same patches");
    require(patches_of(processor, noise(kOrdinarySize)) == first,
            "the patches depend on other calls");
  });
}

void sees_each_colour(const ProcessorTrial& trial) {
  const ImageProcessor processor = trial.open();
  const auto usual = patches_of(processor, noise(kOrdinarySize));
  constexpr const char* kNames[image::kColours] = {"red", "green", "blue"};
  for (std::size_t colour = 0; colour < image::kColours; ++colour) {
    image::Pixels other = noise(kOrdinarySize);
    for (std::size_t at = colour; at < other.values.size(); at += image::kColours)
      other.values[at] = 0;
    require(patches_of(processor, std::move(other)) != usual,
            fmt::format("the patches are the same without {}", kNames[colour]));
  }
}

/// Changes each attribute in turn, and then the budget. The encoder's weights settle some
/// attributes, so a change that gives patches of another shape is left aside.
void has_a_whole_identity(const ProcessorTrial& trial) {
  const ImageProcessor usual = trial.open();
  require(trial.open().traits().identity == usual.traits().identity,
          "the same setup gave another identity");
  const sdk::ImageLayout layout = usual.lay_out(kOrdinarySize.width, kOrdinarySize.height);
  const auto patches = patches_of(usual, noise(kOrdinarySize));
  const auto try_changed = [&](const ProcessorTrial& changed, const std::string& what) {
    std::optional<ImageProcessor> other;
    try {
      other.emplace(changed.open());
    } catch (const Error&) {
      return;  // It may refuse the value.
    }
    if (other->traits().identity != usual.traits().identity ||
        other->traits().input_width != usual.traits().input_width ||
        other->lay_out(kOrdinarySize.width, kOrdinarySize.height) != layout) {
      return;
    }
    require(patches_of(*other, noise(kOrdinarySize)) == patches,
            what + " changes the patches, but neither the identity nor the layout");
  };
  for (const auto& [name, values] : trial.setup.attributes) {
    ProcessorTrial changed = trial;
    for (double& value : changed.setup.attributes[name]) value += 1;
    try_changed(changed, "the attribute " + name);
  }
  ProcessorTrial changed = trial;
  changed.setup.token_budget = (trial.setup.token_budget + 1) / 2;
  try_changed(changed, "the budget");
}

}  // namespace

Rules image_processor_rules(const Subject& subject) {
  const auto with_model = [&](auto rule) {
    return [&subject, rule] { rule(ProcessorTrial(subject)); };
  };
  return {
      {"it opens without attributes, or says why not", [&] { opens_or_gives_a_reason(subject); }},
      {"its patches are as wide as the encoder takes them", with_model(fits_the_encoder)},
      {"every size has one layout, within the traits", with_model(lays_out_any_size)},
      {"a model with one axis gets plain positions", with_model(keeps_plain_positions)},
      {"it writes all patches of a picture of any shape", with_model(cuts_any_shape)},
      {"the patches depend on the pixels alone", with_model(depends_on_the_pixels_alone)},
      {"each colour reaches the patches", with_model(sees_each_colour)},
      {"its identity covers what changes the patches", with_model(has_a_whole_identity)},
  };
}

}  // namespace reprise::check
