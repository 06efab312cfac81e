#include "core/service/quantize.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <reprise/half.hpp>

namespace reprise {
namespace {

constexpr std::size_t kBlock = 32;
using Block = std::span<const float, kBlock>;

/// The value of the greatest magnitude, with its sign.
float extreme(Block values) {
  const auto [low, high] = std::ranges::minmax(values);
  return -low > high ? low : high;
}

/// The nearest integer to value / scale within bounds.
std::array<float, kBlock> round_to_codes(Block values, float scale, float lowest, float highest) {
  constexpr float kRounder = 0x1.8p23F;  // leaves no room for a fraction
  const float inverse = std::abs(scale) > 0x1p-100F ? 1 / scale : 0;
  std::array<float, kBlock> codes{};
  for (std::size_t i = 0; i < kBlock; ++i) {
    codes[i] = std::clamp(values[i] * inverse + kRounder - kRounder, lowest, highest);
  }
  return codes;
}

std::byte* put_scale(std::uint16_t half, std::byte* out) {
  std::memcpy(out, &half, sizeof half);
  return out + sizeof half;
}

std::byte* put_q8(Block values, std::byte* out) {
  const std::uint16_t scale = sdk::to_f16(std::abs(extreme(values)) / 127);
  out = put_scale(scale, out);
  for (const float code : round_to_codes(values, sdk::from_f16(scale), -127, 127)) {
    *out++ = static_cast<std::byte>(static_cast<int>(code));
  }
  return out;
}

/// The extreme value takes -8, the one code with no opposite.
std::byte* put_q4(Block values, std::byte* out) {
  const std::uint16_t scale = sdk::to_f16(extreme(values) / -8);
  const auto codes = round_to_codes(values, sdk::from_f16(scale), -8, 7);
  out = put_scale(scale, out);
  for (std::size_t i = 0; i < kBlock / 2; ++i) {
    *out++ = static_cast<std::byte>(static_cast<int>(codes[i] + 8 + 16 * (codes[i + 16] + 8)));
  }
  return out;
}

}  // namespace

void quantize(std::span<const float> values, reprise_type type, std::byte* blocks) {
  for (std::size_t at = 0; at < values.size(); at += kBlock) {
    blocks = (type == REPRISE_Q8_0 ? put_q8 : put_q4)(values.subspan(at).first<kBlock>(), blocks);
  }
}

}  // namespace reprise
