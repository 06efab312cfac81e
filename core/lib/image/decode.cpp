#include "core/lib/image/decode.hpp"

#include <fmt/format.h>
#include <spng.h>
#include <turbojpeg.h>
#include <webp/decode.h>

#include <algorithm>
#include <memory>

#include "core/lib/base/error.hpp"
#include "core/lib/image/orientation.hpp"

namespace reprise::image {
namespace {

using Admit = std::function<void(std::uint64_t)>;

/// For a PNG file's text and profiles, which may be compressed.
constexpr std::size_t kMostChunkBytes = 16 << 20;

void check_size(std::uint64_t width, std::uint64_t height, const Admit& admit) {
  if (width * height > kMostPixels || std::max(width, height) > kLongestSide) {
    throw Error(fmt::format(
        "it has {} x {} pixels, and the limits are {} in all and {} a side; scale it down", width,
        height, kMostPixels, kLongestSide));
  }
  admit(width * height);
}

[[noreturn]] void refuse_corrupt(std::string_view format, std::string_view fault) {
  throw Error(
      fmt::format("it is a corrupt or unsupported {} file ({}); save it again", format, fault));
}

/// From four values a pixel, of which the last is its opacity, to three.
std::vector<std::uint8_t> on_white(std::vector<std::uint8_t> values) {
  const std::size_t count = values.size() / 4;
  for (std::size_t pixel = 0; pixel < count; ++pixel) {
    const unsigned alpha = values[pixel * 4 + kColours];
    for (std::size_t colour = 0; colour < kColours; ++colour) {
      values[pixel * kColours + colour] =
          (values[pixel * 4 + colour] * alpha + 255 * (255 - alpha) + 127) / 255;
    }
  }
  values.resize(count * kColours);
  return values;
}

Pixels decode_png(std::string_view file, const Admit& admit) {
  const std::unique_ptr<spng_ctx, void (*)(spng_ctx*)> png(spng_ctx_new(0), spng_ctx_free);
  const auto check = [](int status) {
    if (status != 0) refuse_corrupt("PNG", spng_strerror(status));
  };
  check(spng_set_chunk_limits(png.get(), kMostChunkBytes, kMostChunkBytes));
  check(spng_set_png_buffer(png.get(), file.data(), file.size()));
  spng_ihdr header{};
  check(spng_get_ihdr(png.get(), &header));
  check_size(header.width, header.height, admit);

  const std::size_t count = std::size_t{header.width} * header.height;
  std::vector<std::uint8_t> values(count * 4);
  check(
      spng_decode_image(png.get(), values.data(), values.size(), SPNG_FMT_RGBA8, SPNG_DECODE_TRNS));
  return {header.width, header.height, on_white(std::move(values))};
}

Pixels decode_webp(std::string_view file, const Admit& admit) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(file.data());
  WebPBitstreamFeatures header{};
  if (WebPGetFeatures(bytes, file.size(), &header) != VP8_STATUS_OK)
    refuse_corrupt("WebP", "its header");
  if (header.has_animation != 0) refuse_corrupt("WebP", "an animation");
  check_size(header.width, header.height, admit);

  std::vector<std::uint8_t> values(std::size_t{4} * header.width * header.height);
  if (WebPDecodeRGBAInto(bytes, file.size(), values.data(), values.size(), 4 * header.width) ==
      nullptr) {
    refuse_corrupt("WebP", "its pixels");
  }
  return upright({static_cast<std::uint32_t>(header.width),
                  static_cast<std::uint32_t>(header.height), on_white(std::move(values))},
                 file);
}

Pixels decode_jpeg(std::string_view file, const Admit& admit) {
  const std::unique_ptr<void, int (*)(tjhandle)> jpeg(tjInitDecompress(), tjDestroy);
  const auto check = [&](int status) {
    if (status != 0) refuse_corrupt("JPEG", tjGetErrorStr2(jpeg.get()));
  };
  const auto* bytes = reinterpret_cast<const unsigned char*>(file.data());
  int width = 0;
  int height = 0;
  int subsampling = 0;
  int colour_space = 0;
  check(tjDecompressHeader3(jpeg.get(), bytes, file.size(), &width, &height, &subsampling,
                            &colour_space));
  if (width <= 0 || height <= 0) refuse_corrupt("JPEG", "no picture in it");
  check_size(width, height, admit);

  Pixels pixels{static_cast<std::uint32_t>(width), static_cast<std::uint32_t>(height),
                std::vector<std::uint8_t>(kColours * width * height)};
  // A file that is cut short gives only a warning, and one of endless scans takes minutes.
  check(tjDecompress2(jpeg.get(), bytes, file.size(), pixels.values.data(), width, 0, height,
                      TJPF_RGB, TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS));
  return upright(std::move(pixels), file);
}

}  // namespace

Pixels decode(std::string_view file, const Admit& admit) {
  if (file.starts_with("\x89PNG")) return decode_png(file, admit);
  if (file.starts_with("\xFF\xD8")) return decode_jpeg(file, admit);
  if (file.starts_with("RIFF")) return decode_webp(file, admit);
  const char* found = file.empty()               ? "empty"
                      : file.starts_with("GIF8") ? "a GIF file"
                                                 : "of an unknown format";
  throw Error(fmt::format("it is {}; send a PNG, JPEG or WebP file", found));
}

}  // namespace reprise::image
