// Qwen-VL's pictures: one tile that keeps the picture's shape, with M-RoPE positions.
//
// The vision graph's attributes are patch_size, merge_size, mean and std, as sdk::PatchFormat takes
// them, and min_pixels and max_pixels, which bound the tile's area.
#include <reprise/image_processor.hpp>

namespace {

using namespace reprise::sdk;

class VariableGrid : public Preprocessor {
 public:
  explicit VariableGrid(const ImageSetup& setup)
      : format_(setup.patch_format()),
        least_pixels_(setup.number("min_pixels", 0, 1e15)),
        has_axes_(setup.position_axes == REPRISE_AXES) {
    const double area = format_.token_side() * format_.token_side();
    const double trained = setup.number("max_pixels", area, 1e15) / area;
    most_tokens_ = static_cast<std::uint32_t>(std::min<double>(setup.token_budget, trained));
  }

  ImageTraits traits() const override {
    const std::uint32_t patches = most_tokens_ * format_.token_patches();
    const std::string side = std::to_string(format_.token_side());
    // The encoder's weights settle the sizes, and the limits act only through the grid.
    return {.identity = bytes_of(format_.mean, format_.deviation) + (has_axes_ ? "" : "plain"),
            .summary = "up to " + std::to_string(most_tokens_) + " tokens each, of " + side +
                       " x " + side + " pixels",
            .scratch_bytes = 2 * std::uint64_t{patches} * format_.input_width(),
            .input_width = format_.input_width(),
            .tile_patches = patches,
            .tile_tokens = most_tokens_,
            .picture_tokens = most_tokens_};
  }

  /// A token lies at (0, its row, its column), so the text goes on after the longer side. A model
  /// with one axis would see all of them in one place, so there they follow one another.
  ImageLayout lay_out(std::uint32_t width, std::uint32_t height) const override {
    const auto [rows, columns] = grid_for(width, height);
    ImageSpan tile{.patch_count = rows * columns * format_.token_patches(),
                   .token_count = rows * columns};
    for (std::uint32_t token = 0; has_axes_ && token < tile.token_count; ++token) {
      for (const std::uint32_t axis : {0U, token / columns, token % columns})
        tile.positions.push_back(static_cast<std::int32_t>(axis));
    }
    return {rows, columns, {std::move(tile)}};
  }

  std::vector<Image> resize(ImageView image) const override {
    const auto [rows, columns] = grid_for(image.width, image.height);
    const std::uint32_t side = format_.token_side();
    std::vector<Image> tiles;
    tiles.push_back(reprise::sdk::resize(image, columns * side, rows * side, kBicubic));
    return tiles;
  }

  void cut(ImageView tile, Patches patches) const override { format_.cut(tile, patches); }

 private:
  /// The rows and columns of tokens that come nearest to the picture's size within the limits. A
  /// picture that is too thin for that is squeezed.
  std::pair<std::uint32_t, std::uint32_t> grid_for(std::uint32_t width,
                                                   std::uint32_t height) const {
    const double side = format_.token_side();
    const double pixels = static_cast<double>(width) * height;
    // Halves go to the even neighbour, as in the preprocessing that the models were trained with.
    double rows = std::nearbyint(height / side);
    double columns = std::nearbyint(width / side);
    if (rows * columns * side * side < least_pixels_) {
      const double factor = std::sqrt(least_pixels_ / pixels);
      rows = std::ceil(height * factor / side);
      columns = std::ceil(width * factor / side);
    }
    if (rows * columns > most_tokens_) {
      const double factor = std::sqrt(pixels / (most_tokens_ * side * side));
      rows = std::floor(height / factor / side);
      columns = std::floor(width / factor / side);
    }
    const auto within = [](double count, std::uint32_t most) {
      return static_cast<std::uint32_t>(std::clamp<double>(count, 1, most));
    };
    const std::uint32_t lines = within(rows, most_tokens_);
    return {lines, within(columns, most_tokens_ / lines)};
  }

  PatchFormat format_;
  double least_pixels_;
  bool has_axes_;
  std::uint32_t most_tokens_ = 0;
};

class QwenVl : public ImageProcessor {
 public:
  Manifest manifest() const override {
    return {"qwen-vl", REPRISE_VERSION, "Pictures for Qwen: a grid of any shape, with M-RoPE"};
  }

  std::unique_ptr<Preprocessor> open(Host /*host*/, const ImageSetup& setup) const override {
    return std::make_unique<VariableGrid>(setup);
  }
};

}  // namespace

REPRISE_PLUGIN(QwenVl)
