// Puts GGUF's quantized blocks together again. The SDK's weight_blocks.hpp describes each type.
//
// Codes are moved a quad at a time, as the bytes of a word.
#pragma once

#include <array>
#include <cstring>
#include <reprise/weight_blocks.hpp>
#include <vector>

#include "kernels/input_blocks.hpp"

namespace reprise::cpu {

using sdk::RowBlock;

namespace block_writers {

template <class Word>
void set_bits(std::uint8_t* stored, std::uint32_t bits) {
  const auto word = static_cast<Word>(load<Word>(stored) | bits);
  std::memcpy(stored, &word, sizeof word);
}

/// Some bits of each code, and where they go in its byte.
struct Field {
  int first;
  int count;
  std::size_t shift;
};

inline std::uint32_t quad_of(const RowBlock& block, std::size_t quad, Field field) {
  return ((load<std::uint32_t>(block.codes + 4 * quad) >> field.first) & in_each_byte(field.count))
         << field.shift;
}

/// Into 32 bytes.
inline void write_field(const RowBlock& block, Field field, std::uint8_t* stored) {
#pragma GCC unroll 8
  for (std::size_t quad = 0; quad < kBlockQuads; ++quad)
    set_bits<std::uint32_t>(stored + 4 * quad, quad_of(block, quad, field));
}

/// Into 16 bytes, with weights i and i + 16 in their nibbles.
inline void write_nibbles(const RowBlock& block, std::uint8_t* stored) {
  for (std::size_t quad = 0; quad < 4; ++quad) {
    set_bits<std::uint32_t>(stored + 4 * quad,
                            quad_of(block, quad, {0, 4, 0}) | quad_of(block, quad + 4, {0, 4, 4}));
  }
}

/// One bit of each code. The product lines a quad's four up in its highest byte.
inline std::uint32_t bit_mask(const RowBlock& block, int bit) {
  std::uint32_t mask = 0;
#pragma GCC unroll 8
  for (std::size_t quad = 0; quad < kBlockQuads; ++quad)
    mask |= (quad_of(block, quad, {bit, 1, 0}) * 0x01020408U >> 24) << (4 * quad);
  return mask;
}

/// The two lowest bits of a quad's codes, in one byte.
inline std::uint32_t bit_pairs(const RowBlock& block, std::size_t quad) {
  return quad_of(block, quad, {0, 2, 0}) * 0x01041040U >> 24;
}

/// Four times seven signs, and the scale.
inline std::uint32_t signs_and_scale(const RowBlock& block) {
  const std::uint32_t signs = bit_mask(block, 0);
  std::uint32_t word = std::uint32_t{block.a} / 2 << 28;
  for (int i = 0; i < 4; ++i) word |= ((signs >> (8 * i)) & 127) << (7 * i);
  return word;
}

inline void write_plain(const RowBlock& block, const Layout& layout, std::uint8_t* stored) {
  set_bits<std::uint16_t>(stored, block.d);
  if (layout.has_minimum()) set_bits<std::uint16_t>(stored + 2, block.m);
  stored += layout.has_minimum() ? 4 : 2;
  if (layout.planes() == 5) set_bits<std::uint32_t>(stored, bit_mask(block, 4));
  write_nibbles(block, stored + (layout.planes() == 5 ? 4 : 0));
}

inline void write_q8(const RowBlock& block, std::uint8_t* stored) {
  set_bits<std::uint16_t>(stored, block.d);
  for (std::size_t quad = 0; quad < kBlockQuads; ++quad)
    set_bits<std::uint32_t>(stored + 2 + 4 * quad, quad_of(block, quad, {0, 8, 0}) ^ 0x80808080U);
}

inline void write_grouped(const RowBlock& block, std::size_t index, bool has_fifth_bits,
                          std::uint8_t* stored) {
  set_bits<std::uint32_t>(stored, block.d | std::uint32_t{block.m} << 16);
  std::uint8_t* scales = stored + 4 + index % 4;
  scales[0] |= index < 4 ? block.a : (block.a >> 4) << 6;
  scales[4] |= index < 4 ? block.b : (block.b >> 4) << 6;
  if (index >= 4) scales[8] = (block.a & 15) | (block.b & 15) << 4;
  if (has_fifth_bits) write_field(block, {4, 1, index}, stored + 16);
  write_field(block, {0, 4, index % 2 * 4}, stored + (has_fifth_bits ? 48 : 16) + index / 2 * 32);
}

inline void write_q6(const RowBlock& block, std::size_t index, std::uint8_t* stored) {
  const std::size_t within = index % 4;
  write_field(block, {0, 4, within / 2 * 4}, stored + index / 4 * 64 + within % 2 * 32);
  write_field(block, {4, 2, 2 * within}, stored + 128 + index / 4 * 32);
  stored[192 + 2 * index] = block.a;
  stored[193 + 2 * index] = block.b;
  set_bits<std::uint16_t>(stored + 208, block.d);
}

inline void write_q2(const RowBlock& block, std::size_t index, std::uint8_t* stored) {
  stored[2 * index] = block.a;
  stored[2 * index + 1] = block.b;
  write_field(block, {0, 2, index % 4 * 2}, stored + 16 + index / 4 * 32);
  set_bits<std::uint32_t>(stored + 80, block.d | std::uint32_t{block.m} << 16);
}

inline void write_q3(const RowBlock& block, std::size_t index, std::uint8_t* stored) {
  write_field(block, {2, 1, index}, stored);
  write_field(block, {0, 2, index % 4 * 2}, stored + 32 + index / 4 * 32);
  for (std::size_t half = 2 * index; half < 2 * index + 2; ++half) {
    const int scale = ((half % 2 == 0 ? block.a : block.b) + 32) & 63;
    stored[96 + half % 8] |= (scale & 15) << (half / 8 * 4);
    stored[104 + half % 4] |= (scale >> 4) << (half / 4 * 2);
  }
  set_bits<std::uint16_t>(stored + 108, block.d);
}

inline void write_iq4(const RowBlock& block, std::size_t index, std::uint8_t* stored) {
  const std::uint32_t scale = (block.a + 32) & 63;
  set_bits<std::uint32_t>(stored, block.d | (scale >> 4) << (16 + 2 * index));
  stored[4 + index / 2] |= (scale & 15) << (index % 2 * 4);
  write_nibbles(block, stored + 8 + 16 * index);
}

/// d, and from `offset` on the low bytes of so many points.
inline void write_points(const RowBlock& block, std::size_t count, std::size_t offset,
                         std::uint8_t* stored) {
  set_bits<std::uint16_t>(stored, block.d);
  for (std::size_t i = 0; i < count; ++i) stored[offset + i] = block.points[i] & 0xFF;
}

inline void write_iq3_xxs(const RowBlock& block, std::size_t index, std::uint8_t* stored) {
  write_points(block, kBlockQuads, 2 + kBlockQuads * index, stored);
  set_bits<std::uint32_t>(stored + 66 + 4 * index, signs_and_scale(block));
}

inline void write_iq3_s(const RowBlock& block, std::size_t index, std::uint8_t* stored) {
  write_points(block, kBlockQuads, 2 + kBlockQuads * index, stored);
  for (std::size_t quad = 0; quad < kBlockQuads; ++quad)
    stored[66 + index] |= (block.points[quad] >> 8) << quad;
  set_bits<std::uint32_t>(stored + 74 + 4 * index, bit_mask(block, 0));
  stored[106 + index / 2] |= block.a / 2 << (index % 2 * 4);
}

/// The packed form has the magnitudes in place of the points, which are looked up again.
inline void write_iq2_s(const RowBlock& block, std::size_t index, std::uint8_t* stored) {
  static const std::vector<std::uint16_t> points = [] {
    std::vector<std::uint16_t> found(1 << 16);
    for (std::size_t point = 0; point < std::size(sdk::kIq2SGrid); ++point)
      found[sdk::kIq2SGrid[point]] = point;
    return found;
  }();
  set_bits<std::uint16_t>(stored, block.d);
  for (std::size_t octet = 0; octet < 4; ++octet) {
    const int point = points[bit_pairs(block, 2 * octet) | bit_pairs(block, 2 * octet + 1) << 8];
    stored[2 + 4 * index + octet] = point & 0xFF;
    stored[66 + index] |= (point >> 8) << (2 * octet);
  }
  set_bits<std::uint32_t>(stored + 34 + 4 * index, bit_mask(block, 2));
  stored[74 + index] = block.a / 2 | block.b / 2 << 4;
}

inline void write_iq2_xxs(const RowBlock& block, std::size_t index, std::uint8_t* stored) {
  write_points(block, 4, 2 + 8 * index, stored);
  set_bits<std::uint32_t>(stored + 6 + 8 * index, signs_and_scale(block));
}

inline void write_iq2_xs(const RowBlock& block, std::size_t index, std::uint8_t* stored) {
  set_bits<std::uint16_t>(stored, block.d);
  const std::uint32_t signs = bit_mask(block, 0);
  for (std::size_t octet = 0; octet < 4; ++octet) {
    set_bits<std::uint16_t>(stored + 2 + 8 * index + 2 * octet,
                            block.points[octet] | ((signs >> (8 * octet)) & 127) << 9);
  }
  stored[66 + index] = block.a;
}

inline void write_iq1_m(const RowBlock& block, std::size_t index, std::uint8_t* stored) {
  for (std::size_t octet = 0; octet < 4; ++octet) {
    stored[4 * index + octet] = block.points[octet] & 0xFF;
    set_bits<std::uint16_t>(stored + 32 + 2 * index, (block.points[octet] >> 8) << (4 * octet));
  }
  const int scales = (block.a & 7) | (block.a >> 4) << 3;
  set_bits<std::uint16_t>(stored + 48 + index / 2 * 2,
                          scales << (index % 2 * 6) | ((block.d >> (index / 2 * 4)) & 15) << 12);
}

inline void write_iq1_s(const RowBlock& block, std::size_t index, std::uint8_t* stored) {
  write_points(block, 4, 2 + 4 * index, stored);
  std::uint32_t word = (block.a & 7) << 12 | (block.points[0] >> 11) << 15;
  for (int octet = 0; octet < 4; ++octet) word |= ((block.points[octet] >> 8) & 7) << (3 * octet);
  set_bits<std::uint16_t>(stored + 34 + 2 * index, word);
}

inline void write_q2_0(const RowBlock& block, std::size_t index, std::uint8_t* stored) {
  set_bits<std::uint16_t>(stored, block.d);
  for (std::size_t quad = 0; quad < kBlockQuads; ++quad)
    stored[2 + 8 * index + quad] = bit_pairs(block, quad);
}

inline void write_mxfp4(const RowBlock& block, std::uint8_t* stored) {
  stored[0] = block.a == 0 ? 0 : block.a + 1;
  write_nibbles(block, stored + 1);
}

}  // namespace block_writers

/// The reverse of `read_block`, for part `index` of one block of the type. Its bytes start as
/// zeros.
template <reprise_type Type>
void write_block(const RowBlock& block, std::size_t index, std::uint8_t* stored) {
  using namespace block_writers;
  if constexpr (Type == REPRISE_Q8_0)
    write_q8(block, stored);
  else if constexpr (Type == REPRISE_Q4_K)
    write_grouped(block, index, false, stored);
  else if constexpr (Type == REPRISE_Q5_K)
    write_grouped(block, index, true, stored);
  else if constexpr (Type == REPRISE_Q6_K)
    write_q6(block, index, stored);
  else if constexpr (Type == REPRISE_Q2_K)
    write_q2(block, index, stored);
  else if constexpr (Type == REPRISE_Q3_K)
    write_q3(block, index, stored);
  else if constexpr (Type == REPRISE_IQ4_XS)
    write_iq4(block, index, stored);
  else if constexpr (Type == REPRISE_IQ3_XXS)
    write_iq3_xxs(block, index, stored);
  else if constexpr (Type == REPRISE_IQ3_S)
    write_iq3_s(block, index, stored);
  else if constexpr (Type == REPRISE_IQ2_S)
    write_iq2_s(block, index, stored);
  else if constexpr (Type == REPRISE_IQ2_XS)
    write_iq2_xs(block, index, stored);
  else if constexpr (Type == REPRISE_IQ2_XXS)
    write_iq2_xxs(block, index, stored);
  else if constexpr (Type == REPRISE_IQ1_M)
    write_iq1_m(block, index, stored);
  else if constexpr (Type == REPRISE_IQ1_S)
    write_iq1_s(block, index, stored);
  else if constexpr (Type == REPRISE_Q2_0)
    write_q2_0(block, index, stored);
  else if constexpr (Type == REPRISE_MXFP4)
    write_mxfp4(block, stored);
  else
    write_plain(block, layout_of(Type), stored);
}

}  // namespace reprise::cpu
