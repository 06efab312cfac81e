#include "matrix.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/input_blocks.hpp"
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
  }

  void write(const RowBlock& block) const {
    std::uint32_t planes[kBlockQuads] = {};
    for (std::size_t quad = 0; quad < kBlockQuads; ++quad) {
      const auto codes = load<std::uint32_t>(block.codes + 4 * quad);
      if (layout_.bits == 8) {
        planes[quad] = codes;
        continue;
      }
      planes[quad / 2] |= (codes & kNibbles) << (quad % 2 * 4);
      planes[4 + high_bit(quad) / 8] |= ((codes >> 4) & kNibbles) << (high_bit(quad) % 8);
    }
    for (int i = 0; i < layout_.bits; ++i) std::memcpy(planes_ + i * kPlaneBytes, planes + i, 4);
    std::memcpy(halves_, &block.d, 2);
    if (layout_.scales != Scales::plain) std::memcpy(halves_ + kHalvesBytes, &block.m, 2);
    if (layout_.is_grouped()) {
      bytes_[0] = std::byte{block.a};
      bytes_[kPanelRows] = std::byte{block.b};
    }
  }

  void decode(float* values) const {
    const float d = sdk::from_f16(load<std::uint16_t>(halves_));
    float scales[2] = {d, d};
    float minimum = 0;
    if (layout_.scales != Scales::plain) {
      minimum = sdk::from_f16(load<std::uint16_t>(halves_ + kHalvesBytes));
    }
    if (layout_.is_grouped()) {
      const float a = load<std::int8_t>(bytes_);
      const float b = load<std::int8_t>(bytes_ + kPanelRows);
      scales[0] = d * a;
      scales[1] = d * (layout_.scales == Scales::grouped_halves ? b : a);
      minimum *= -b;
    }
    for (std::size_t i = 0; i < kBlockColumns; ++i) {
      values[i] = scales[i / 16] * static_cast<float>(code(i) - layout_.zero) + minimum;
    }
  }

 private:
  static constexpr std::uint32_t kNibbles = 0x0F0F0F0F;

  std::size_t high_bit(std::size_t quad) const { return quad * (layout_.bits - 4); }

  int code(std::size_t column) const {
    const std::size_t quad = column / 4;
    const auto in_plane = [&](std::size_t plane) {
      return std::to_integer<int>(planes_[plane * kPlaneBytes + column % 4]);
    };
    if (layout_.bits == 8) return in_plane(quad);
    const int low = (in_plane(quad / 2) >> (quad % 2 * 4)) & 15;
    if (layout_.bits == 4) return low;
    const int high = in_plane(4 + high_bit(quad) / 8) >> (high_bit(quad) % 8);
    return (low | high << 4) & ((1 << layout_.bits) - 1);
  }

  const Layout& layout_;
  std::byte* planes_;
  std::byte* halves_;
  std::byte* bytes_;
};

template <std::size_t Bytes>
void spread_floats(const std::uint8_t* stored, std::size_t columns, std::byte* lane) {
  for (std::size_t i = 0; i < columns; ++i) {
    std::memcpy(lane + i * kPanelRows * Bytes, stored + i * Bytes, Bytes);
  }
}

}  // namespace

void Matrix::pack(const sdk::Tensor& tensor, std::size_t index) const {
  const Layout layout = layout_of(type_);
  const std::size_t rows = std::min(kPanelRows, rows_ - index * kPanelRows);
  const std::size_t row_bytes = tensor.row_bytes();
  std::byte* target = panel(index);
  std::vector<std::uint8_t> stored(rows * row_bytes);
  tensor.read(index * kPanelRows, rows, stored.data());
  for (std::size_t row = 0; row < rows; ++row) {
    const std::uint8_t* source = stored.data() + row * row_bytes;
    if (layout.bits == 32) {
      spread_floats<4>(source, columns_, target + 4 * row);
    } else if (layout.bits == 16) {
      spread_floats<2>(source, columns_, target + 2 * row);
    } else {
      for (std::size_t block = 0; block < blocks(); ++block) {
        Lane(layout, target, block, row).write(read_block(type_, source, block));
      }
    }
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
