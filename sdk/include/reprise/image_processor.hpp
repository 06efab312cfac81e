// The base class of an image processor. image_processor.h has the contract, and image.hpp the
// blocks that most processors are made of.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph.hpp"
#include "image.hpp"
#include "image_processor.h"
#include "plugin.hpp"

namespace reprise::sdk {

/// See reprise_image_setup. Its functions throw Failure for an attribute that is missing or out of
/// range.
struct ImageSetup {
  Attributes attributes;
  std::uint32_t token_budget = 0;
  std::uint32_t position_axes = 1;

  double number(const std::string& name, double least, double most, std::size_t index = 0) const {
    const auto found = attributes.find(name);
    if (found == attributes.end() || index >= found->second.size() ||
        !(found->second[index] >= least && found->second[index] <= most)) {
      throw Failure("the vision encoder's " + name +
                    " is missing or out of range; download the model again");
    }
    return found->second[index];
  }
  std::uint32_t count(const std::string& name, std::uint32_t most) const {
    return static_cast<std::uint32_t>(number(name, 1, most));
  }

  /// From the attributes patch_size, merge_size, mean and std.
  PatchFormat patch_format() const {
    PatchFormat format{count("patch_size", 256), count("merge_size", 8)};
    for (std::size_t colour = 0; colour < kColours; ++colour) {
      format.mean.at(colour) = static_cast<float>(number("mean", -10, 10, colour));
      format.deviation.at(colour) = static_cast<float>(number("std", 1e-3, 1e3, colour));
    }
    return format;
  }
};

/// See reprise_image_traits.
struct ImageTraits {
  std::string identity;
  std::string summary;
  std::uint64_t scratch_bytes = 0;
  std::uint32_t input_width = 0;
  std::uint32_t tile_patches = 0;
  std::uint32_t tile_tokens = 0;
  std::uint32_t picture_tokens = 0;
};

/// The bytes of these numbers, or arrays of numbers, for an identity.
template <class... Values>
std::string bytes_of(const Values&... values) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  return bytes;
}

/// See reprise_image_span. It is a tile unless it has text.
struct ImageSpan {
  std::string text = {};
  std::uint32_t patch_count = 0;
  std::uint32_t token_count = 0;
  std::vector<std::int32_t> positions = {};

  bool is_tile() const { return text.empty(); }
  bool operator==(const ImageSpan&) const = default;
};

/// See reprise_image_layout.
struct ImageLayout {
  std::uint32_t rows = 0;
  std::uint32_t columns = 0;
  std::vector<ImageSpan> spans = {};

  bool operator==(const ImageLayout&) const = default;
};

/// A processor that is set up for one model. Several threads may call it at once.
class Preprocessor {
 public:
  virtual ~Preprocessor() = default;

  virtual ImageTraits traits() const = 0;
  virtual ImageLayout lay_out(std::uint32_t width, std::uint32_t height) const = 0;
  /// An image for each tile of the layout, in its order.
  virtual std::vector<Image> resize(ImageView image) const = 0;
  virtual void cut(ImageView tile, Patches patches) const = 0;
};

class ImageProcessor : public Plugin {
 public:
  virtual std::unique_ptr<Preprocessor> open(Host host, const ImageSetup& setup) const = 0;

  const void* find_interface(std::string_view id) const override {
    return id == REPRISE_IMAGE_PROCESSOR_INTERFACE ? &table_ : nullptr;
  }

 private:
  struct Opened {
    std::unique_ptr<Preprocessor> preprocessor;
    ImageTraits traits;
  };

  static void require_whole(bool is_whole) {
    if (!is_whole) throw Failure("a struct of the host's is too short; update Reprise");
  }

  static const Opened& opened(const reprise_preprocessor* handle) {
    return *reinterpret_cast<const Opened*>(handle);
  }

  static reprise_status call_open(const reprise_image_processor* table, const reprise_host* host,
                                  const reprise_image_setup* setup, reprise_preprocessor** result,
                                  reprise_error* error) {
    return guarded(error, [&] {
      require_whole(REPRISE_HAS(setup, reprise_image_setup, position_axes));
      auto preprocessor =
          static_cast<const ImageProcessor*>(table->context)
              ->open(Host(host), {import_attributes(setup->attributes, setup->attribute_count),
                                  setup->token_budget, setup->position_axes});
      ImageTraits traits = preprocessor->traits();
      *result = reinterpret_cast<reprise_preprocessor*>(
          new Opened{std::move(preprocessor), std::move(traits)});
    });
  }

  static void call_close(reprise_preprocessor* handle) { delete reinterpret_cast<Opened*>(handle); }

  static void call_traits(const reprise_preprocessor* handle, reprise_image_traits* result) {
    const ImageTraits& it = opened(handle).traits;
    const reprise_image_traits known{sizeof known,       it.identity.data(), it.identity.size(),
                                     it.summary.c_str(), it.scratch_bytes,   it.input_width,
                                     it.tile_patches,    it.tile_tokens,     it.picture_tokens};
    write_sized(known, result);
  }

  static reprise_status call_lay_out(const reprise_preprocessor* handle, std::uint32_t width,
                                     std::uint32_t height, reprise_image_layout* result,
                                     reprise_error* error) {
    return guarded(error, [&] {
      require_whole(REPRISE_HAS(result, reprise_image_layout, columns));
      const ImageLayout layout = opened(handle).preprocessor->lay_out(width, height);
      result->rows = layout.rows;
      result->columns = layout.columns;
      for (const ImageSpan& span : layout.spans) {
        const bool is_plain = span.positions.empty();
        if (!is_plain && span.positions.size() != std::size_t{span.token_count} * REPRISE_AXES)
          throw Failure("a tile's positions are not those of its tokens");
        const reprise_image_span view{sizeof view, span.is_tile() ? nullptr : span.text.c_str(),
                                      span.patch_count, span.token_count,
                                      is_plain ? nullptr : span.positions.data()};
        result->append(result, &view);
      }
    });
  }

  static reprise_status call_resize(const reprise_preprocessor* handle, const reprise_image* image,
                                    reprise_resized_image** result, reprise_error* error) {
    return guarded(error, [&] {
      require_whole(REPRISE_HAS(image, reprise_image, height));
      const std::span pixels(image->pixels, kColours * image->width * image->height);
      *result = reinterpret_cast<reprise_resized_image*>(new std::vector<Image>(
          opened(handle).preprocessor->resize({image->width, image->height, pixels})));
    });
  }

  static reprise_status call_cut(const reprise_preprocessor* handle,
                                 const reprise_resized_image* resized, std::uint32_t tile,
                                 const reprise_patches* patches, reprise_error* error) {
    return guarded(error, [&] {
      require_whole(REPRISE_HAS(patches, reprise_patches, count));
      const auto& tiles = *reinterpret_cast<const std::vector<Image>*>(resized);
      if (tile >= tiles.size()) throw Failure("`resize` gave fewer tiles than the layout has");
      const auto& [preprocessor, traits] = opened(handle);
      preprocessor->cut(tiles[tile].view(), {{patches->inputs, patches->count * traits.input_width},
                                             {patches->positions, patches->count * REPRISE_AXES}});
    });
  }

  static void call_release(reprise_resized_image* resized) {
    delete reinterpret_cast<std::vector<Image>*>(resized);
  }

  reprise_image_processor table_{sizeof table_, this,        call_open, call_close,  call_traits,
                                 call_lay_out,  call_resize, call_cut,  call_release};
};

}  // namespace reprise::sdk
