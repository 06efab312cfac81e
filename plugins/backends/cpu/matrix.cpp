#include "matrix.hpp"

#include <algorithm>
#include <cstring>
#include <reprise/dequantize.hpp>
#include <vector>

#include "block_writers.hpp"
#include "kernels/input_blocks.hpp"

namespace reprise::cpu {
namespace {

/// One row's share of an integer block of a panel.
class Lane {
 public:
  Lane(const Layout& layout, std::byte* panel, std::size_t block, std::size_t row)
      : layout_(layout), block_(panel + layout.block_offset(block)), row_(row) {
    std::byte* scales = block_ + layout.code_bytes();
    halves_ = (layout.is_grouped() ? panel + layout.header_offset(block) : scales) + 2 * row;
    bytes_ = scales + row;
  }

  void write(const RowBlock& block) const {
    if (layout_.book == Book::iq1) {
      write_iq1_points(block);
    } else if (layout_.has_grid()) {
      write_points_and_signs(block);
    } else {
      write_codes(block);
    }
    if (layout_.scales != Scales::power) std::memcpy(halves_, &block.d, 2);
    if (layout_.has_minimum()) std::memcpy(halves_ + kHalvesBytes, &block.m, 2);
    if (layout_.is_grouped() || layout_.has_only_a()) bytes_[0] = std::byte{block.a};
    if (layout_.is_grouped() && !layout_.has_only_a()) bytes_[kPanelRows] = std::byte{block.b};
  }

  RowBlock read() const {
    RowBlock block{};
    if (layout_.has_grid()) {
      read_points_and_signs(block);
    } else {
      read_codes(block);
    }
    if (layout_.scales != Scales::power) block.d = load<std::uint16_t>(halves_);
    if (layout_.has_minimum()) block.m = load<std::uint16_t>(halves_ + kHalvesBytes);
    if (layout_.is_grouped() || layout_.has_only_a()) block.a = load<std::uint8_t>(bytes_);
    if (layout_.is_grouped() && !layout_.has_only_a())
      block.b = load<std::uint8_t>(bytes_ + kPanelRows);
    return block;
  }

 private:
  void write_codes(const RowBlock& block) const {
    const int low = layout_.low_bits();
    const int high = layout_.high_bits();
    std::uint32_t planes[kBlockQuads] = {};
    for (std::size_t quad = 0; quad < kBlockQuads; ++quad) {
      const auto codes = load<std::uint32_t>(block.codes + 4 * quad);
      planes[quad * low / 8] |= (codes & in_each_byte(low)) << (quad * low % 8);
      if (high > 0)
        planes[low + quad * high / 8] |= ((codes >> low) & in_each_byte(high)) << (quad * high % 8);
    }
    for (int i = 0; i < layout_.planes(); ++i)
      std::memcpy(block_ + i * kPlaneBytes + 4 * row_, planes + i, 4);
  }

  void write_points_and_signs(const RowBlock& block) const {
    unsigned ninths = 0;
    for (std::size_t i = 0; i < kBlockColumns / point_columns(); ++i) {
      block_[i * kPanelRows + row_] = static_cast<std::byte>(block.points[i]);
      ninths |= (block.points[i] >> 8) << i;
    }
    if (layout_.grid_points() == 512)
      block_[layout_.ninths_offset() + row_] = static_cast<std::byte>(ninths);
    std::uint32_t signs = 0;
    for (std::size_t quad = 0; quad < kBlockQuads; ++quad)
      signs |= load<std::uint32_t>(block.codes + 4 * quad) << sign_bit(quad);
    std::memcpy(block_ + layout_.signs_offset() + 4 * row_, &signs, sizeof signs);
  }

  void write_iq1_points(const RowBlock& block) const {
    for (std::size_t octet = 0; octet < 3; ++octet) {
      const auto word =
          static_cast<std::uint16_t>(block.points[octet] | (block.points[3] >> (4 * octet)) << 12);
      std::memcpy(block_ + octet * kHalvesBytes + 2 * row_, &word, sizeof word);
    }
  }

  void read_codes(RowBlock& block) const {
    const int low = layout_.low_bits();
    const int high = layout_.high_bits();
#pragma GCC unroll 8
    for (std::size_t quad = 0; quad < kBlockQuads; ++quad) {
      std::uint32_t codes = fields(quad * low, low);
      if (high > 0) codes |= fields(kBlockQuads * low + quad * high, high) << low;
      std::memcpy(block.codes + 4 * quad, &codes, sizeof codes);
    }
  }

  void read_points_and_signs(RowBlock& block) const {
    for (std::size_t i = 0; i < kBlockColumns / point_columns(); ++i) block.points[i] = point(i);
    if (layout_.book == Book::iq1) return;
    for (std::size_t quad = 0; quad < kBlockQuads; ++quad) {
      const std::uint32_t signs =
          fields(layout_.signs_offset() / kPlaneBytes * 8 + sign_bit(quad), 1);
      std::memcpy(block.codes + 4 * quad, &signs, sizeof signs);
    }
  }

  std::size_t point_columns() const { return layout_.has_octets() ? 8 : 4; }
  std::size_t sign_bit(std::size_t quad) const {
    return layout_.has_octets() ? quad % 2 * 4 + quad / 2 : quad;
  }

  /// `count` bits from bit `first` of the planes, for the four columns of a quad, each in its byte.
  std::uint32_t fields(std::size_t first, int count) const {
    const auto bits = load<std::uint32_t>(block_ + first / 8 * kPlaneBytes + 4 * row_);
    return (bits >> (first % 8)) & in_each_byte(count);
  }

  /// Which point of the grid a quad or an octet has.
  int point(std::size_t index) const {
    if (layout_.book == Book::iq1) {
      const auto word = [&](std::size_t octet) {
        return load<std::uint16_t>(block_ + octet * kHalvesBytes + 2 * row_);
      };
      if (index < 3) return word(index) & 0xFFF;
      return word(0) >> 12 | (word(1) >> 12) << 4 | (word(2) >> 12) << 8;
    }
    const auto byte = [&](std::size_t offset) {
      return std::to_integer<int>(block_[offset + row_]);
    };
    const int ninth =
        layout_.grid_points() == 512 ? (byte(layout_.ninths_offset()) >> index) & 1 : 0;
    return byte(index * kPanelRows) | ninth << 8;
  }

  const Layout& layout_;
  std::byte* block_;
  std::size_t row_;
  std::byte* halves_;
  std::byte* bytes_;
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
      Lane(kLayout, panel, block, row).write(sdk::read_block(Type, stored, block));
    }
  }
}

template <std::size_t... Index>
auto packer_for(reprise_type type, std::index_sequence<Index...> /*all*/) {
  constexpr std::array kPackers = {pack_row<sdk::kTypes[Index].type>...};
  return kPackers.at(sdk::find_type(type) - sdk::kTypes.data());
}

/// Likewise, since a card waits for it. Unrolling makes each block's shifts constants.
template <reprise_type Type>
[[gnu::flatten]] void unpack_row(std::byte* panel, std::size_t row, std::size_t columns,
                                 std::byte* stored) {
  static constexpr Layout kLayout = layout_of(Type);
  constexpr sdk::TypeInfo kType = *sdk::find_type(Type);
  constexpr std::size_t kBlocks = kType.block_values / kBlockColumns;
  for (std::size_t at = 0; at < columns / kType.block_values; ++at) {
    std::uint8_t bytes[kType.block_bytes] = {};
    if constexpr (kType.is_float()) {
      std::memcpy(bytes, panel + (at * kPanelRows + row) * sizeof bytes, sizeof bytes);
    } else {
#pragma GCC unroll 8
      for (std::size_t index = 0; index < kBlocks; ++index)
        write_block<Type>(Lane(kLayout, panel, at * kBlocks + index, row).read(), index, bytes);
    }
    std::memcpy(stored + at * sizeof bytes, bytes, sizeof bytes);
  }
}

template <std::size_t... Index>
auto unpacker_for(reprise_type type, std::index_sequence<Index...> /*all*/) {
  constexpr std::array kUnpackers = {unpack_row<sdk::kTypes[Index].type>...};
  return kUnpackers.at(sdk::find_type(type) - sdk::kTypes.data());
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

void Matrix::unpack(std::size_t index, std::byte* stored) const {
  const auto unpack_one = unpacker_for(type_, std::make_index_sequence<sdk::kTypes.size()>());
  const std::size_t row_bytes = stored_row_bytes();
  for (std::size_t row = 0; row < std::min(kPanelRows, rows_ - index * kPanelRows); ++row)
    unpack_one(panel(index), row, columns_, stored + row * row_bytes);
}

void Matrix::decode_row(std::size_t row, float* values) const {
  const Layout layout = layout_of(type_);
  std::byte* source = panel(row / kPanelRows);
  if (layout.scales != Scales::none) {
    for (std::size_t block = 0; block < blocks(); ++block) {
      sdk::dequantize(type_, Lane(layout, source, block, row % kPanelRows).read(),
                      values + block * kBlockColumns);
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
