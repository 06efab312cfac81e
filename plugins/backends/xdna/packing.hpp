// Floats as the kernel's bytes. Both sides of a product pass through `quantize`.
#pragma once

#include <cstdint>
#include <reprise/delegate.hpp>
#include <span>
#include <vector>

#include "device.hpp"
#include "placement.hpp"

namespace reprise::xdna {

/// Pads `values` with zeros to the length of `scratch`, rotates them by a Hadamard matrix, and
/// writes codes `stride` apart. Returns their scale. The kernel has one scale for a whole row,
/// which the few large values would otherwise set; the rotation cancels out in the product.
float quantize(std::span<const float> values, std::span<float> scratch, std::int8_t* codes,
               std::size_t stride);

/// One B on the device, with a scale for each of its columns.
struct Tile {
  Buffer codes;
  std::vector<float> scales;
};

/// The tiles of one run of outputs, for each run of inputs.
using Strip = std::vector<Tile>;

struct Counts {
  std::uint64_t launches = 0;
  std::uint64_t uploads = 0;          ///< Of tiles of weights.
  std::uint64_t dequantizations = 0;  ///< Of strips.
};

using MatrixReader = decltype(sdk::Offer::read_matrix);

/// Fills and uploads the first tiles of `strip`, and adds any that it lacks.
void pack_strip(const Kernel& kernel, const Tiling& tiling, const MatrixReader& read,
                std::size_t index, Strip& strip, Counts& counts);

}  // namespace reprise::xdna
