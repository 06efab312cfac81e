// What image processors share: resampling, cropping, and cutting an image into patches.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <span>
#include <vector>

#include "error.hpp"
#include "graph.h"

namespace reprise::sdk {

inline constexpr std::size_t kColours = 3;

/// Pixels that somebody else owns: red, green and blue, line by line.
struct ImageView {
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  std::span<const std::uint8_t> pixels;

  const std::uint8_t* at(std::size_t y, std::size_t x) const {
    return &pixels[(y * width + x) * kColours];
  }
};

struct Image {
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  std::vector<std::uint8_t> pixels;

  ImageView view() const { return {width, height, pixels}; }
};

/// A resampling filter: the weight of a sample by its distance, which is 0 beyond the radius.
struct Filter {
  double radius;
  double (*weight)(double distance);
};

/// Keys' cubic with a = -1/2: Pillow's BICUBIC.
inline constexpr Filter kBicubic{2, [](double distance) {
                                   const double x = std::abs(distance);
                                   if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
                                   return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
                                 }};

/// Three lobes: Pillow's LANCZOS.
inline constexpr Filter kLanczos{3, [](double distance) {
                                   if (distance == 0) return 1.0;
                                   if (std::abs(distance) >= 3) return 0.0;
                                   const double x = distance * std::numbers::pi;
                                   return 3 * std::sin(x) * std::sin(x / 3) / (x * x);
                                 }};

namespace resampling {

/// The old samples that one new sample is made of.
struct Window {
  Window(const Filter& filter, std::size_t index, std::size_t old_count, std::size_t new_count) {
    const double step = static_cast<double>(old_count) / static_cast<double>(new_count);
    const double stretch = std::max(step, 1.0);
    const double centre = (static_cast<double>(index) + 0.5) * step;
    const double reach = filter.radius * stretch;
    first = std::max<long>(std::lround(centre - reach), 0);
    const std::size_t end = std::min<std::size_t>(std::lround(centre + reach), old_count);
    double total = 0;
    for (std::size_t at = first; at < end; ++at) {
      const double distance = (static_cast<double>(at) + 0.5 - centre) / stretch;
      total += weights.emplace_back(static_cast<float>(filter.weight(distance)));
    }
    for (float& weight : weights) weight = static_cast<float>(weight / total);
  }

  std::size_t first = 0;
  std::vector<float> weights;
};

/// Resamples the middle axis of values laid out as [outer][count][inner].
inline std::vector<std::uint8_t> along_axis(const Filter& filter,
                                            std::span<const std::uint8_t> values, std::size_t inner,
                                            std::size_t old_count, std::size_t new_count) {
  std::vector<Window> windows;
  windows.reserve(new_count);
  for (std::size_t index = 0; index < new_count; ++index)
    windows.emplace_back(filter, index, old_count, new_count);
  std::vector<std::uint8_t> result;
  result.reserve(values.size() / old_count * new_count);
  std::vector<float> sums(inner);
  for (std::size_t outer = 0; outer < values.size(); outer += old_count * inner) {
    for (const Window& window : windows) {
      std::ranges::fill(sums, 0.5F);
      const std::uint8_t* next = &values[outer + window.first * inner];
      for (const float weight : window.weights) {
        for (float& sum : sums) sum += weight * static_cast<float>(*next++);
      }
      for (const float sum : sums)
        result.push_back(static_cast<std::uint8_t>(std::clamp(sum, 0.0F, 255.0F)));
    }
  }
  return result;
}

}  // namespace resampling

/// Resizes as Pillow does, with which most models were trained: antialiased when shrinking, first
/// across and then down, and rounded to bytes after each. A rare value is rounded the other way.
/// Cached pages depend on these bits, so they never change.
inline Image resize(ImageView image, std::uint32_t width, std::uint32_t height,
                    const Filter& filter) {
  std::vector<std::uint8_t> pixels =
      width == image.width
          ? std::vector(image.pixels.begin(), image.pixels.end())
          : resampling::along_axis(filter, image.pixels, kColours, image.width, width);
  if (height != image.height)
    pixels = resampling::along_axis(filter, pixels, kColours * width, image.height, height);
  return {width, height, std::move(pixels)};
}

/// Copies a rectangle, which must lie within the image.
inline Image crop(ImageView image, std::uint32_t left, std::uint32_t top, std::uint32_t width,
                  std::uint32_t height) {
  Image part{width, height, {}};
  part.pixels.reserve(kColours * width * height);
  for (std::uint32_t y = top; y < top + height; ++y)
    part.pixels.insert(part.pixels.end(), image.at(y, left), image.at(y, left) + kColours * width);
  return part;
}

/// The room for one tile's feed. See reprise_patches.
struct Patches {
  std::span<float> inputs;
  std::span<std::int32_t> positions;
};

/// Square patches, of which each square block becomes one token by the op `join`.
///
/// Blocks go line by line, and so do the patches within a block. A patch's row has
/// (byte / 255 - mean) / deviation by colour, line and column. It ends in the patch's own line and
/// column, each from 0 at the first to 1 at the last, as the op `resample` takes them. Its position
/// is (0, line, column).
struct PatchFormat {
  std::uint32_t patch_size = 0;  ///< The pixels along the side of a patch.
  std::uint32_t merge_size = 0;  ///< The patches along the side of a block.
  std::array<float, kColours> mean{};
  std::array<float, kColours> deviation{};

  std::uint32_t token_side() const { return patch_size * merge_size; }
  std::uint32_t token_patches() const { return merge_size * merge_size; }
  std::uint32_t input_width() const { return kColours * patch_size * patch_size + 2; }

  /// Throws Failure unless the image is whole blocks, and fills `patches` exactly.
  void cut(ImageView image, Patches patches) const {
    const std::uint32_t lines = image.height / patch_size;
    const std::uint32_t columns = image.width / patch_size;
    const std::size_t count = std::size_t{lines} * columns;
    if (image.height % token_side() != 0 || image.width % token_side() != 0 ||
        patches.inputs.size() != count * input_width() ||
        patches.positions.size() != count * REPRISE_AXES) {
      throw Failure("a tile's pixels are not the patches that its layout has");
    }
    const auto part_of = [](std::uint32_t index, std::uint32_t all) {
      return static_cast<float>(index) / static_cast<float>(std::max(all - 1, 1U));
    };
    auto input = patches.inputs.begin();
    auto position = patches.positions.begin();
    for (std::uint32_t index = 0; index < count; ++index) {
      const std::uint32_t block = index / token_patches();
      const std::uint32_t across = columns / merge_size;
      const std::uint32_t y = block / across * merge_size + index / merge_size % merge_size;
      const std::uint32_t x = block % across * merge_size + index % merge_size;
      for (std::size_t colour = 0; colour < kColours; ++colour) {
        for (std::uint32_t pixel = 0; pixel < patch_size * patch_size; ++pixel) {
          const std::uint32_t line = y * patch_size + pixel / patch_size;
          const float value = image.at(line, x * patch_size + pixel % patch_size)[colour];
          *input++ = (value / 255 - mean[colour]) / deviation[colour];
        }
      }
      *input++ = part_of(y, lines);
      *input++ = part_of(x, columns);
      for (const std::uint32_t axis : {0U, y, x}) *position++ = static_cast<std::int32_t>(axis);
    }
  }
};

}  // namespace reprise::sdk
