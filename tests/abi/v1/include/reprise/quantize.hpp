// GGUF's Q8_0 and Q4_0 blocks: an f16 scale, then the codes of 32 values.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <span>

#include "half.hpp"

namespace reprise::sdk {
namespace blocks {

inline constexpr std::size_t kValues = 32;
using Codes = std::array<float, kValues>;

/// The value of the greatest magnitude, with its sign; or not a number, if one of them is not
/// finite.
inline float extreme(const float* values) {
  std::uint32_t greatest = 0;
  for (std::size_t i = 0; i < kValues; ++i) {
    greatest = std::max(greatest, std::rotl(std::bit_cast<std::uint32_t>(values[i]), 1));
  }
  const auto value = std::bit_cast<float>(std::rotr(greatest, 1));
  return std::isfinite(value) ? value : NAN;
}

/// The nearest integers to value / scale, within bounds.
inline Codes round_to_codes(const float* values, float scale, float lowest, float highest) {
  constexpr float kRounder = 0x1.8p23F;  // leaves no room for a fraction
  Codes codes{};
  if (!(std::abs(scale) > 0x1p-100F)) return codes;
  const float inverse = 1 / scale;
  for (std::size_t i = 0; i < kValues; ++i) {
    codes[i] = std::min(highest, std::max(lowest, values[i] * inverse + kRounder - kRounder));
  }
  return codes;
}

inline float dot(const float* a, const float* b) {
  float sums[4] = {};
  for (std::size_t i = 0; i < kValues; i += 4) {
    for (std::size_t lane = 0; lane < 4; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/// With so few codes, clipping the extreme value or leaving room above it often fits the others
/// better. So a few are tried, each with its least-squares scale.
inline float best_q4_scale(const float* values) {
  const float peak = extreme(values);
  float best = peak / -8;
  float best_gain = 0;
  for (const float peak_code : {-8.0F, -7.0F, -7.5F, -8.5F, -9.0F}) {
    const Codes codes = round_to_codes(values, peak / peak_code, -8, 7);
    const float along = dot(values, codes.data());
    const float scale = along / std::max(1.0F, dot(codes.data(), codes.data()));
    if (along * scale > best_gain) {
      best_gain = along * scale;
      best = scale;
    }
  }
  return best;
}

/// Writes a scale, and returns it as it will be read.
inline float put_scale(float scale, std::byte* block) {
  const std::uint16_t half = to_f16(std::clamp(scale, -65504.0F, 65504.0F));
  std::memcpy(block, &half, sizeof half);
  return from_f16(half);
}

inline float get_scale(const std::byte* block) {
  std::uint16_t half = 0;
  std::memcpy(&half, block, sizeof half);
  return from_f16(half);
}

}  // namespace blocks

// All of these take whole blocks.

inline void encode_q8(std::span<const float> values, std::byte* block) {
  for (std::size_t at = 0; at < values.size(); at += blocks::kValues, block += 34) {
    const float scale = blocks::put_scale(std::abs(blocks::extreme(&values[at])) / 127, block);
    const auto codes = blocks::round_to_codes(&values[at], scale, -127, 127);
    for (std::size_t i = 0; i < 32; ++i)
      block[2 + i] = static_cast<std::byte>(static_cast<int>(codes[i]));
  }
}

inline void decode_q8(const std::byte* block, std::span<float> values) {
  for (std::size_t at = 0; at < values.size(); at += blocks::kValues, block += 34) {
    const float scale = blocks::get_scale(block);
    for (std::size_t i = 0; i < 32; ++i)
      values[at + i] = scale * std::to_integer<std::int8_t>(block[2 + i]);
  }
}

/// Byte i has value i in its low nibble and value i + 16 in its high one, each plus 8.
inline void encode_q4(std::span<const float> values, std::byte* block) {
  for (std::size_t at = 0; at < values.size(); at += blocks::kValues, block += 18) {
    const float scale = blocks::put_scale(blocks::best_q4_scale(&values[at]), block);
    const auto codes = blocks::round_to_codes(&values[at], scale, -8, 7);
    for (std::size_t i = 0; i < 16; ++i) {
      block[2 + i] =
          static_cast<std::byte>(static_cast<int>(codes[i] + 8 + 16 * (codes[i + 16] + 8)));
    }
  }
}

inline void decode_q4(const std::byte* block, std::span<float> values) {
  for (std::size_t at = 0; at < values.size(); at += blocks::kValues, block += 18) {
    const float scale = blocks::get_scale(block);
    for (std::size_t i = 0; i < 32; ++i) {
      values[at + i] =
          scale * (((std::to_integer<int>(block[2 + i % 16]) >> (i / 16 * 4)) & 15) - 8);
    }
  }
}

}  // namespace reprise::sdk
