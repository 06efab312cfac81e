// One quantized block of a panel, unpacked. See lanes.hpp on how it is included.
#pragma once

#include "code_books.hpp"
#include "lanes.hpp"
#include "layout.hpp"
#include "octet_grids.hpp"

namespace reprise::cpu {
namespace {

/// The codes of a quad, as four bytes for each row of one part of the lanes.
template <reprise_type Type>
[[gnu::always_inline]] inline Isa::Ints unpack_quad(const std::byte* planes, int quad, int part) {
  constexpr Layout kLayout = layout_of(Type);
  constexpr int kLow = kLayout.low_bits();
  constexpr int kHigh = kLayout.high_bits();
  const auto plane = [&](int index) {
    return load<Isa::Ints>(part_at(planes + index * kPlaneBytes, part, 4));
  };
  // `count` bits from bit `first` of the planes' bytes, moved to bit `target`.
  const auto field = [&](int first, int count, int target) {
    const int shift = first % 8;
    const Isa::Ints all = plane(first / 8);
    return (shift < target ? all << (target - shift) : all >> (shift - target)) &
           (in_each_byte(count) << target);
  };
  if constexpr (kLow == 8) {
    return plane(quad);
  } else if constexpr (kLayout.has_grid()) {
    constexpr int kHalf = kLayout.grid_points() / 2;
    const Isa::Ints point = plane(quad / 4) >> (quad % 4 * 8);
    const Isa::Ints second_half =
        kHalf == 128 ? point >> 7
                     : Isa::from_i8(part_at(planes + 3 * kPlaneBytes, part, 1)) >> quad;
    const Isa::Ints both = Isa::look_up<kHalf>(kBookTables<Type>.points, point);
    const Isa::Ints magnitudes = (both >> ((second_half & 1) << 2)) & in_each_byte(3);
    return Isa::translate(kBookTables<Type>.codes, magnitudes | field(16 + quad, 1, 3));
  } else {
    Isa::Ints stored = field(kLow * quad, kLow, 0);
    if constexpr (kHigh > 0) stored |= field(8 * kLow + kHigh * quad, kHigh, kLow);
    if constexpr (kLayout.book != Book::none)
      return Isa::translate(kBookTables<Type>.codes, stored);
    return stored;
  }
}

/// What the book takes for an octet's weights: those of its first quad are in the low nibbles.
template <reprise_type Type>
[[gnu::always_inline]] inline Isa::Ints unpack_octet(const std::byte* planes, int octet, int part) {
  constexpr Layout kLayout = layout_of(Type);
  constexpr int kHigh = kLayout.high_point_bits();
  Isa::Ints point = load<Isa::Ints>(part_at(planes, part, 4)) >> (8 * octet);
  if constexpr (kHigh > 0) {
    const std::byte* at =
        part_at(planes + kLayout.planes() * kPlaneBytes, part, kLayout.high_point_bytes());
    const Isa::Ints high = kLayout.high_point_bytes() == 2 ? Isa::from_u16(at) : Isa::from_i8(at);
    point = (point & 0xFF) | (high >> (kHigh * octet)) << 8;
  }
  const Isa::Ints levels = Isa::look_up<256 << kHigh>(kOctetTable<kLayout.book>.points, point);
  if constexpr (kLayout.planes() == 1) return levels;
  const auto signs = load<Isa::Ints>(part_at(planes + kPlaneBytes, part, 4));
  return levels | ((signs >> octet) & 0x11111111) << 2;
}

template <reprise_type Type>
class IntegerWeights {
  static constexpr Layout kLayout = layout_of(Type);
  static constexpr Scales kScales = kLayout.scales;
  static constexpr bool kInHalves = kScales == Scales::grouped_halves ||
                                    kScales == Scales::grouped_nibbles ||
                                    kScales == Scales::grouped_odd;
  using Codes = Isa::Codes<kLayout.bits, kLayout.zero>;

 public:
  using Input = typename Codes::Input;
  static constexpr int kTokens = Isa::kIntegerTokens;
  /// Octets wait on their look-ups, so more kernels would only cost time to compile.
  static constexpr int kFixedTokens = kLayout.has_octets() ? 1 : Isa::kFixedTokens;

  [[gnu::always_inline]] IntegerWeights(const std::byte* panel, std::size_t block) {
    const std::byte* planes = panel + kLayout.block_offset(block);
    unpack_codes(planes);
    const std::byte* own = planes + kLayout.code_bytes();
    if constexpr (kScales == Scales::power) {
      scales_[0] =
          each([&](int i) { return Isa::Floats((Isa::from_i8(part_at(own, i, 1)) & 0xFF) << 23); });
      return;
    }
    const std::byte* halves = kLayout.is_grouped() ? panel + kLayout.header_offset(block) : own;
    const Lanes d =
        kLayout.unit() == 1 ? load_f16(halves) : load_f16(halves) * broadcast(kLayout.unit());
    if constexpr (kScales == Scales::grouped_nibbles) {
      for (int half = 0; half < 2; ++half) {
        const auto nibbles = [&](int shift) {
          return each([&](int i) {
            return to_floats((Isa::from_i8(part_at(own + half * kPanelRows, i, 1)) >> shift) & 15);
          });
        };
        scales_[half] = d * nibbles(0);
        minimums_[half] = load_f16(halves + kHalvesBytes) * nibbles(4);
      }
      return;
    }
    if constexpr (kScales == Scales::grouped_odd) {
      for (int half = 0; half < 2; ++half) {
        scales_[half] =
            d * each([&](int i) {
              return to_floats(((Isa::from_i8(part_at(own, i, 1)) >> (4 * half)) & 15) * 2 + 1);
            });
      }
      return;
    }
    scales_[0] = kLayout.is_grouped() ? d * load_i8(own) : d;
    if constexpr (kScales == Scales::grouped_halves) scales_[1] = d * load_i8(own + kPanelRows);
    if constexpr (kScales == Scales::with_minimum) minimums_[0] = load_f16(halves + kHalvesBytes);
    if constexpr (kScales == Scales::grouped)
      minimums_[0] = -load_f16(halves + kHalvesBytes) * load_i8(own + kPanelRows);
  }

  template <int Tokens>
  [[gnu::always_inline]] void accumulate(const Input* input, Lanes* totals) const {
    if constexpr (kInHalves) {
      add_quads<0, kBlockQuads / 2, Tokens>(input, scales_[0], totals);
      add_quads<kBlockQuads / 2, kBlockQuads / 2, Tokens>(input, scales_[1], totals);
    } else {
      add_quads<0, kBlockQuads, Tokens>(input, scales_[0], totals);
    }
    if constexpr (kLayout.has_minimum()) {
#pragma GCC unroll 8
      for (int t = 0; t < Tokens; ++t) totals[t] = with_minimums(input[t], totals[t]);
    }
  }

 private:
  [[gnu::always_inline]] void unpack_codes(const std::byte* planes) {
    if constexpr (kLayout.has_octets()) {
#pragma GCC unroll 4
      for (int quad = 0; quad < int{kBlockQuads}; quad += 2) {
        for (int part = 0; part < kParts; ++part) {
          const Isa::Ints both = unpack_octet<Type>(planes, quad / 2, part);
          const std::uint8_t* book = kBookTables<Type>.codes;
          codes_.set(quad, part, Isa::translate(book, both & in_each_byte(4)));
          codes_.set(quad + 1, part, Isa::translate(book, (both >> 4) & in_each_byte(4)));
        }
      }
    } else {
#pragma GCC unroll 8
      for (int quad = 0; quad < int{kBlockQuads}; ++quad) {
        for (int part = 0; part < kParts; ++part)
          codes_.set(quad, part, unpack_quad<Type>(planes, quad, part));
      }
    }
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

  [[gnu::always_inline]] Lanes with_minimums(const ByteBlock& input, const Lanes& total) const {
    if constexpr (!kInHalves) return fma(minimums_[0], broadcast(input.scaled_sum), total);
    const auto negated_sum = [&](int half) {
      return each([&](int) { return to_floats(Isa::Ints{} + input.negated_sums[half]); });
    };
    return fma(fma(minimums_[1], negated_sum(1), minimums_[0] * negated_sum(0)),
               broadcast(input.scale), total);
  }

  Codes codes_;
  /// For the whole block, or for each half.
  Lanes scales_[2];
  Lanes minimums_[2];
};

}  // namespace
}  // namespace reprise::cpu
