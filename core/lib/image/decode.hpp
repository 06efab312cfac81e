// Decodes a picture's file into the pixels that a viewer would show. libspng, libjpeg-turbo and
// libwebp do that, since they get security fixes and give Python's pixels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace reprise::image {

inline constexpr std::uint64_t kMostPixels = 40'000'000;
inline constexpr std::uint64_t kLongestSide = 65535;  ///< It bounds what a resize takes on the way.
inline constexpr std::size_t kColours = 3;

struct Pixels {
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  std::vector<std::uint8_t> values;  ///< Red, green and blue, line by line.

  const std::uint8_t* at(std::size_t y, std::size_t x) const {
    return &values[(y * width + x) * kColours];
  }
};

/// Decodes a PNG, JPEG or WebP file, turns it upright, and lays it on white where it is
/// transparent. `admit` is told the number of pixels before any is allocated, and may throw.
///
/// Throws Error, with a sentence about "it" that the caller completes, for another format, a CMYK
/// JPEG, an animated WebP, a file that is corrupt or cut short, and one beyond the limits above.
Pixels decode(std::string_view file, const std::function<void(std::uint64_t)>& admit);

}  // namespace reprise::image
