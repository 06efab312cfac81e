#include "core/chat/vision/patches.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace reprise::vision {

Grid PatchFormat::grid_for(std::uint32_t width, std::uint32_t height) const {
  const double side = token_side();
  const double pixels = static_cast<double>(width) * height;
  // Halves go to the even neighbour, as in the preprocessing that the models were trained with.
  double rows = std::nearbyint(height / side);
  double columns = std::nearbyint(width / side);
  const auto shrink = [&] {
    const double factor = std::sqrt(pixels / (most_tokens * side * side));
    rows = std::floor(height / factor / side);
    columns = std::floor(width / factor / side);
  };
  if (rows * columns * side * side < least_pixels) {
    const double factor = std::sqrt(least_pixels / pixels);
    rows = std::ceil(height * factor / side);
    columns = std::ceil(width * factor / side);
  }
  if (rows * columns > most_tokens) shrink();
  const auto within = [](double count, std::uint32_t most) {
    return static_cast<std::uint32_t>(std::clamp<double>(count, 1, most));
  };
  const std::uint32_t lines = within(rows, most_tokens);
  return {lines, within(columns, most_tokens / lines)};
}

Patches PatchFormat::cut(Pixels pixels, Grid grid) const {
  pixels = resize(std::move(pixels), grid.columns * token_side(), grid.rows * token_side());
  const std::uint32_t lines = grid.rows * merge;
  const std::uint32_t columns = grid.columns * merge;
  const auto part_of = [](std::uint32_t index, std::uint32_t count) {
    return static_cast<float>(index) / static_cast<float>(std::max(count - 1, 1U));
  };
  Patches patches;
  patches.inputs.reserve(std::size_t{lines} * columns * input_width());
  for (std::uint32_t index = 0; index < lines * columns; ++index) {
    const std::uint32_t token = index / (merge * merge);
    const std::uint32_t y = token / grid.columns * merge + index / merge % merge;
    const std::uint32_t x = token % grid.columns * merge + index % merge;
    for (std::size_t colour = 0; colour < kColours; ++colour) {
      for (std::uint32_t pixel = 0; pixel < patch * patch; ++pixel) {
        const std::uint32_t line = y * patch + pixel / patch;
        const float value = pixels.at(line, x * patch + pixel % patch)[colour];
        patches.inputs.push_back((value / 255 - mean[colour]) / deviation[colour]);
      }
    }
    patches.inputs.insert(patches.inputs.end(), {part_of(y, lines), part_of(x, columns)});
    patches.positions.insert(patches.positions.end(),
                             {0, static_cast<std::int32_t>(y), static_cast<std::int32_t>(x)});
  }
  return patches;
}

}  // namespace reprise::vision
