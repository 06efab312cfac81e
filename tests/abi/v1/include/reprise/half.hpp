// 16-bit floats, in portable code that rounds as the hardware does.
#pragma once

#include <bit>
#include <cstdint>

namespace reprise::sdk {

inline float from_bf16(std::uint16_t bits) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16);
}

inline float from_f16(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t magnitude = bits & 0x7FFFU;
  std::uint32_t result = (magnitude << 13) + ((127U - 15U) << 23);
  if (magnitude >= 0x7C00U) result |= 0x7F800000U;
  if (magnitude < 0x0400U) {
    result = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }
  return std::bit_cast<float>(sign | result);
}

/// Rounds to the nearest, ties to even.
inline std::uint16_t to_f16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7FFFFFFFU;
  std::uint32_t result = 0;
  if (magnitude > 0x7F800000U) {
    result = 0x7E00U;
  } else if (magnitude >= std::bit_cast<std::uint32_t>(65520.0F)) {
    result = 0x7C00U;
  } else if (magnitude < std::bit_cast<std::uint32_t>(0x1p-14F)) {
    // Floats near one half are 2^-24 apart, as subnormal halves are, so the addition rounds.
    result = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FFU;
  } else {
    const std::uint32_t odd = (magnitude >> 13) & 1U;
    result = (magnitude - ((127U - 15U) << 23) + 0xFFFU + odd) >> 13;
  }
  return static_cast<std::uint16_t>(((bits >> 16) & 0x8000U) | result);
}

}  // namespace reprise::sdk
