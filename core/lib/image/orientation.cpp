#include "core/lib/image/orientation.hpp"

#include <algorithm>

namespace reprise::image {
namespace {

/// Reads an unsigned number of `size` bytes. It is 0 beyond the end.
std::uint32_t number_at(std::string_view bytes, std::uint64_t offset, std::size_t size, bool big) {
  if (offset + size > bytes.size()) return 0;
  std::uint32_t value = 0;
  for (std::size_t index = 0; index < size; ++index) {
    value =
        value << 8 | static_cast<unsigned char>(bytes[offset + (big ? index : size - 1 - index)]);
  }
  return value;
}

constexpr std::string_view kExif("Exif\0\0", 6);

/// The TIFF structure in a WebP file's Exif chunk; or empty.
std::string_view exif_of_webp(std::string_view file) {
  for (std::uint64_t at = 12; at + 8 <= file.size();) {
    const std::uint64_t length = number_at(file, at + 4, 4, false);
    const std::string_view body = file.substr(at + 8, length);
    if (file.substr(at, 4) == "EXIF")
      return body.substr(body.starts_with(kExif) ? kExif.size() : 0);
    at += 8 + length + length % 2;
  }
  return {};
}

/// The TIFF structure in a JPEG file's Exif segment; or empty.
std::string_view exif_of_jpeg(std::string_view file) {
  constexpr std::uint32_t kExifMarker = 0xFFE1;
  constexpr std::uint32_t kScanMarker = 0xFFDA;
  for (std::size_t at = 2; at + 4 <= file.size();) {
    const std::uint32_t marker = number_at(file, at, 2, true);
    const std::uint32_t length = number_at(file, at + 2, 2, true);
    if (marker == kScanMarker || length < 2) break;
    const std::string_view body = file.substr(at + 4, length - 2);
    if (marker == kExifMarker && body.starts_with(kExif)) return body.substr(kExif.size());
    at += 2 + length;
  }
  return {};
}

std::uint32_t orientation_in(std::string_view tiff) {
  constexpr std::uint32_t kOrientationTag = 0x112;
  constexpr std::uint64_t kEntryBytes = 12;
  const bool big = tiff.starts_with("MM");
  const std::uint64_t directory = number_at(tiff, 4, 4, big);
  for (std::uint32_t index = number_at(tiff, directory, 2, big); index-- > 0;) {
    const std::uint64_t entry = directory + 2 + index * kEntryBytes;
    if (number_at(tiff, entry, 2, big) == kOrientationTag)
      return number_at(tiff, entry + 8, 2, big);
  }
  return 1;
}

}  // namespace

Pixels upright(Pixels pixels, std::string_view file) {
  const std::uint32_t orientation =
      orientation_in(file.starts_with("RIFF") ? exif_of_webp(file) : exif_of_jpeg(file));
  if (orientation < 2 || orientation > 8) return pixels;
  // Of the stored picture's axes.
  const bool swapped = orientation >= 5;
  const bool x_reversed = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool y_reversed =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;

  Pixels shown{swapped ? pixels.height : pixels.width, swapped ? pixels.width : pixels.height};
  shown.values.resize(pixels.values.size());
  std::uint8_t* next = shown.values.data();
  for (std::size_t line = 0; line < shown.height; ++line) {
    for (std::size_t column = 0; column < shown.width; ++column) {
      const std::size_t y = swapped ? column : line;
      const std::size_t x = swapped ? line : column;
      next = std::copy_n(
          pixels.at(y_reversed ? pixels.height - 1 - y : y, x_reversed ? pixels.width - 1 - x : x),
          kColours, next);
    }
  }
  return shown;
}

}  // namespace reprise::image
