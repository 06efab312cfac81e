// Sixteen stored keys or values as floats. See lanes.hpp on how it is included.
//
// A reader gives the right side of a TileProduct: read(head, group, i, column) is at row group + i,
// where `group` is a multiple of 32 and i is below 32.
#pragma once

#include "kernels.hpp"
#include "lanes.hpp"

namespace reprise::cpu {
namespace {

template <KvLayout Stored>
constexpr std::size_t kKvBlockBytes = kv_row_bytes(Stored, kBlockColumns);

/// Codes i to i + 15 of a Q4_0 or Q8_0 block start at `first`.
template <KvLayout Stored>
[[gnu::always_inline]] inline Lanes load_codes(const std::byte* first, bool second_half) {
  if constexpr (Stored == KvLayout::q8) return load_i8(first);
  return each([&](int part) {
    return to_floats(((Isa::from_i8(part_at(first, part, 1)) >> (second_half ? 4 : 0)) & 15) - 8);
  });
}

/// Rows are dimensions, and columns are tokens.
template <KvLayout Stored>
struct KeyReader {
  static constexpr KvLayout kLayout = Stored;

  [[gnu::always_inline]] static Lanes read(const std::byte* keys, std::size_t /*head_size*/,
                                           std::size_t group, std::size_t i, std::size_t column) {
    if constexpr (Stored == KvLayout::f16)
      return load_f16(keys + 2 * ((group + i) * kPoolPageTokens + column));
    const std::byte* block = keys + kv_row_bytes(Stored, group) * kPoolPageTokens;
    const std::size_t line = 2 + (Stored == KvLayout::q4 ? i % 16 : i);
    return load_codes<Stored>(block + line * kPoolPageTokens + column, i >= 16) *
           load_f16(block + 2 * column);
  }
};

/// Rows are tokens, and columns are dimensions.
template <KvLayout Stored>
struct ValueReader {
  static constexpr KvLayout kLayout = Stored;

  [[gnu::always_inline]] static Lanes read(const std::byte* values, std::size_t head_size,
                                           std::size_t group, std::size_t i, std::size_t column) {
    const std::byte* row = values + (group + i) * kv_row_bytes(Stored, head_size);
    if constexpr (Stored == KvLayout::f16) return load_f16(row + 2 * column);
    const std::byte* block = row + column / kBlockColumns * kKvBlockBytes<Stored>;
    const std::size_t first = 2 + (Stored == KvLayout::q4 ? 0 : column % kBlockColumns);
    const Isa::Floats scale = Isa::spread_f16(load<std::uint16_t>(block));
    return load_codes<Stored>(block + first, column % kBlockColumns != 0) *
           each([&](int) { return scale; });
  }
};

}  // namespace
}  // namespace reprise::cpu
