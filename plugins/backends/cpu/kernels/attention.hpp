// Attention over one span of one key head. See lanes.hpp on how it is included.
//
// Blocks of q8 and q4 have scales that change within a sum, so they are multiplied as floats.
// Keys are stored with tokens along the lanes, and values with dimensions along them. So scoring
// and mixing are the same small product, and neither sums across lanes.
#pragma once

#include "kv_readers.hpp"
#include "word_attention.hpp"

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

template <template <KvLayout> class Reader, int Rows>
void multiply_stored(KvLayout stored, const TileProduct& tile, std::size_t columns) {
  if (stored == KvLayout::f16) multiply_tile<Reader<KvLayout::f16>, Rows>(tile, columns);
  if (stored == KvLayout::q8) multiply_tile<Reader<KvLayout::q8>, Rows>(tile, columns);
  if (stored == KvLayout::q4) multiply_tile<Reader<KvLayout::q4>, Rows>(tile, columns);
}

template <int Rows>
void attend_rows(const AttentionJob& job, std::size_t first) {
  const std::size_t size = job.head_size;
  const SpanRange range(job, first, Rows);
  const auto values = [&](std::size_t page) { return job.pages[page] + job.values_offset; };
  const std::size_t skipped = range.first_token();
  float* partials = job.partials + first * partial_floats(size);
  alignas(64) float scores[Rows * kSpanTokens];

  for (std::size_t page = range.first_page; page < range.end_page; ++page) {
    multiply_stored<KeyReader, Rows>(
        job.layouts.keys,
        {job.queries + first * size, size, job.pages[page], size, size,
         scores + page * kPoolPageTokens, kSpanTokens, true,
         page + 1 < range.end_page ? job.pages[page + 1] : values(range.first_page)},
        (range.tokens_in(page) + kWide - 1) / kWide * kWide);
  }
  for (int r = 0; r < Rows; ++r) {
    weigh(scores + r * kSpanTokens + skipped, job.hidden[first + r] - skipped,
          job.visible[first + r] - skipped, range.padded_end() - skipped,
          partials + r * partial_floats(size) + size);
  }
  for (std::size_t page = range.first_page; page < range.end_page; ++page) {
    multiply_stored<ValueReader, Rows>(
        job.layouts.values,
        {scores + page * kPoolPageTokens, kSpanTokens, values(page), size, range.tokens_in(page),
         partials, partial_floats(size), page == range.first_page,
         page + 1 < range.end_page ? values(page + 1) : job.upcoming[0]},
        size);
  }
}

/// Takes `Rows` rows at a time, and leaves the rest to a narrower version.
template <int Rows = (kParts > 2 ? 3 : 6)>
void attend_from(const AttentionJob& job, std::size_t first) {
  for (; first + Rows <= job.rows; first += Rows) attend_rows<Rows>(job, first);
  if constexpr (Rows > 1) attend_from<Rows - 1>(job, first);
}

inline void attend(const AttentionJob& job) {
  if (job.layouts.keys == KvLayout::words) return attend_in_words(job);
  attend_from(job, 0);
}

}  // namespace
}  // namespace reprise::cpu
