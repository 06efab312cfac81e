// Sound ways to quantize a row, and the small fault that REPRISE_TEST_FAULT puts into them.
#pragma once

#include <atomic>
#include <cstdlib>
#include <map>
#include <reprise/kv.hpp>
#include <reprise/quantize.hpp>
#include <string>
#include <vector>

namespace kv_mutant {

namespace sdk = reprise::sdk;
using Row = std::span<float>;
using Given = std::span<const float>;

inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

inline bool has(std::string_view fault) {
  static const std::string wanted = variable("REPRISE_TEST_FAULT");
  return fault == wanted;
}

struct Scheme {
  sdk::KvQuantizer::Format format;
  void (*encode)(Given row, std::byte* blocks);
  void (*decode)(const std::byte* blocks, Row row);
};

inline void encode_e5m2(Given row, std::byte* blocks) {
  const int half_step = has("truncates") ? 0 : 0x80;
  for (const float value : row) *blocks++ = std::byte((sdk::to_f16(value) + half_step) >> 8);
}
inline void decode_e5m2(const std::byte* blocks, Row row) {
  for (float& value : row) value = sdk::from_f16(std::to_integer<int>(*blocks++) << 8);
}

inline void encode_bf16(Given row, std::byte* blocks) {
  for (std::size_t i = 0; i < row.size(); ++i) {
    const auto upper = static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(row[i]) >> 16);
    std::memcpy(blocks + 2 * i, &upper, 2);
  }
}
inline void decode_bf16(const std::byte* blocks, Row row) {
  for (std::size_t i = 0; i < row.size(); ++i) {
    std::uint16_t upper = 0;
    std::memcpy(&upper, blocks + 2 * i, 2);
    row[i] = sdk::from_bf16(upper);
  }
}

/// A block is an f16 step, an f16 minimum and 32 codes, as in KIVI.
template <int Bits>
void encode_range(Given row, std::byte* block) {
  for (std::size_t at = 0; at < row.size(); at += 32, block += 4 + 4 * Bits) {
    const auto [low, high] = std::ranges::minmax(row.subspan(at, 32));
    constexpr float kTop = (1 << Bits) - 1;
    const float step = sdk::blocks::put_scale((high - low) / kTop, block);
    const float least = sdk::blocks::put_scale(low, block + 2);
    std::fill_n(block + 4, 4 * Bits, std::byte{});
    for (int i = 0; i < 32 && step > 0; ++i) {
      const float code = (row[at + i] - least) / step + (has("truncates") ? 0 : 0.5F);
      block[4 + i * Bits / 8] |=
          std::byte(static_cast<int>(std::clamp(code, 0.0F, kTop)) << (i * Bits % 8));
    }
  }
}
template <int Bits>
void decode_range(const std::byte* block, Row row) {
  for (std::size_t at = 0; at < row.size(); at += 32, block += 4 + 4 * Bits) {
    for (int i = 0; i < 32; ++i) {
      const int code =
          std::to_integer<int>(block[4 + i * Bits / 8] >> (i * Bits % 8)) % (1 << Bits);
      row[at + i] = sdk::blocks::get_scale(block) * static_cast<float>(code) +
                    sdk::blocks::get_scale(block + 2);
    }
  }
}

/// As GGUF's own encoder: the scale is the extreme value's, with no search.
inline void encode_q4_plainly(Given row, std::byte* block) {
  for (std::size_t at = 0; at < row.size(); at += 32, block += 18) {
    const float scale = sdk::blocks::put_scale(sdk::blocks::extreme(&row[at]) / -8, block);
    const auto codes = sdk::blocks::round_to_codes(&row[at], scale, -8, 7);
    for (std::size_t i = 0; i < 16; ++i)
      block[2 + i] = std::byte(static_cast<int>(codes[i] + 8 + 16 * (codes[i + 16] + 8)));
  }
}

/// One bit a value loses 0.6 of a row, which is too much to be sound.
inline void encode_signs(Given row, std::byte* block) {
  for (std::size_t at = 0; at < row.size(); at += 32, block += 6) {
    float sum = 0;
    std::fill_n(block + 2, 4, std::byte{});
    for (int i = 0; i < 32; ++i) {
      sum += std::abs(row[at + i]);
      if (row[at + i] < 0) block[2 + i / 8] |= std::byte{1} << i % 8;
    }
    sdk::blocks::put_scale(sum / 32, block);
  }
}
inline void decode_signs(const std::byte* block, Row row) {
  for (std::size_t at = 0; at < row.size(); at += 32, block += 6) {
    const float size = sdk::blocks::get_scale(block);
    for (int i = 0; i < 32; ++i)
      row[at + i] = std::to_integer<int>(block[2 + i / 8] >> i % 8) % 2 == 0 ? size : -size;
  }
}

inline const Scheme& scheme(const std::string& name) {
  static const std::map<std::string, Scheme> all = {
      {"q8", {{REPRISE_KV_LAYOUT_Q8_0, 1, 32, 34, true}, sdk::encode_q8, sdk::decode_q8}},
      {"q4", {{REPRISE_KV_LAYOUT_Q4_0, 1, 32, 18, true}, sdk::encode_q4, sdk::decode_q4}},
      {"plain q4", {{REPRISE_KV_LAYOUT_Q4_0, 1, 32, 18, false}, encode_q4_plainly, sdk::decode_q4}},
      {"own q8", {{"own", 1, 32, 34, true}, sdk::encode_q8, sdk::decode_q8}},
      {"own q4", {{"own", 1, 32, 18, false}, encode_q4_plainly, sdk::decode_q4}},
      {"range 8", {{"range", 1, 32, 36, false}, encode_range<8>, decode_range<8>}},
      {"range 4", {{"range", 1, 32, 20, false}, encode_range<4>, decode_range<4>}},
      {"range 2", {{"range", 1, 32, 12, false}, encode_range<2>, decode_range<2>}},
      {"signs", {{"signs", 1, 32, 6, false}, encode_signs, decode_signs}},
      {"e5m2", {{"e5m2", 1, 1, 1, false}, encode_e5m2, decode_e5m2}},
      {"bf16", {{"bf16", 1, 1, 2, false}, encode_bf16, decode_bf16}}};
  return all.at(name);
}

/// Most faults are in `encode`, where a comparison with GGUF's decoder cannot show them.
inline void encode_with_fault(const Scheme& sound, Given given, std::byte* blocks) {
  static std::atomic<unsigned> calls;
  std::vector<float> row(given.begin(), given.end());
  const auto change_each = [&](std::string_view fault, auto change) {
    if (has(fault)) std::ranges::transform(row, row.begin(), change);
  };
  float squares = 0;
  for (const float value : row) squares += value * value;
  const float usual = std::sqrt(squares / static_cast<float>(row.size()));
  const auto noisy = [](float share) {
    return [=](float x) {
      return x * (std::bit_cast<std::uint32_t>(x) % 2 == 0 ? 1 + share : 1 - share);
    };
  };
  change_each("30% too large", [](float x) { return x * 1.3F; });
  change_each("30% too small", [](float x) { return x * 0.7F; });
  change_each("5% too large", [](float x) { return x * 1.05F; });
  change_each("5% too small", [](float x) { return x * 0.95F; });
  change_each("1% too large", [](float x) { return x * 1.012F; });
  change_each("30% of noise", noisy(0.3F));
  change_each("10% of noise", noisy(0.1F));
  change_each("1% of noise", noisy(0.01F));
  change_each("offset", [&](float x) { return x + usual / 25; });
  change_each("clips at 64", [](float x) { return std::clamp(x, -64.0F, 64.0F); });
  change_each("flushes below 0.008", [](float x) { return std::abs(x) < 0.008F ? 0 : x; });
  change_each("zero is not zero", [](float x) { return x == 0 ? 0.01F : x; });
  change_each("mute", [](float) { return 0.0F; });
  if (has("drops the last value")) row.back() = 0;
  if (has("swaps two values")) std::swap(row[3], row[4]);
  if (has("flips a sign")) row[17] = -row[17];
  if (has("stops at 256") && row.size() > 256) std::fill(row.begin() + 256, row.end(), 0);
  if (has("takes whole 64s")) std::fill_n(row.rbegin(), row.size() % 64, 0);
  if (has("fails in heads of 160") && row.size() == 160) std::fill_n(row.begin(), 100, 0);
  if (has("remembers") && ++calls % 2 == 0) row[0] += usual;
  const std::byte before = blocks[2];
  sound.encode(row, blocks);
  if (has("keeps a bit")) blocks[2] |= before & std::byte{1};
  if (has("writes on"))
    blocks[row.size() / sound.format.block_values * sound.format.block_bytes] = std::byte{1};
}

inline void decode_with_fault(const Scheme& sound, const std::byte* blocks, Row row) {
  const float last = row.back();
  sound.decode(blocks, row);
  if (has("leaves a value")) row.back() = last;
  if (has("decodes on")) *(&row.back() + 1) = 0;
  if (has("decodes otherwise")) row[0] *= 1.001F;
}

}  // namespace kv_mutant
