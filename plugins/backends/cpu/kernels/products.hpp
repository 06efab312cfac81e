// Matrix products over the panels of layout.hpp. See lanes.hpp on how it is included.
//
// A block of weights is unpacked once and then serves every token of the tile. An output is always
// its bias plus its blocks' sums, added from the first block to the last.
#pragma once

#include <type_traits>

#include "encodings.hpp"
#include "layout.hpp"

namespace reprise::cpu {
namespace {

template <reprise_type Type>
class FloatWeights {
 public:
  using Input = FloatBlock;
  static constexpr int kTokens = Isa::kSumVectors / kParts < 8 ? Isa::kSumVectors / kParts : 8;

  [[gnu::always_inline]] FloatWeights(const std::byte* panel, std::size_t block)
      : values_(panel + layout_of(Type).block_offset(block)) {}

  template <int Tokens>
  [[gnu::always_inline]] void accumulate(const Input* input, Lanes* totals) const {
    Lanes sums[Tokens] = {};
#pragma GCC unroll 4
    for (std::size_t column = 0; column < kBlockColumns; ++column) {
      const Lanes weights = Type == REPRISE_F32   ? load_f32(values_ + column * 4 * kWide)
                            : Type == REPRISE_F16 ? load_f16(values_ + column * 2 * kWide)
                                                  : load_bf16(values_ + column * 2 * kWide);
#pragma GCC unroll 8
      for (int t = 0; t < Tokens; ++t) {
        sums[t] = fma(weights, broadcast(input[t].values[column]), sums[t]);
      }
    }
#pragma GCC unroll 8
    for (int t = 0; t < Tokens; ++t) totals[t] = totals[t] + sums[t];
  }

 private:
  const std::byte* values_;
};

template <reprise_type Type>
class IntegerWeights {
  static constexpr Layout kLayout = layout_of(Type);
  static constexpr int kBits = kLayout.bits;
  using Codes = Isa::Codes<kBits, kLayout.zero>;

 public:
  using Input = typename Codes::Input;
  static constexpr int kTokens = Isa::kIntegerTokens;

  [[gnu::always_inline]] IntegerWeights(const std::byte* panel, std::size_t block) {
    const std::byte* planes = panel + kLayout.block_offset(block);
#pragma GCC unroll 8
    for (int quad = 0; quad < int{kBlockQuads}; ++quad) {
      for (int part = 0; part < kParts; ++part) codes_.set(quad, part, unpack(planes, quad, part));
    }
    const std::byte* scales = planes + kLayout.code_bytes();
    if constexpr (kLayout.is_grouped()) {
      const std::byte* header = panel + kLayout.header_offset(block);
      scale_ = load_f16(header) * load_i8(scales);
      second_ =
          kLayout.scales == Scales::grouped ? -load_f16(header + kHalvesBytes) : load_f16(header);
      second_ = second_ * load_i8(scales + kPanelRows);
    } else {
      scale_ = load_f16(scales);
      if constexpr (kLayout.scales == Scales::with_minimum)
        second_ = load_f16(scales + kHalvesBytes);
    }
  }

  template <int Tokens>
  [[gnu::always_inline]] void accumulate(const Input* input, Lanes* totals) const {
    if constexpr (kLayout.scales == Scales::grouped_halves) {
      add_quads<0, kBlockQuads / 2, Tokens>(input, scale_, totals);
      add_quads<kBlockQuads / 2, kBlockQuads / 2, Tokens>(input, second_, totals);
    } else {
      add_quads<0, kBlockQuads, Tokens>(input, scale_, totals);
    }
    if constexpr (kLayout.scales == Scales::with_minimum || kLayout.scales == Scales::grouped) {
#pragma GCC unroll 8
      for (int t = 0; t < Tokens; ++t) {
        totals[t] = fma(second_, broadcast(input[t].scaled_sum), totals[t]);
      }
    }
  }

 private:
  [[gnu::always_inline]] static Isa::Ints unpack(const std::byte* planes, int quad, int part) {
    const auto plane = [&](int index) {
      return load<Isa::Ints>(part_at(planes + index * kPlaneBytes, part, 4));
    };
    if constexpr (kBits == 8) return plane(quad);
    const Isa::Ints low = (plane(quad / 2) >> (quad % 2 * 4)) & 0x0F0F0F0F;
    if constexpr (kBits == 4) return low;
    const int first_bit = quad * (kBits - 4);
    const int shift = first_bit % 8;
    const Isa::Ints high = plane(4 + first_bit / 8);
    const Isa::Ints moved = shift < 4 ? high << (4 - shift) : high >> (shift - 4);
    return low | (moved & (kBits == 5 ? 0x10101010 : 0x30303030));
  }

  template <int First, int Count, int Tokens>
  [[gnu::always_inline]] void add_quads(const Input* input, const Lanes& scale,
                                        Lanes* totals) const {
    Isa::Ints sums[Tokens][kParts];
    codes_.template dot<First, Count, Tokens>(input, sums);
#pragma GCC unroll 8
    for (int t = 0; t < Tokens; ++t) {
      const Lanes sum = each([&](int i) { return to_floats(sums[t][i]); });
      totals[t] = fma(sum, scale * broadcast(input[t].scale), totals[t]);
    }
  }

  Codes codes_;
  Lanes scale_;
  Lanes second_;  ///< The minimum, or the second half's scale.
};

template <reprise_type Type>
using Weights = std::conditional_t<layout_of(Type).scales == Scales::none, FloatWeights<Type>,
                                   IntegerWeights<Type>>;

/// Decode waits on memory, and the hardware's prefetcher does not run far enough ahead.
constexpr std::size_t kPrefetchBytes = 2048;

/// `Single` compiles the case of one token apart, so that its weights never leave the registers.
template <reprise_type Type, bool Single>
[[gnu::flatten]] void multiply_panels(const ProductJob& job) {
  constexpr Layout kLayout = layout_of(Type);
  constexpr std::size_t kStep = Weights<Type>::kTokens;
  const std::size_t tokens = Single ? 1 : job.tokens;
  for (std::size_t p = 0; p < job.panel_count; ++p) {
    const std::byte* panel = job.panels + p * kLayout.panel_bytes(job.blocks);
    const auto* input = reinterpret_cast<const typename Weights<Type>::Input*>(job.input);
    Lanes totals[Single ? 1 : kTileTokens];
    const Lanes start = job.bias != nullptr ? load_f32(job.bias + p * kPanelRows) : Lanes{};
    for (std::size_t t = 0; t < tokens; ++t) totals[t] = start;

    for (std::size_t block = 0; block < job.blocks; ++block, input += tokens) {
      for (std::size_t line = 0; line < kLayout.block_bytes(); line += 64) {
        __builtin_prefetch(panel + kLayout.block_offset(block) + kPrefetchBytes + line);
      }
      const Weights<Type> weights(panel, block);
      std::size_t t = 0;
      if constexpr (!Single) {
        for (; t + kStep <= tokens; t += kStep) {
          weights.template accumulate<kStep>(input + t, totals + t);
        }
      }
      for (; t < tokens; ++t) weights.template accumulate<1>(input + t, totals + t);
    }
    for (std::size_t t = 0; t < tokens; ++t) {
      store(totals[t], job.outputs[t] + p * kPanelRows);
    }
  }
}

template <reprise_type Type>
constexpr Product kProduct = {
    &kEncoding<typename Weights<Type>::Input>, [](const ProductJob& job) {
      (job.tokens == 1 ? multiply_panels<Type, true> : multiply_panels<Type, false>)(job);
    }};

inline Product product_for(reprise_type type) {
  switch (type) {
    case REPRISE_F32:
      return kProduct<REPRISE_F32>;
    case REPRISE_F16:
      return kProduct<REPRISE_F16>;
    case REPRISE_BF16:
      return kProduct<REPRISE_BF16>;
    case REPRISE_Q8_0:
      return kProduct<REPRISE_Q8_0>;
    case REPRISE_Q4_0:
      return kProduct<REPRISE_Q4_0>;
    case REPRISE_Q5_0:
      return kProduct<REPRISE_Q5_0>;
    case REPRISE_Q5_1:
      return kProduct<REPRISE_Q5_1>;
    case REPRISE_Q4_K:
      return kProduct<REPRISE_Q4_K>;
    case REPRISE_Q5_K:
      return kProduct<REPRISE_Q5_K>;
    case REPRISE_Q6_K:
      return kProduct<REPRISE_Q6_K>;
    default:
      return {};
  }
}

}  // namespace
}  // namespace reprise::cpu
