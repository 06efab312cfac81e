// How packed weights lie in memory. The layout is the same for every instruction set.
//
// A matrix is cut into panels of 16 rows, and a panel into blocks of 32 columns. Each vector lane
// serves one row, so no sum ever crosses lanes, and its order cannot depend on the batch.
//
// A float block holds, for each column, the values of the 16 rows.
//
// An integer block holds unsigned codes in planes of 64 bytes, and then its scales. A quad is four
// neighbouring columns; in a plane, row r has bytes 4r to 4r+3, one for each column of a quad.
//   8 bits     plane q is quad q
//   4 bits     plane p has quad 2p in its low nibbles and quad 2p+1 in its high ones
//   5, 6 bits  as 4, then the higher bits of all quads in turn, from each byte's lowest bit up
#pragma once

#include <reprise/tensor.h>

#include <cstddef>
#include <cstdint>

namespace reprise::cpu {

inline constexpr std::size_t kPanelRows = 16;
inline constexpr std::size_t kBlockColumns = 32;
inline constexpr std::size_t kBlockQuads = 8;
inline constexpr std::size_t kPlaneBytes = 64;
inline constexpr std::size_t kGroupBlocks = 8;
inline constexpr std::size_t kHalvesBytes = 2 * kPanelRows;  // one f16 for each row

/// With c = code - zero, a weight is as follows. d and m are f16; a and b are bytes.
enum class Scales {
  none,           ///< a float
  plain,          ///< d c          block: d
  with_minimum,   ///< d c + m      block: d, m
  grouped,        ///< d a c - m b  block: a, b; before each group of 8 blocks: d, m
  grouped_halves  ///< d a c, with b for a in the second half of the block; both are signed
};

struct Layout {
  int bits;
  int zero;
  Scales scales;

  constexpr bool is_grouped() const { return scales >= Scales::grouped; }
  constexpr std::size_t code_bytes() const { return bits * kPlaneBytes; }
  constexpr std::size_t block_bytes() const {
    if (scales == Scales::none) return code_bytes();
    return code_bytes() + (scales == Scales::with_minimum ? 2 : 1) * kHalvesBytes;
  }
  constexpr std::size_t header_bytes() const { return is_grouped() ? 2 * kHalvesBytes : 0; }
  constexpr std::size_t header_offset(std::size_t block) const {
    return block / kGroupBlocks * (header_bytes() + kGroupBlocks * block_bytes());
  }
  constexpr std::size_t block_offset(std::size_t block) const {
    return block * block_bytes() + (block / kGroupBlocks + 1) * header_bytes();
  }
  constexpr std::size_t panel_bytes(std::size_t blocks) const {
    return blocks * block_bytes() + blocks / kGroupBlocks * header_bytes();
  }
};

/// `type` is one of sdk::kTypes.
constexpr Layout layout_of(reprise_type type) {
  switch (type) {
    case REPRISE_Q8_0:
      return {8, 128, Scales::plain};
    case REPRISE_Q4_0:
      return {4, 8, Scales::plain};
    case REPRISE_Q5_0:
      return {5, 16, Scales::plain};
    case REPRISE_Q5_1:
      return {5, 0, Scales::with_minimum};
    case REPRISE_Q4_K:
      return {4, 0, Scales::grouped};
    case REPRISE_Q5_K:
      return {5, 0, Scales::grouped};
    case REPRISE_Q6_K:
      return {6, 32, Scales::grouped_halves};
    case REPRISE_F32:
      return {32, 0, Scales::none};
    default:
      return {16, 0, Scales::none};
  }
}

}  // namespace reprise::cpu
