#include "matrix.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "kernels/code_books.hpp"
#include "kernels/input_blocks.hpp"
#include "kernels/octet_grids.hpp"
#include "stored_blocks.hpp"

namespace reprise::cpu {
namespace {

/// One row's share of an integer block of a panel.
class Lane {
 public:
  Lane(const Layout& layout, std::byte* panel, std::size_t block, std::size_t row)
      : layout_(layout), planes_(panel + layout.block_offset(block) + 4 * row) {
    std::byte* scales = panel + layout.block_offset(block) + layout.code_bytes();
    halves_ = (layout.is_grouped() ? panel + layout.header_offset(block) : scales) + 2 * row;
    bytes_ = scales + row;
    high_points_ = scales - (kPanelRows - row) * layout.high_point_bytes();
  }

  void write(const RowBlock& block) const {
    const int low = layout_.low_bits();
    const int high = layout_.high_bits();
    std::uint32_t planes[kBlockQuads] = {};
    for (std::size_t quad = 0; quad < kBlockQuads; ++quad) {
      const auto codes = load<std::uint32_t>(block.codes + 4 * quad);
      if (layout_.has_octets()) {
        planes[1] |= (codes >> 2) << (quad % 2 * 4 + quad / 2);
        continue;
      }
      planes[quad * low / 8] |= (codes & in_each_byte(low)) << (quad * low % 8);
      if (high > 0)
        planes[low + quad * high / 8] |= ((codes >> low) & in_each_byte(high)) << (quad * high % 8);
    }
    if (layout_.has_grid()) std::memcpy(planes, block.points, kBlockQuads);
    if (layout_.has_octets()) std::memcpy(planes, block.points, kBlockQuads / 2);
    for (int i = 0; i < layout_.planes(); ++i)
      std::memcpy(planes_ + i * kPlaneBytes, planes + i, 4);
    std::memcpy(high_points_, &block.high_points, layout_.high_point_bytes());
    if (layout_.scales != Scales::power) std::memcpy(halves_, &block.d, 2);
    if (layout_.has_minimum()) std::memcpy(halves_ + kHalvesBytes, &block.m, 2);
    if (layout_.is_grouped() || layout_.has_only_a()) bytes_[0] = std::byte{block.a};
    if (layout_.is_grouped() && !layout_.has_only_a()) bytes_[kPanelRows] = std::byte{block.b};
  }

  void decode(float* values) const {
    for (std::size_t half = 0; half < 2; ++half) {
      const auto [scale, minimum] = scale_and_minimum(half);
      for (std::size_t i = 16 * half; i < 16 * (half + 1); ++i)
        values[i] = scale * static_cast<float>(integer(i)) + minimum;
    }
  }

 private:
  std::pair<float, float> scale_and_minimum(std::size_t half) const {
    if (layout_.scales == Scales::power)
      return {std::bit_cast<float>(std::to_integer<std::uint32_t>(*bytes_) << 23), 0};
    const float d = sdk::from_f16(load<std::uint16_t>(halves_)) * layout_.unit();
    const float m =
        layout_.has_minimum() ? sdk::from_f16(load<std::uint16_t>(halves_ + kHalvesBytes)) : 0;
    const auto byte = [&](std::size_t index) {
      return load<std::int8_t>(bytes_ + index * kPanelRows);
    };
    const auto times = [](float scale, int factor) { return scale * static_cast<float>(factor); };
    switch (layout_.scales) {
      case Scales::grouped:
        return {times(d, byte(0)), -times(m, byte(1))};
      case Scales::grouped_single:
        return {times(d, byte(0)), 0};
      case Scales::grouped_halves:
        return {times(d, byte(half)), 0};
      case Scales::grouped_nibbles:
        return {times(d, byte(half) & 15), -times(m, (byte(half) >> 4) & 15)};
      case Scales::grouped_odd:
        return {times(d, 2 * ((byte(0) >> (4 * half)) & 15) + 1), 0};
      default:
        return {d, m};
    }
  }

  /// `count` bits from bit `first` of one column's bytes in the planes.
  int field(std::size_t column, std::size_t first, int count) const {
    return (std::to_integer<int>(planes_[first / 8 * kPlaneBytes + column % 4]) >> (first % 8)) &
           ((1 << count) - 1);
  }

  /// What the scale multiplies.
  int integer(std::size_t column) const {
    if (layout_.has_octets()) return book_value(layout_.book, octet_nibble(column));
    const std::size_t quad = column / 4;
    const int low = layout_.low_bits();
    const int high = layout_.high_bits();
    const int high_part = high == 0 ? 0 : field(column, kBlockQuads * low + quad * high, high);
    if (layout_.has_grid()) return high_part != 0 ? -magnitude(column) : magnitude(column);
    const int stored = field(column, quad * low, low) | high_part << low;
    return layout_.book == Book::none ? stored - layout_.zero : book_value(layout_.book, stored);
  }

  int magnitude(std::size_t column) const {
    const std::size_t quad = column / 4;
    const int point = field(quad, quad / 4 * 8, 8);
    const std::size_t digit = column % 4 * 3;
    if (layout_.book == Book::iq3_xxs) return kIq3XxsMagnitudes[(kIq3XxsGrid[point] >> digit) & 7];
    return kIq3SMagnitudes[(kIq3SGrid[point | high_point(quad)] >> digit) & 7];
  }

  int octet_nibble(std::size_t column) const {
    const std::size_t octet = column / 8;
    const std::size_t shift = column / 4 % 2 * 4;
    const std::int32_t* points = layout_.book == Book::iq1      ? kOctetTable<Book::iq1>.points
                                 : layout_.book == Book::iq2_xs ? kOctetTable<Book::iq2_xs>.points
                                                                : kOctetTable<Book::iq2_xxs>.points;
    const int level =
        (points[field(octet, 0, 8) | high_point(octet)] >> (column % 4 * 8 + shift)) & 7;
    return layout_.planes() == 1 ? level : level | field(column, 8 + shift + octet, 1) << 2;
  }

  /// The bits above the eighth of a quad's or an octet's point, in their place.
  int high_point(std::size_t index) const {
    const int bits = layout_.high_point_bits();
    std::uint16_t all = 0;
    std::memcpy(&all, high_points_, layout_.high_point_bytes());
    return ((all >> (index * bits)) & ((1 << bits) - 1)) << 8;
  }

  const Layout& layout_;
  std::byte* planes_;
  std::byte* halves_;
  std::byte* bytes_;
  std::byte* high_points_;
};

template <std::size_t Bytes>
void spread_floats(const std::uint8_t* stored, std::size_t columns, std::byte* lane) {
  for (std::size_t i = 0; i < columns; ++i) {
    std::memcpy(lane + i * kPanelRows * Bytes, stored + i * Bytes, Bytes);
  }
}

/// Compiled for each type, since packing is most of the work at a start.
template <reprise_type Type>
[[gnu::flatten]] void pack_row(const std::uint8_t* stored, std::size_t columns, std::byte* panel,
                               std::size_t row) {
  static constexpr Layout kLayout = layout_of(Type);
  if constexpr (kLayout.scales == Scales::none) {
    spread_floats<kLayout.bits / 8>(stored, columns, panel + kLayout.bits / 8 * row);
  } else {
    for (std::size_t block = 0; block < columns / kBlockColumns; ++block) {
      Lane(kLayout, panel, block, row).write(read_block(Type, stored, block));
    }
  }
}

template <std::size_t... Index>
auto packer_for(reprise_type type, std::index_sequence<Index...> /*all*/) {
  constexpr std::array kPackers = {pack_row<sdk::kTypes[Index].type>...};
  return kPackers.at(sdk::find_type(type) - sdk::kTypes.data());
}

}  // namespace

void Matrix::pack(const sdk::Tensor& tensor, std::size_t index) const {
  const auto pack_one = packer_for(type_, std::make_index_sequence<sdk::kTypes.size()>());
  const std::size_t rows = std::min(kPanelRows, rows_ - index * kPanelRows);
  const std::size_t row_bytes = tensor.row_bytes();
  std::byte* target = panel(index);
  std::vector<std::uint8_t> stored(rows * row_bytes);
  tensor.read(index * kPanelRows, rows, stored.data());
  for (std::size_t row = 0; row < rows; ++row) {
    pack_one(stored.data() + row * row_bytes, columns_, target, row);
  }
}

void Matrix::decode_row(std::size_t row, float* values) const {
  const Layout layout = layout_of(type_);
  std::byte* source = panel(row / kPanelRows);
  if (layout.scales != Scales::none) {
    for (std::size_t block = 0; block < blocks(); ++block) {
      Lane(layout, source, block, row % kPanelRows).decode(values + block * kBlockColumns);
    }
    return;
  }
  for (std::size_t i = 0; i < columns_; ++i) {
    const std::byte* value = source + (i * kPanelRows + row % kPanelRows) * layout.bits / 8;
    values[i] = type_ == REPRISE_F32   ? load<float>(value)
                : type_ == REPRISE_F16 ? sdk::from_f16(load<std::uint16_t>(value))
                                       : sdk::from_bf16(load<std::uint16_t>(value));
  }
}

}  // namespace reprise::cpu
