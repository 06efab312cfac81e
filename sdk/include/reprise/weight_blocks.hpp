// Takes GGUF's quantized blocks apart, for a backend that packs them in a layout of its own.
// dequantize.hpp says what weights the parts stand for.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "code_books.hpp"
#include "tensor.h"

namespace reprise::sdk {

/// Thirty-two weights of one row. A type leaves zero whatever it does not have.
struct RowBlock {
  static constexpr std::size_t kValues = 32;

  std::uint8_t codes[kValues];  ///< Unsigned. With `points`, 1 for a negative weight.
  std::uint16_t d;              ///< The f16 scale.
  std::uint16_t m;              ///< The f16 minimum, or the scale of minimums.
  std::uint8_t a;               ///< Small integers that multiply those two.
  std::uint8_t b;
  std::uint16_t points[8];  ///< In a grid, for each four weights (a quad) or eight (an octet).
};

namespace weight_blocks {

inline constexpr std::size_t kBlockQuads = 8;
/// The blocks that share a `d`, in the types of 256 weights.
inline constexpr std::size_t kGroupBlocks = 8;

template <class Word>
Word load(const std::uint8_t* bytes) {
  Word word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

/// d, then 32 signed bytes.
inline RowBlock read_q8(const std::uint8_t* stored) {
  RowBlock block{.d = load<std::uint16_t>(stored)};
  for (int i = 0; i < 32; ++i) block.codes[i] = stored[2 + i] ^ 0x80;
  return block;
}

/// d, perhaps m, perhaps 32 fifth bits, then 16 bytes with weights i and i + 16 in their nibbles.
inline RowBlock read_nibbles(const std::uint8_t* stored, bool has_minimum, bool has_fifth_bits) {
  RowBlock block{.d = load<std::uint16_t>(stored)};
  if (has_minimum) block.m = load<std::uint16_t>(stored + 2);
  stored += has_minimum ? 4 : 2;
  const std::uint32_t fifth_bits = has_fifth_bits ? load<std::uint32_t>(stored) : 0;
  stored += has_fifth_bits ? 4 : 0;
  for (int i = 0; i < 16; ++i) {
    block.codes[i] = (stored[i] & 15) | ((fifth_bits >> i) & 1) << 4;
    block.codes[i + 16] = (stored[i] >> 4) | ((fifth_bits >> (i + 16)) & 1) << 4;
  }
  return block;
}

/// d, m, eight 6-bit scales and minimums in 12 bytes, perhaps 32 bytes of fifth bits, then nibbles
/// in which two neighbouring blocks share 32 bytes.
inline RowBlock read_grouped(const std::uint8_t* stored, std::size_t index, bool has_fifth_bits) {
  RowBlock block{.d = load<std::uint16_t>(stored), .m = load<std::uint16_t>(stored + 2)};
  const std::uint8_t* scales = stored + 4 + index % 4;
  block.a = index < 4 ? scales[0] & 63 : (scales[8] & 15) | (scales[0] >> 6) << 4;
  block.b = index < 4 ? scales[4] & 63 : (scales[8] >> 4) | (scales[4] >> 6) << 4;
  const std::uint8_t* nibbles = stored + (has_fifth_bits ? 48 : 16) + index / 2 * 32;
  for (int i = 0; i < 32; ++i) {
    const int fifth_bit = has_fifth_bits ? (stored[16 + i] >> index) & 1 : 0;
    block.codes[i] = ((nibbles[i] >> (index % 2 * 4)) & 15) | fifth_bit << 4;
  }
  return block;
}

/// 128 bytes of nibbles, 64 of bit pairs, 16 signed scales, then d. Each half has four blocks.
inline RowBlock read_q6(const std::uint8_t* stored, std::size_t index) {
  RowBlock block{.d = load<std::uint16_t>(stored + 208),
                 .a = stored[192 + 2 * index],
                 .b = stored[193 + 2 * index]};
  const std::size_t within = index % 4;
  const std::uint8_t* nibbles = stored + index / 4 * 64 + within % 2 * 32;
  const std::uint8_t* pairs = stored + 128 + index / 4 * 32;
  for (int i = 0; i < 32; ++i) {
    block.codes[i] = ((nibbles[i] >> (within / 2 * 4)) & 15) | ((pairs[i] >> (2 * within)) & 3)
                                                                   << 4;
  }
  return block;
}

/// Four neighbouring blocks share 32 bytes of bit pairs.
inline int bit_pair(const std::uint8_t* pairs, std::size_t index, int column) {
  return (pairs[index / 4 * 32 + column] >> (index % 4 * 2)) & 3;
}

/// 16 bytes of a scale and a minimum each, 64 of bit pairs, d, then m.
inline RowBlock read_q2(const std::uint8_t* stored, std::size_t index) {
  RowBlock block{.d = load<std::uint16_t>(stored + 80),
                 .m = load<std::uint16_t>(stored + 82),
                 .a = stored[2 * index],
                 .b = stored[2 * index + 1]};
  for (int i = 0; i < 32; ++i) block.codes[i] = bit_pair(stored + 16, index, i);
  return block;
}

/// 32 bytes of third bits, 64 of bit pairs, sixteen 6-bit scales in 12 bytes, then d.
inline RowBlock read_q3(const std::uint8_t* stored, std::size_t index) {
  const auto scale = [scales = stored + 96](std::size_t half) {
    const int low = (scales[half % 8] >> (half / 8 * 4)) & 15;
    const int high = (scales[8 + half % 4] >> (half / 4 * 2)) & 3;
    return static_cast<std::uint8_t>((low | high << 4) - 32);
  };
  RowBlock block{
      .d = load<std::uint16_t>(stored + 108), .a = scale(2 * index), .b = scale(2 * index + 1)};
  for (int i = 0; i < 32; ++i)
    block.codes[i] = bit_pair(stored + 32, index, i) | ((stored[i] >> index) & 1) << 2;
  return block;
}

/// d, the high bit pairs of eight scales, their nibbles, then 16 bytes of nibbles for each block.
inline RowBlock read_iq4(const std::uint8_t* stored, std::size_t index) {
  RowBlock block = read_nibbles(stored + 6 + 16 * index, false, false);
  block.d = load<std::uint16_t>(stored);
  const int low = (stored[4 + index / 2] >> (index % 2 * 4)) & 15;
  const int high = (load<std::uint16_t>(stored + 2) >> (2 * index)) & 3;
  block.a = static_cast<std::uint8_t>((low | high << 4) - 32);
  return block;
}

inline void put_signs(std::uint32_t signs, RowBlock& block) {
  for (int i = 0; i < 32; ++i) block.codes[i] = (signs >> i) & 1;
}

/// Both IQ3 types start with d and a grid point for each quad.
inline RowBlock read_points(const std::uint8_t* stored, std::size_t index, std::uint32_t scale,
                            std::uint32_t signs) {
  RowBlock block{.d = load<std::uint16_t>(stored), .a = static_cast<std::uint8_t>(2 * scale + 1)};
  std::copy_n(stored + 2 + kBlockQuads * index, kBlockQuads, block.points);
  put_signs(signs, block);
  return block;
}

/// Of four times seven signs. Each eighth sign makes the number of negative weights even.
inline std::uint32_t with_eighth_signs(std::uint32_t sevens) {
  std::uint32_t signs = 0;
  for (int i = 0; i < 4; ++i) {
    const std::uint32_t seven = (sevens >> (7 * i)) & 127;
    signs |= (seven | (std::popcount(seven) & 1U) << 7) << (8 * i);
  }
  return signs;
}

/// Then a word for each block: four times seven signs, and its scale.
inline RowBlock read_iq3_xxs(const std::uint8_t* stored, std::size_t index) {
  const auto word = load<std::uint32_t>(stored + 66 + 4 * index);
  return read_points(stored, index, word >> 28, with_eighth_signs(word));
}

/// Then the points' ninth bits, the signs, and a nibble of scale for each block.
inline RowBlock read_iq3_s(const std::uint8_t* stored, std::size_t index) {
  RowBlock block = read_points(stored, index, (stored[106 + index / 2] >> (index % 2 * 4)) & 15,
                               load<std::uint32_t>(stored + 74 + 4 * index));
  for (std::size_t quad = 0; quad < kBlockQuads; ++quad)
    block.points[quad] |= ((stored[66 + index] >> quad) & 1) << 8;
  return block;
}

/// d, a grid point for each eight weights, the signs, the points' two highest bits, then a nibble
/// of scale for each half of a block.
inline RowBlock read_iq2_s(const std::uint8_t* stored, std::size_t index) {
  const auto scale = [&](int shift) {
    return static_cast<std::uint8_t>(2 * ((stored[74 + index] >> shift) & 15) + 1);
  };
  RowBlock block{.d = load<std::uint16_t>(stored), .a = scale(0), .b = scale(4)};
  const auto signs = load<std::uint32_t>(stored + 34 + 4 * index);
  for (int i = 0; i < 32; ++i) {
    const int point = stored[2 + 4 * index + i / 8] | ((stored[66 + index] >> (i / 8 * 2)) & 3)
                                                          << 8;
    block.codes[i] = ((kIq2SGrid[point] >> (i % 8 * 2)) & 3) | ((signs >> i) & 1) << 2;
  }
  return block;
}

/// d, then for each block a point for each octet, and a word as IQ3_XXS has.
inline RowBlock read_iq2_xxs(const std::uint8_t* stored, std::size_t index) {
  const auto word = load<std::uint32_t>(stored + 6 + 8 * index);
  RowBlock block{.d = load<std::uint16_t>(stored),
                 .a = static_cast<std::uint8_t>(2 * (word >> 28) + 1)};
  std::copy_n(stored + 2 + 8 * index, 4, block.points);
  put_signs(with_eighth_signs(word), block);
  return block;
}

/// d, nine bits of point and seven signs for each octet, then a nibble of scale for each half of a
/// block.
inline RowBlock read_iq2_xs(const std::uint8_t* stored, std::size_t index) {
  RowBlock block{.d = load<std::uint16_t>(stored), .a = stored[66 + index]};
  std::uint32_t sevens = 0;
  for (std::size_t octet = 0; octet < 4; ++octet) {
    const std::uint32_t both = load<std::uint16_t>(stored + 2 + 8 * index + 2 * octet);
    block.points[octet] = both & 0x1FF;
    sevens |= (both >> 9) << (7 * octet);
  }
  put_signs(with_eighth_signs(sevens), block);
  return block;
}

/// The low byte of each octet's point; a nibble for each, with three more bits and whether it is
/// shifted down; then four words, each with 3-bit scales for four halves of blocks and a nibble of
/// d.
inline RowBlock read_iq1_m(const std::uint8_t* stored, std::size_t index) {
  const auto word = [&](std::size_t which) { return load<std::uint16_t>(stored + 48 + 2 * which); };
  const int scales = word(index / 2) >> (index % 2 * 6);
  RowBlock block{.a = static_cast<std::uint8_t>((scales & 7) | ((scales >> 3) & 7) << 4)};
  for (std::size_t i = 0; i < 4; ++i) block.d |= (word(i) >> 12) << (4 * i);
  const int high = load<std::uint16_t>(stored + 32 + 2 * index);
  for (int octet = 0; octet < 4; ++octet)
    block.points[octet] = stored[4 * index + octet] | ((high >> (4 * octet)) & 15) << 8;
  return block;
}

/// d, the low bytes of the points, then a word for each block: three more bits of each point, a
/// 3-bit scale, and whether all its weights are shifted down.
inline RowBlock read_iq1_s(const std::uint8_t* stored, std::size_t index) {
  const int word = load<std::uint16_t>(stored + 34 + 2 * index);
  RowBlock block{.d = load<std::uint16_t>(stored),
                 .a = static_cast<std::uint8_t>(((word >> 12) & 7) * 0x11)};
  for (int octet = 0; octet < 4; ++octet) {
    const int high = ((word >> (3 * octet)) & 7) | (word >> 15) << 3;
    block.points[octet] = stored[2 + 4 * index + octet] | high << 8;
  }
  return block;
}

/// d, then the bit pairs of two blocks, in the order of their columns.
inline RowBlock read_q2_0(const std::uint8_t* stored, std::size_t index) {
  RowBlock block{.d = load<std::uint16_t>(stored)};
  for (int i = 0; i < 32; ++i) block.codes[i] = (stored[2 + 8 * index + i / 4] >> (i % 4 * 2)) & 3;
  return block;
}

/// An exponent, then nibbles as in Q4_0. The book's values are doubled, so the exponent is lowered.
/// The two lowest, which floats cannot hold as normal numbers, give zeros.
inline RowBlock read_mxfp4(const std::uint8_t* stored) {
  RowBlock block{.a = static_cast<std::uint8_t>(std::max(stored[0] - 1, 0))};
  for (int i = 0; i < 16; ++i) {
    block.codes[i] = stored[1 + i] & 15;
    block.codes[i + 16] = stored[1 + i] >> 4;
  }
  return block;
}

}  // namespace weight_blocks

/// Returns weights 32 * block to 32 * block + 31 of a row. `type` is a quantized one of kTypes.
inline RowBlock read_block(reprise_type type, const std::uint8_t* row, std::size_t block) {
  using namespace weight_blocks;
  const std::size_t group = block / kGroupBlocks;
  const std::size_t index = block % kGroupBlocks;
  switch (type) {
    case REPRISE_Q8_0:
      return read_q8(row + 34 * block);
    case REPRISE_Q4_0:
    case REPRISE_IQ4_NL:
      return read_nibbles(row + 18 * block, false, false);
    case REPRISE_Q5_0:
      return read_nibbles(row + 22 * block, false, true);
    case REPRISE_Q5_1:
      return read_nibbles(row + 24 * block, true, true);
    case REPRISE_Q4_K:
      return read_grouped(row + 144 * group, index, false);
    case REPRISE_Q5_K:
      return read_grouped(row + 176 * group, index, true);
    case REPRISE_Q4_1:
      return read_nibbles(row + 20 * block, true, false);
    case REPRISE_Q2_K:
      return read_q2(row + 84 * group, index);
    case REPRISE_Q3_K:
      return read_q3(row + 110 * group, index);
    case REPRISE_IQ4_XS:
      return read_iq4(row + 136 * group, index);
    case REPRISE_IQ3_XXS:
      return read_iq3_xxs(row + 98 * group, index);
    case REPRISE_IQ3_S:
      return read_iq3_s(row + 110 * group, index);
    case REPRISE_IQ2_S:
      return read_iq2_s(row + 82 * group, index);
    case REPRISE_IQ2_XS:
      return read_iq2_xs(row + 74 * group, index);
    case REPRISE_IQ2_XXS:
      return read_iq2_xxs(row + 66 * group, index);
    case REPRISE_IQ1_M:
      return read_iq1_m(row + 56 * group, index);
    case REPRISE_IQ1_S:
      return read_iq1_s(row + 50 * group, index);
    case REPRISE_Q2_0:
      return read_q2_0(row + 18 * (block / 2), block % 2);
    case REPRISE_MXFP4:
      return read_mxfp4(row + 17 * block);
    default:
      return read_q6(row + 210 * group, index);
  }
}

}  // namespace reprise::sdk
