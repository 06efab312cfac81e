#include "packing.hpp"

#include <algorithm>
#include <cmath>

namespace reprise::xdna {
namespace {

/// Over runs as long as the largest power of two that divides the length. Returns the factor by
/// which the result is too large.
float apply_hadamard(std::span<float> values) {
  const std::size_t run = values.size() & (~values.size() + 1);
  for (std::size_t gap = 1; gap < run; gap *= 2) {
    for (std::size_t start = 0; start < values.size(); start += 2 * gap) {
      for (std::size_t i = start; i < start + gap; ++i) {
        const float sum = values[i] + values[i + gap];
        values[i + gap] = values[i] - values[i + gap];
        values[i] = sum;
      }
    }
  }
  return std::sqrt(static_cast<float>(run));
}

}  // namespace

float quantize(std::span<const float> values, std::span<float> scratch, std::int8_t* codes,
               std::size_t stride) {
  std::fill(std::copy(values.begin(), values.end(), scratch.begin()), scratch.end(), 0.0F);
  const float gain = apply_hadamard(scratch);
  float largest = 0;
  bool is_finite = true;
  for (const float value : scratch) {
    largest = std::max(largest, std::abs(value));
    is_finite &= std::isfinite(value);
  }
  // A value that is not a number must spoil the result, so that the host can tell.
  if (!is_finite) return NAN;
  const float inverse = largest > 0x1p-100F ? 127 / largest : 0;
  for (std::size_t i = 0; i < scratch.size(); ++i) {
    const float scaled = scratch[i] * inverse;
    codes[i * stride] = static_cast<std::int8_t>(scaled + std::copysign(0.5F, scaled));
  }
  return largest / 127 / gain;
}

void pack_strip(const Kernel& kernel, const Tiling& tiling, const MatrixReader& read,
                std::size_t index, Strip& strip, Counts& counts) {
  const Shape& shape = kernel.shape();
  while (strip.size() < tiling.input_tiles) {
    strip.push_back({kernel.new_b(), std::vector<float>(shape.outputs)});
  }
  std::vector<float> row(tiling.inputs);
  std::vector<float> scratch(shape.inputs);
  const std::size_t first = index * shape.outputs;
  // Columns beyond the matrix keep whatever they hold: nobody reads their results.
  for (std::size_t column = 0; column < std::min(shape.outputs, tiling.outputs - first); ++column) {
    read(first + column, 1, row.data());
    for (std::size_t i = 0; i < tiling.input_tiles; ++i) {
      const auto rest = std::span(row).subspan(i * shape.inputs);
      strip[i].scales[column] = quantize(rest.first(std::min(rest.size(), shape.inputs)), scratch,
                                         &strip[i].codes.as<std::int8_t>()[column], shape.outputs);
    }
  }
  for (std::size_t i = 0; i < tiling.input_tiles; ++i) strip[i].codes.sync(XDNA_TO_DEVICE);
  counts.uploads += tiling.input_tiles;
  ++counts.dequantizations;
}

}  // namespace reprise::xdna
