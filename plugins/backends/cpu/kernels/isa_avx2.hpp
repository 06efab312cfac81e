// AVX2, FMA and F16C. isa_portable.hpp describes the members.
#pragma once

#include "input_blocks.hpp"
#include "intrinsics.hpp"

namespace reprise::cpu {
namespace {

struct Isa {
  static constexpr int kLanes = 8;
  static constexpr int kSumVectors = 12;
  static constexpr int kIntegerTokens = 4;
  using Floats = float __attribute__((vector_size(32)));
  using Ints = std::int32_t __attribute__((vector_size(32)));

  static Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
  static Floats from_f16(const void* halves) { return _mm256_cvtph_ps(load<__m128i>(halves)); }
  static Floats spread_f16(std::uint16_t half) { return _mm256_cvtph_ps(_mm_set1_epi16(half)); }
  static Ints from_u16(const void* words) {
    return Ints(_mm256_cvtepu16_epi32(load<__m128i>(words)));
  }
  static Ints from_i8(const void* bytes) {
    return Ints(_mm256_cvtepi8_epi32(_mm_set1_epi64x(load<std::int64_t>(bytes))));
  }
  static void to_f16(Floats values, void* halves) {
    const __m128i packed = _mm256_cvtps_ph(values, 0);
    std::memcpy(halves, &packed, sizeof packed);
  }
  static void to_i8(Ints values, void* bytes) {
    const __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(__m256i(values)),
                                          _mm256_extracti128_si256(__m256i(values), 1));
    const __m128i packed = _mm_packs_epi16(words, words);
    std::memcpy(bytes, &packed, kLanes);
  }
  template <int Entries>
  static Ints look_up(const std::int32_t* table, Ints indexes) {
    return Ints(_mm256_i32gather_epi32(table, __m256i(indexes & (Entries - 1)), 4));
  }
  static Ints translate(const std::uint8_t* table, Ints nibbles) {
    return Ints(_mm256_shuffle_epi8(load<__m256i>(table), __m256i(nibbles)));
  }

  template <int Bits, int Zero>
  struct Codes;
};

struct Pair {
  __m256i parts[2];
};

/// Or the compiler would load them again for each token, and the kernel would wait on its loads.
[[gnu::always_inline]] inline Pair in_registers(const __m256i (&weights)[2]) {
  __m256i first = weights[0];
  __m256i second = weights[1];
  keep_in_register(first);
  keep_in_register(second);
  return {{first, second}};
}

/// Pairs of byte products are summed in 16 bits for as many quads as cannot overflow.
template <int Bits, int Zero>
struct Isa::Codes {
  using Input = ByteBlock;
  __m256i quads[kBlockQuads][2];

  void set(int quad, int part, Ints codes) { quads[quad][part] = __m256i(codes); }

  template <int First, int Count, int Tokens>
  [[gnu::always_inline]] void dot(const Input* input, Ints (&sums)[Tokens][2]) const {
    constexpr int kRun = (128 >> Bits) < Count ? 128 >> Bits : Count;
#pragma GCC unroll 4
    for (int run = First; run < First + Count; run += kRun) {
      __m256i words[Tokens][2];
#pragma GCC unroll 8
      for (int quad = run; quad < run + kRun; ++quad) {
        const Pair weights = in_registers(quads[quad]);
#pragma GCC unroll 8
        for (int t = 0; t < Tokens; ++t) {
          const __m256i x = _mm256_set1_epi32(load<std::int32_t>(input[t].codes + 4 * quad));
          for (int part = 0; part < 2; ++part) {
            const __m256i product = _mm256_maddubs_epi16(weights.parts[part], x);
            words[t][part] = quad == run ? product : _mm256_add_epi16(words[t][part], product);
            keep_in_register(words[t][part]);
          }
        }
      }
#pragma GCC unroll 8
      for (int t = 0; t < Tokens; ++t) {
        const Ints start =
            (Ints{} + input[t].negated_sums[Count == kBlockQuads ? 2 : First / Count]) * Zero;
        for (int part = 0; part < 2; ++part) {
          sums[t][part] = (run == First ? start : sums[t][part]) +
                          Ints(_mm256_madd_epi16(words[t][part], _mm256_set1_epi16(1)));
        }
      }
    }
  }
};

/// Two products of whole bytes can overflow 16 bits. Moving the signs to one side avoids that, but
/// keeps the multipliers half as busy again as multiplying 16-bit words does.
template <int Zero>
struct Isa::Codes<8, Zero> {
  using Input = WordBlock;
  __m256i pairs[2 * kBlockQuads][2];

  void set(int quad, int part, Ints codes) {
    const __m256i zero = _mm256_set1_epi16(Zero);
    pairs[2 * quad][part] = _mm256_sub_epi16(__m256i(codes & 0x00FF00FF), zero);
    pairs[2 * quad + 1][part] = _mm256_sub_epi16(_mm256_srli_epi16(__m256i(codes), 8), zero);
  }

  template <int First, int Count, int Tokens>
  [[gnu::always_inline]] void dot(const Input* input, Ints (&sums)[Tokens][2]) const {
#pragma GCC unroll 16
    for (int pair = 2 * First; pair < 2 * (First + Count); ++pair) {
      const Pair weights = in_registers(pairs[pair]);
#pragma GCC unroll 8
      for (int t = 0; t < Tokens; ++t) {
        const __m256i x = _mm256_set1_epi32(load<std::int32_t>(input[t].codes + 2 * pair));
        for (int part = 0; part < 2; ++part) {
          const auto product = Ints(_mm256_madd_epi16(weights.parts[part], x));
          sums[t][part] = pair == 2 * First ? product : sums[t][part] + product;
          keep_in_register(sums[t][part]);
        }
      }
    }
  }
};

}  // namespace
}  // namespace reprise::cpu
