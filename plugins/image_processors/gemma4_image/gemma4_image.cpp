// Gemma 4's pictures: one tile between two marks, with plain positions. Every picture is scaled, up
// or down, to the most tokens that keep its shape within one of the budgets that the models know.
//
// The vision graph's attributes are patch_size, merge_size, mean and std, as sdk::PatchFormat takes
// them; tokens, the model's own budget; colours_last, which is 1 if a patch's row goes by line,
// column and colour; and table_size, the number of rows in each table of positions.
//
// A patch's row ends in two points for the op `resample`: that of its column, and that of its line.
// Each is the place of that row of a table, whose rows are laid out as the smallest square.
#include <reprise/image_processor.hpp>

namespace {

using namespace reprise::sdk;

/// Raise it whenever equal settings would give other spans or patches.
constexpr std::uint32_t kRevision = 1;
constexpr std::array<std::uint32_t, 5> kBudgets{70, 140, 280, 560, 1120};
constexpr std::uint32_t kLongestSide = 65535;

/// `asked` is 0 for the model's own budget, which gives way to the user's limit.
std::uint32_t choose_budget(const ImageSetup& setup, std::uint32_t asked) {
  const std::uint32_t least = asked != 0 ? asked : kBudgets.front();
  if (asked != 0 && std::ranges::count(kBudgets, asked) == 0)
    throw Failure("its option tokens must be 70, 140, 280, 560 or 1120; set one of those");
  if (setup.token_budget < least) {
    throw Failure("a picture has up to " + std::to_string(least) +
                  " tokens; raise model.picture_tokens to that");
  }
  if (asked != 0) return asked;
  const std::uint32_t own = setup.count("tokens", kBudgets.back());
  if (own <= setup.token_budget) return own;
  return *std::prev(std::ranges::upper_bound(kBudgets, setup.token_budget));
}

class FilledBudget : public Preprocessor {
 public:
  FilledBudget(const ImageSetup& setup, std::uint32_t budget)
      : format_(setup.patch_format()),
        budget_(budget),
        are_colours_last_(setup.number("colours_last", 0, 1) != 0) {
    const std::uint32_t table_size = setup.count("table_size", 1U << 24);
    if (budget_ * format_.merge_size > table_size) {
      throw Failure("the vision encoder has too few positions for " + std::to_string(budget_) +
                    " tokens; lower model.picture_tokens");
    }
    table_side_ = static_cast<std::uint32_t>(std::ceil(std::sqrt(table_size)));
  }

  ImageTraits traits() const override {
    const std::uint64_t side = format_.token_side();
    return {.identity = "gemma4" + bytes_of(kRevision, format_.mean, format_.deviation),
            .summary = "up to " + std::to_string(budget_) + " tokens each, of " +
                       std::to_string(side) + " x " + std::to_string(side) + " pixels",
            // Between its two passes, a thin picture is a token wide and as tall as it came.
            .scratch_bytes = kColours * side * (2 * side * budget_ + kLongestSide),
            .input_width = input_width(),
            .tile_patches = budget_ * format_.token_patches(),
            .tile_tokens = budget_,
            .picture_tokens = budget_};
  }

  ImageLayout lay_out(std::uint32_t width, std::uint32_t height) const override {
    const auto [rows, columns] = grid_for(width, height);
    const ImageSpan tile{.patch_count = rows * columns * format_.token_patches(),
                         .token_count = rows * columns};
    return {rows, columns, {{"<|image>"}, tile, {"<image|>"}}};
  }

  std::vector<Image> resize(ImageView image) const override {
    const auto [rows, columns] = grid_for(image.width, image.height);
    const std::uint32_t side = format_.token_side();
    std::vector<Image> tiles;
    tiles.push_back(reprise::sdk::resize(image, columns * side, rows * side, kBicubic));
    return tiles;
  }

  /// Patches come in the order, and with the positions, that sdk::PatchFormat gives them.
  void cut(ImageView tile, Patches patches) const override {
    const std::uint32_t merge = format_.merge_size;
    const std::uint32_t across = tile.width / format_.token_side();
    const std::uint32_t count = tile.height / format_.patch_size * across * merge;
    if (patches.positions.size() != std::size_t{count} * REPRISE_AXES)
      throw Failure("a tile's pixels are not the patches that its layout has");
    auto position = patches.positions.begin();
    for (std::size_t index = 0; index < count; ++index) {
      const std::uint32_t block = index / format_.token_patches();
      const std::uint32_t y = block / across * merge + index / merge % merge;
      const std::uint32_t x = block % across * merge + index % merge;
      write_row(tile, y, x, patches.inputs.subspan(index * input_width(), input_width()));
      for (const std::uint32_t axis : {0U, y, x}) *position++ = static_cast<std::int32_t>(axis);
    }
  }

 private:
  static constexpr std::uint32_t kPointValues = 4;

  std::uint32_t input_width() const {
    return kColours * format_.patch_size * format_.patch_size + kPointValues;
  }

  /// The rows and columns of tokens. The arithmetic is that of the preprocessing that the models
  /// were trained with. A picture that is too thin for one token's side is stretched to it.
  std::pair<std::uint32_t, std::uint32_t> grid_for(std::uint32_t width,
                                                   std::uint32_t height) const {
    const double side = format_.token_side();
    const double factor = std::sqrt(budget_ * side * side / (1.0 * width * height));
    const auto rows = static_cast<std::uint32_t>(factor * height / side);
    const auto columns = static_cast<std::uint32_t>(factor * width / side);
    if (rows == 0) return {1, std::clamp(width / height, 1U, budget_)};
    if (columns == 0) return {std::clamp(height / width, 1U, budget_), 1};
    return {rows, columns};
  }

  void write_row(ImageView tile, std::size_t y, std::size_t x, std::span<float> row) const {
    const std::size_t size = format_.patch_size;
    for (std::size_t pixel = 0; pixel < size * size; ++pixel) {
      const std::uint8_t* colours = tile.at(y * size + pixel / size, x * size + pixel % size);
      for (std::size_t colour = 0; colour < kColours; ++colour) {
        const float value = colours[colour];
        row[are_colours_last_ ? pixel * kColours + colour : colour * size * size + pixel] =
            (value / 255 - format_.mean[colour]) / format_.deviation[colour];
      }
    }
    auto point = row.last(kPointValues).begin();
    const auto last = static_cast<float>(std::max(table_side_ - 1, 1U));
    for (const std::size_t at :
         {x / table_side_, x % table_side_, y / table_side_, y % table_side_})
      *point++ = static_cast<float>(at) / last;
  }

  PatchFormat format_;
  std::uint32_t budget_;
  bool are_colours_last_;
  std::uint32_t table_side_ = 0;
};

class Gemma4Image : public ImageProcessor {
 public:
  Manifest manifest() const override {
    return {"gemma4-image",
            REPRISE_VERSION,
            "Pictures for Gemma 4: a grid of any shape that fills a budget of tokens",
            {{"tokens",
              REPRISE_OPTION_INTEGER,
              "0",
              "The budget of a picture: 70, 140, 280, 560 or 1120; 0 is the model's own",
              {},
              0,
              kBudgets.back()}}};
  }

  std::unique_ptr<Preprocessor> open(Host host, const ImageSetup& setup) const override {
    const auto asked = static_cast<std::uint32_t>(host.integer_option("tokens"));
    return std::make_unique<FilledBudget>(setup, choose_budget(setup, asked));
  }
};

}  // namespace

REPRISE_PLUGIN(Gemma4Image)
