#include "stored_blocks.hpp"

#include <cstring>

#include "kernels/input_blocks.hpp"

namespace reprise::cpu {
namespace {

/// d, then 32 signed bytes.
RowBlock read_q8(const std::uint8_t* stored) {
  RowBlock block{.d = load<std::uint16_t>(stored)};
  for (int i = 0; i < 32; ++i) block.codes[i] = stored[2 + i] ^ 0x80;
  return block;
}

/// d, perhaps m, perhaps 32 fifth bits, then 16 bytes with weights i and i + 16 in their nibbles.
RowBlock read_nibbles(const std::uint8_t* stored, bool has_minimum, bool has_fifth_bits) {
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
RowBlock read_grouped(const std::uint8_t* stored, std::size_t index, bool has_fifth_bits) {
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
RowBlock read_q6(const std::uint8_t* stored, std::size_t index) {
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

}  // namespace

RowBlock read_block(reprise_type type, const std::uint8_t* row, std::size_t block) {
  const std::size_t group = block / kGroupBlocks;
  const std::size_t index = block % kGroupBlocks;
  switch (type) {
    case REPRISE_Q8_0:
      return read_q8(row + 34 * block);
    case REPRISE_Q4_0:
      return read_nibbles(row + 18 * block, false, false);
    case REPRISE_Q5_0:
      return read_nibbles(row + 22 * block, false, true);
    case REPRISE_Q5_1:
      return read_nibbles(row + 24 * block, true, true);
    case REPRISE_Q4_K:
      return read_grouped(row + 144 * group, index, false);
    case REPRISE_Q5_K:
      return read_grouped(row + 176 * group, index, true);
    default:
      return read_q6(row + 210 * group, index);
  }
}

}  // namespace reprise::cpu
