// How a vision tower wants its input. docs/models.md has the layout.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/lib/image/pixels.hpp"

namespace reprise::vision {

/// In tokens.
struct Grid {
  std::uint32_t rows = 0;
  std::uint32_t columns = 0;
};

struct Patches {
  std::vector<float> inputs;
  std::vector<std::int32_t> positions;
};

struct PatchFormat {
  std::uint32_t patch = 0;  ///< Pixels along the side of a patch,
  std::uint32_t merge = 0;  ///< and patches along that of a token.
  std::array<float, kColours> mean{};
  std::array<float, kColours> deviation{};
  std::uint32_t most_tokens = 0;
  double least_pixels = 0;

  std::uint32_t token_side() const { return patch * merge; }
  std::uint32_t input_width() const { return kColours * patch * patch + 2; }

  /// The nearest shape within the limits. A picture too thin for that is squeezed.
  Grid grid_for(std::uint32_t width, std::uint32_t height) const;
  /// Resizes the picture to the grid first.
  Patches cut(Pixels pixels, Grid grid) const;
};

}  // namespace reprise::vision
