// Attention over one span of one key head. See lanes.hpp on how it is included.
//
// Keys are stored with tokens along the lanes, and values with dimensions along them. So scoring
// and mixing are the same small product, and neither sums across lanes.
#pragma once

#include "kv_readers.hpp"

namespace reprise::cpu {
namespace {

/// out[rows][columns] += left[rows][depth] * right[depth][columns]
struct TileProduct {
  const float* left;
  std::size_t left_stride;
  const std::byte* right;
  std::size_t head_size;
  std::size_t depth;
  float* out;
  std::size_t out_stride;
  bool from_zero;
  const std::byte* upcoming;  ///< The next product's `right`, which is fetched meanwhile.
};

template <class Reader, int Rows, int Wide>
[[gnu::always_inline]] inline void multiply_columns(const TileProduct& tile, std::size_t column) {
  Lanes sums[Rows][Wide];
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Wide; ++i) {
    const float* out = tile.out + i / Wide * tile.out_stride + column + i % Wide * kWide;
    sums[i / Wide][i % Wide] = tile.from_zero ? Lanes{} : load_f32(out);
  }
  constexpr std::size_t kReadBytes = kv_row_bytes(Reader::kLayout, 2 * kWide) * Wide / 2;
  const std::byte* upcoming = tile.upcoming + column / (Wide * kWide) * tile.depth * kReadBytes;
  for (std::size_t group = 0; group < tile.depth; group += kBlockColumns) {
    const std::size_t count =
        tile.depth - group < kBlockColumns ? tile.depth - group : kBlockColumns;
#pragma GCC unroll 2
    for (std::size_t i = 0; i < count; ++i, upcoming += kReadBytes) {
      for (std::size_t line = 0; line < kReadBytes; line += 64) __builtin_prefetch(upcoming + line);
#pragma GCC unroll 4
      for (int w = 0; w < Wide; ++w) {
        const Lanes right = Reader::read(tile.right, tile.head_size, group, i, column + w * kWide);
#pragma GCC unroll 6
        for (int r = 0; r < Rows; ++r) {
          sums[r][w] =
              fma(broadcast(tile.left[r * tile.left_stride + group + i]), right, sums[r][w]);
        }
      }
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Wide; ++i) {
    store(sums[i / Wide][i % Wide],
          tile.out + i / Wide * tile.out_stride + column + i % Wide * kWide);
  }
}

template <class Reader, int Rows>
[[gnu::flatten, gnu::noinline]] void multiply_tile(const TileProduct& tile, std::size_t columns) {
  constexpr int kRoom = Isa::kSumVectors / kParts / Rows;
  constexpr int kAtOnce = kRoom >= 4 ? 4 : kRoom >= 2 ? 2 : 1;
  std::size_t column = 0;
  for (; column + kAtOnce * kWide <= columns; column += kAtOnce * kWide) {
    multiply_columns<Reader, Rows, kAtOnce>(tile, column);
  }
  if constexpr (kAtOnce > 1) {
    for (; column < columns; column += kWide) multiply_columns<Reader, Rows, 1>(tile, column);
  }
}

/// Turns the scores from `hidden` to `visible` into weights, and the others up to `count` into
/// zeros.
[[gnu::noinline]] inline void weigh(float* scores, std::size_t hidden, std::size_t visible,
                                    std::size_t count, float* highest_and_sum) {
  for (std::size_t i = 0; i < hidden; ++i) scores[i] = -__builtin_inff();
  for (std::size_t i = visible; i < count; ++i) scores[i] = -__builtin_inff();
  Lanes highs = load_f32(scores);
  for (std::size_t i = kWide; i < count; i += kWide) highs = max(highs, load_f32(scores + i));
  const float highest = max_of(highs);
  Lanes sums{};
  for (std::size_t i = 0; i < count; i += kWide) {
    const Lanes weights = exp(load_f32(scores + i) + broadcast(-highest));
    store(weights, scores + i);
    sums = sums + weights;
  }
  highest_and_sum[0] = highest;
  highest_and_sum[1] = sum_of(sums);
}

/// A row that sees fewer tokens than its neighbours adds zeros for the rest, which changes no bit.
template <KvLayout Stored, int Rows>
void attend_rows(const AttentionJob& job, std::size_t first) {
  const std::size_t size = job.head_size;
  const std::size_t tokens = job.visible[first + Rows - 1];
  const std::size_t padded = (tokens + kWide - 1) / kWide * kWide;
  const std::size_t pages = (tokens + kPoolPageTokens - 1) / kPoolPageTokens;
  const std::size_t first_page = job.hidden[first] / kPoolPageTokens;
  const std::size_t skipped = first_page * kPoolPageTokens;
  const auto in_page = [](std::size_t count, std::size_t page) {
    return count - page * kPoolPageTokens < kPoolPageTokens ? count - page * kPoolPageTokens
                                                            : kPoolPageTokens;
  };
  const auto values = [&](std::size_t page) {
    return job.pages[page] + kv_row_bytes(Stored, size) * kPoolPageTokens;
  };
  float* partials = job.partials + first * partial_floats(size);
  alignas(64) float scores[Rows * kSpanTokens];

  for (std::size_t page = first_page; page < pages; ++page) {
    multiply_tile<KeyReader<Stored>, Rows>(
        {job.queries + first * size, size, job.pages[page], size, size,
         scores + page * kPoolPageTokens, kSpanTokens, true,
         page + 1 < pages ? job.pages[page + 1] : values(first_page)},
        in_page(padded, page));
  }
  for (int r = 0; r < Rows; ++r) {
    weigh(scores + r * kSpanTokens + skipped, job.hidden[first + r] - skipped,
          job.visible[first + r] - skipped, padded - skipped,
          partials + r * partial_floats(size) + size);
  }
  for (std::size_t page = first_page; page < pages; ++page) {
    multiply_tile<ValueReader<Stored>, Rows>(
        {scores + page * kPoolPageTokens, kSpanTokens, values(page), size, in_page(tokens, page),
         partials, partial_floats(size), page == first_page,
         page + 1 < pages ? values(page + 1) : job.upcoming},
        size);
  }
}

/// Takes `Rows` rows at a time, and leaves the rest to a narrower version.
template <KvLayout Stored, int Rows = (kParts > 2 ? 3 : 6)>
void attend_from(const AttentionJob& job, std::size_t first) {
  for (; first + Rows <= job.rows; first += Rows) attend_rows<Stored, Rows>(job, first);
  if constexpr (Rows > 1) attend_from<Stored, Rows - 1>(job, first);
}

inline void attend(const AttentionJob& job) {
  if (job.layout == KvLayout::f16) attend_from<KvLayout::f16>(job, 0);
  if (job.layout == KvLayout::q8) attend_from<KvLayout::q8>(job, 0);
  if (job.layout == KvLayout::q4) attend_from<KvLayout::q4>(job, 0);
}

inline void merge(float* total, const float* partial, std::size_t head_size) {
  const float highest =
      total[head_size] > partial[head_size] ? total[head_size] : partial[head_size];
  const Lanes old_share = exp(broadcast(total[head_size] - highest));
  const Lanes new_share = exp(broadcast(partial[head_size] - highest));
  for (std::size_t i = 0; i < head_size; i += kWide) {
    store(fma(load_f32(partial + i), new_share, load_f32(total + i) * old_share), total + i);
  }
  total[head_size] = highest;
  total[head_size + 1] =
      total[head_size + 1] * old_share.parts[0][0] + partial[head_size + 1] * new_share.parts[0][0];
}

}  // namespace
}  // namespace reprise::cpu
