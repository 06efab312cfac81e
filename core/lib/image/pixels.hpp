// From a picture's file to pixels of the size that a model wants.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::vision {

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

/// Either alphabet, with or without padding and line ends. Throws Error, saying what "it" is.
std::string decode_base64(std::string_view text);

/// A PNG, JPEG or WebP file as a viewer shows it: upright, and on white. `admit` is told the number
/// of pixels before any is allocated, and may throw. Throws Error, saying what "it" is.
Pixels decode(std::string_view file, const std::function<void(std::uint64_t)>& admit);

/// Turns and mirrors as the Exif data of a JPEG or WebP file says, if it has any.
Pixels upright(Pixels pixels, std::string_view file);

/// Bicubic, and antialiased when shrinking, as the models were trained.
Pixels resize(Pixels pixels, std::uint32_t width, std::uint32_t height);

}  // namespace reprise::vision
