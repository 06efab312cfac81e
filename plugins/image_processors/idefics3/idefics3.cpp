// Idefics3's pictures, which are also SmolVLM's: square tiles, line by line, and then the whole
// picture squeezed into one more. Text marks each tile, and positions are plain.
//
// The vision graph's attributes are patch_size, merge_size, mean and std, as sdk::PatchFormat takes
// them; tile_size and longest_edge, in pixels; and splits, which is 0 for the last tile alone.
#include <reprise/image_processor.hpp>

namespace {

using namespace reprise::sdk;

/// Raise it whenever equal settings would give other spans or patches.
constexpr std::uint32_t kRevision = 1;
/// The models' own preprocessing goes no further.
constexpr std::uint32_t kLongestEdge = 4096;
constexpr const char* kAroundTile = "<fake_token_around_image>";

struct Size {
  std::uint32_t width;
  std::uint32_t height;
};

/// Keeps the shape, with the shorter side rounded down. The arithmetic is that of the preprocessing
/// that the models were trained with, whose rounding decides the number of tiles.
Size with_longer_side(Size size, std::uint32_t edge) {
  const double ratio = static_cast<double>(size.width) / size.height;
  if (size.width >= size.height) return {edge, static_cast<std::uint32_t>(edge / ratio)};
  return {static_cast<std::uint32_t>(edge * ratio), edge};
}

class Tiling : public Preprocessor {
 public:
  explicit Tiling(const ImageSetup& setup)
      : format_(setup.patch_format()),
        tile_(setup.count("tile_size", kLongestEdge)),
        edge_(setup.count("longest_edge", kLongestEdge)),
        tile_tokens_((tile_ / format_.token_side()) * (tile_ / format_.token_side())),
        splits_(setup.number("splits", 0, 1) != 0) {
    if (tile_ % format_.token_side() != 0)
      throw Failure("the vision encoder's tiles are not whole tokens; download the model again");
    if (setup.token_budget < tile_tokens_) {
      throw Failure("a picture has at least " + std::to_string(tile_tokens_) +
                    " tokens with this model; raise model.picture_tokens to that");
    }
    const std::uint32_t along = tiles_along(edge_ + edge_ % 2);
    most_tiles_ = splits_ ? std::min(setup.token_budget / tile_tokens_, along * along) : 1;
  }

  ImageTraits traits() const override {
    const std::uint64_t side = std::uint64_t{tiles_along(edge_ + 1)} * tile_;
    return {.identity = "idefics3" + bytes_of(kRevision, format_.mean, format_.deviation, tile_,
                                              edge_, splits_, most_tiles_),
            .summary = (most_tiles_ > 1 ? "up to " + std::to_string(most_tiles_) + " tiles and "
                                        : std::string()) +
                       "a thumbnail, each " + std::to_string(tile_tokens_) + " tokens for " +
                       std::to_string(tile_) + " x " + std::to_string(tile_) + " pixels",
            // A resize holds its source, its result and an image between the two.
            .scratch_bytes = 3 * kColours * side * side,
            .input_width = format_.input_width(),
            .tile_patches = tile_tokens_ * format_.token_patches(),
            .tile_tokens = tile_tokens_,
            .picture_tokens = (most_tiles_ > 1 ? most_tiles_ + 1 : 1) * tile_tokens_};
  }

  ImageLayout lay_out(std::uint32_t width, std::uint32_t height) const override {
    const Plan plan = plan_for({width, height});
    ImageLayout layout{plan.rows, plan.columns};
    const auto add_text = [&](std::string text) { layout.spans.push_back({std::move(text)}); };
    const auto add_tile = [&](const std::string& label) {
      add_text(kAroundTile + label);
      layout.spans.push_back(
          {.patch_count = tile_tokens_ * format_.token_patches(), .token_count = tile_tokens_});
    };
    if (plan.is_split()) {
      for (std::uint32_t row = 1; row <= plan.rows; ++row) {
        for (std::uint32_t column = 1; column <= plan.columns; ++column)
          add_tile("<row_" + std::to_string(row) + "_col_" + std::to_string(column) + ">");
        add_text("\n");
      }
      add_text("\n");
    }
    add_tile("<global-img>");
    add_text(kAroundTile);
    return layout;
  }

  std::vector<Image> resize(ImageView image) const override {
    using reprise::sdk::resize;
    const Plan plan = plan_for({image.width, image.height});
    Image whole = resize(image, plan.scaled.width, plan.scaled.height, kLanczos);
    whole = resize(whole.view(), plan.columns * tile_, plan.rows * tile_, kLanczos);
    std::vector<Image> tiles;
    for (std::uint32_t index = 0; plan.is_split() && index < plan.rows * plan.columns; ++index) {
      tiles.push_back(crop(whole.view(), index % plan.columns * tile_, index / plan.columns * tile_,
                           tile_, tile_));
    }
    tiles.push_back(resize(whole.view(), tile_, tile_, kLanczos));
    return tiles;
  }

  void cut(ImageView tile, Patches patches) const override { format_.cut(tile, patches); }

 private:
  /// A picture is scaled to the longest edge, also upwards, and then stretched to whole tiles.
  struct Plan {
    Size scaled;
    std::uint32_t rows = 1;
    std::uint32_t columns = 1;

    bool is_split() const { return rows * columns > 1; }
  };

  std::uint32_t tiles_along(std::uint32_t pixels) const {
    return std::max((pixels + tile_ - 1) / tile_, 1U);
  }

  Plan plan_at(Size size, std::uint32_t edge) const {
    Size scaled = with_longer_side(size, edge);
    std::uint32_t& shorter = size.width >= size.height ? scaled.height : scaled.width;
    shorter = std::max(shorter + shorter % 2, 1U);
    if (!splits_) return {scaled};
    const Size stretched =
        with_longer_side(scaled, tiles_along(std::max(scaled.width, scaled.height)) * tile_);
    return {scaled, tiles_along(stretched.height), tiles_along(stretched.width)};
  }

  /// Takes the model's own longest edge, or the longest of whole tiles that keeps to the budget.
  Plan plan_for(Size size) const {
    Plan plan = plan_at(size, edge_);
    for (std::uint32_t along = tiles_along(edge_); plan.rows * plan.columns > most_tiles_;) {
      if (--along == 0) return {{tile_, tile_}};
      plan = plan_at(size, along * tile_);
    }
    return plan;
  }

  PatchFormat format_;
  std::uint32_t tile_;
  std::uint32_t edge_;
  std::uint32_t tile_tokens_;
  bool splits_;
  std::uint32_t most_tiles_ = 1;  ///< Without the thumbnail.
};

class Idefics3 : public ImageProcessor {
 public:
  Manifest manifest() const override {
    return {"idefics3", REPRISE_VERSION, "Pictures for SmolVLM: square tiles and a thumbnail"};
  }

  std::unique_ptr<Preprocessor> open(Host /*host*/, const ImageSetup& setup) const override {
    return std::make_unique<Tiling>(setup);
  }
};

}  // namespace

REPRISE_PLUGIN(Idefics3)
