// An image processor of two tiles with a line break between, and the fault that its option names.
#include <atomic>
#include <reprise/image_processor.hpp>

namespace {

using namespace reprise::sdk;

class TwoTiles : public Preprocessor {
 public:
  TwoTiles(const ImageSetup& setup, std::string fault)
      : format_(setup.patch_format()), fault_(std::move(fault)) {}

  ImageTraits traits() const override {
    return {.identity = fault_ == "no identity" ? "" : bytes_of(format_.mean, format_.deviation),
            .summary = "two tiles",
            .scratch_bytes = 1 << 24,
            .input_width = format_.input_width() + (fault_ == "wide" ? 1 : 0),
            .tile_patches = kTokens * format_.token_patches(),
            .tile_tokens = kTokens,
            .picture_tokens = 2 * kTokens};
  }

  ImageLayout lay_out(std::uint32_t width, std::uint32_t height) const override {
    ImageSpan tile{.patch_count = kTokens * format_.token_patches(), .token_count = kTokens};
    if (fault_ == "own positions") tile.positions.resize(std::size_t{kTokens} * REPRISE_AXES);
    ImageLayout layout{1, 2, {tile, {"\n"}, tile}};
    if (fault_ == "too many" && width > 1000 && height > 1000) layout.spans.push_back(tile);
    return layout;
  }

  std::vector<Image> resize(ImageView image) const override {
    if (fault_ == "thin" && image.height == 1) throw Failure("it is too thin");
    const std::uint32_t side = 2 * format_.token_side();
    Image both = reprise::sdk::resize(image, 2 * side, side, kBicubic);
    for (std::size_t at = 0; fault_ == "no blue" && at < both.pixels.size(); at += 3)
      both.pixels[at + 2] = both.pixels[at + 1];
    return {crop(both.view(), 0, 0, side, side), crop(both.view(), side, 0, side, side)};
  }

  void cut(ImageView tile, Patches patches) const override {
    const float before = patches.inputs.back();
    format_.cut(tile, patches);
    if (fault_ == "unwritten") patches.inputs.back() = before;
    if (fault_ == "memory") patches.inputs[0] = static_cast<float>(calls_++);
    if (fault_ == "darker") patches.inputs[0] -= 1;
  }

 private:
  static constexpr std::uint32_t kTokens = 4;

  PatchFormat format_;
  std::string fault_;
  mutable std::atomic<int> calls_ = 0;
};

class Flawed : public ImageProcessor {
 public:
  Manifest manifest() const override {
    return {"flawed", "1", "Two tiles", {{"fault", REPRISE_OPTION_STRING, "", "What is wrong"}}};
  }

  std::unique_ptr<Preprocessor> open(Host host, const ImageSetup& setup) const override {
    if (host.option("fault") == "silent" && setup.attributes.empty()) throw Failure("");
    return std::make_unique<TwoTiles>(setup, host.option("fault"));
  }
};

}  // namespace

REPRISE_PLUGIN(Flawed)
