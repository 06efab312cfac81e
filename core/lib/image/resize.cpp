#include <algorithm>
#include <cmath>

#include "core/lib/image/pixels.hpp"

namespace reprise::vision {
namespace {

/// Keys' cubic with a = -1/2.
double cubic(double distance) {
  const double x = std::abs(distance);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/// The old samples that one new sample is made of.
struct Window {
  Window(std::size_t index, std::size_t old_count, std::size_t new_count) {
    const double step = static_cast<double>(old_count) / static_cast<double>(new_count);
    const double stretch = std::max(step, 1.0);
    const double centre = (static_cast<double>(index) + 0.5) * step;
    first = std::max<long>(std::lround(centre - 2 * stretch), 0);
    const std::size_t end = std::min<std::size_t>(std::lround(centre + 2 * stretch), old_count);
    double total = 0;
    for (std::size_t at = first; at < end; ++at) {
      total += weights.emplace_back(cubic((static_cast<double>(at) + 0.5 - centre) / stretch));
    }
    for (float& weight : weights) weight /= total;
  }

  std::size_t first = 0;
  std::vector<float> weights;
};

/// Resamples the middle axis of values laid out as [outer][count][inner].
std::vector<std::uint8_t> resample(const std::vector<std::uint8_t>& values, std::size_t inner,
                                   std::size_t old_count, std::size_t new_count) {
  std::vector<Window> windows;
  windows.reserve(new_count);
  for (std::size_t index = 0; index < new_count; ++index)
    windows.emplace_back(index, old_count, new_count);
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

}  // namespace

Pixels resize(Pixels pixels, std::uint32_t width, std::uint32_t height) {
  if (width != pixels.width) pixels.values = resample(pixels.values, kColours, pixels.width, width);
  if (height != pixels.height) {
    pixels.values = resample(pixels.values, kColours * width, pixels.height, height);
  }
  return {width, height, std::move(pixels.values)};
}

}  // namespace reprise::vision
