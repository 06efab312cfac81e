// An image processor: every picture is squeezed into one square, as for PaliGemma, and may be
// followed by some text. A family asks for it with `graph.image_processor = "square"`.
#include <reprise/image_processor.hpp>

using namespace reprise::sdk;

class OneSquare : public Preprocessor {
 public:
  OneSquare(const ImageSetup& setup, std::string after)
      : format_(setup.patch_format()), after_(std::move(after)) {
    while (side_ * side_ > setup.token_budget) --side_;
  }

  ImageTraits traits() const override {
    const std::uint32_t tokens = side_ * side_;
    const std::uint32_t patches = tokens * format_.token_patches();
    return {.identity = bytes_of(format_.mean, format_.deviation) + after_,
            .summary = std::to_string(tokens) + " tokens each",
            // Between its two passes, `resize` holds the new width at the old height.
            .scratch_bytes = kColours * side_ * format_.token_side() * 2 * 65535,
            .input_width = format_.input_width(),
            .tile_patches = patches,
            .tile_tokens = tokens,
            .picture_tokens = tokens};
  }

  ImageLayout lay_out(std::uint32_t /*width*/, std::uint32_t /*height*/) const override {
    const std::uint32_t tokens = side_ * side_;
    ImageLayout layout{side_, side_};
    layout.spans.push_back(
        {.patch_count = tokens * format_.token_patches(), .token_count = tokens});
    if (!after_.empty()) layout.spans.push_back({.text = after_});
    return layout;
  }

  std::vector<Image> resize(ImageView image) const override {
    const std::uint32_t pixels = side_ * format_.token_side();
    return {reprise::sdk::resize(image, pixels, pixels, kBicubic)};
  }

  void cut(ImageView tile, Patches patches) const override { format_.cut(tile, patches); }

 private:
  PatchFormat format_;
  std::string after_;
  std::uint32_t side_ = 8;  // in tokens
};

class Square : public ImageProcessor {
 public:
  Manifest manifest() const override {
    return {"square",
            "1.0",
            "Every picture as one square",
            {{"after", REPRISE_OPTION_STRING, "", "Text that follows each picture"}}};
  }

  std::unique_ptr<Preprocessor> open(Host host, const ImageSetup& setup) const override {
    return std::make_unique<OneSquare>(setup, host.option("after"));
  }
};

REPRISE_PLUGIN(Square)
