// Attention over keys and values that are stored as rows, and given by their addresses. It serves
// tokens that are picked from all over a sequence, and keys that are their own values. See
// lanes.hpp on how it is included.
#pragma once

#include "kv_readers.hpp"
#include "softmax.hpp"

namespace reprise::cpu {
namespace {

template <KvLayout Stored>
[[gnu::always_inline]] inline Lanes read_row(const std::byte* row, std::size_t column) {
  return ValueReader<Stored>::read(row, 0, 0, 0, column);
}

/// Rows lie far apart, so the processor would not fetch them in time by itself.
constexpr std::size_t kRowsAhead = 6;

inline void fetch_row(const std::byte* row, std::size_t bytes) {
  for (std::size_t line = 0; line < bytes; line += 64) __builtin_prefetch(row + line);
}

template <KvLayout Stored, int Rows, int Tokens>
[[gnu::always_inline]] inline void score_tile(const ScoreJob& job, std::size_t row,
                                              std::size_t token) {
  Lanes sums[Rows][Tokens] = {};
  const float* queries = job.queries + row * job.head_size;
  for (std::size_t column = 0; column < job.head_size; column += kWide) {
#pragma GCC unroll 4
    for (int t = 0; t < Tokens; ++t) {
      const Lanes key = read_row<Stored>(job.keys[token + t], column);
#pragma GCC unroll 6
      for (int r = 0; r < Rows; ++r)
        sums[r][t] = fma(load_f32(queries + r * job.head_size + column), key, sums[r][t]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Tokens; ++i) {
    job.scores[(row + i / Tokens) * kSpanTokens + token + i % Tokens] =
        sum_of(sums[i / Tokens][i % Tokens]);
  }
}

constexpr int kGatheredRows = kParts > 2 ? 2 : 4;

/// Takes `Rows` rows at a time, and leaves the rest to a narrower version.
template <KvLayout Stored, int Rows = kGatheredRows>
[[gnu::flatten, gnu::noinline]] void score_from(const ScoreJob& job, std::size_t row) {
  constexpr int kTokens = Isa::kSumVectors / kParts / Rows >= 4 ? 4 : 1;
  for (; row + Rows <= job.rows; row += Rows) {
    std::size_t token = 0;
    for (; token + kTokens <= job.tokens; token += kTokens) {
      for (std::size_t t = token + kRowsAhead; row == 0 && t < token + kRowsAhead + kTokens; ++t) {
        if (t < job.tokens) fetch_row(job.keys[t], kv_row_bytes(Stored, job.head_size));
      }
      score_tile<Stored, Rows, kTokens>(job, row, token);
    }
    for (; token < job.tokens; ++token) score_tile<Stored, Rows, 1>(job, row, token);
  }
  if constexpr (Rows > 1) score_from<Stored, Rows / 2>(job, row);
}

inline void score(const ScoreJob& job) {
  if (job.layout == KvLayout::f16) score_from<KvLayout::f16>(job, 0);
  if (job.layout == KvLayout::q8) score_from<KvLayout::q8>(job, 0);
  if (job.layout == KvLayout::q4) score_from<KvLayout::q4>(job, 0);
}

template <KvLayout Stored, int Rows, int Wide>
[[gnu::always_inline]] inline void mix_columns(const GatheredJob& job, const float* weights,
                                               std::size_t tokens, std::size_t column,
                                               float* partials) {
  Lanes sums[Rows][Wide] = {};
  const std::size_t next = kv_row_bytes(Stored, column + 2 * kBlockColumns);
#pragma GCC unroll 2
  for (std::size_t t = 0; t < tokens; ++t) {
    __builtin_prefetch(job.values[t] + next);
#pragma GCC unroll 4
    for (int w = 0; w < Wide; ++w) {
      const Lanes value = read_row<Stored>(job.values[t], column + w * kWide);
#pragma GCC unroll 6
      for (int r = 0; r < Rows; ++r)
        sums[r][w] = fma(broadcast(weights[r * kSpanTokens + t]), value, sums[r][w]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Wide; ++i) {
    store(sums[i / Wide][i % Wide],
          partials + i / Wide * partial_floats(job.value_size) + column + i % Wide * kWide);
  }
}

/// A row that sees fewer tokens than its neighbours adds zeros for the rest, which changes no bit.
template <KvLayout Stored, int Rows = kGatheredRows>
[[gnu::noinline]] void attend_gathered_from(const GatheredJob& job, std::size_t row) {
  constexpr int kAtOnce = Isa::kSumVectors / kParts / Rows >= 4 ? 4 : 1;
  for (; row + Rows <= job.rows; row += Rows) {
    const std::size_t tokens = job.visible[row + Rows - 1];
    float* partials = job.partials + row * partial_floats(job.value_size);
    alignas(64) float scores[Rows * kSpanTokens];
    score({job.layouts.keys, job.keys, tokens, job.head_size, Rows,
           job.queries + row * job.head_size, scores});
    for (int r = 0; r < Rows; ++r) {
      weigh(scores + r * kSpanTokens, 0, job.visible[row + r], (tokens + kWide - 1) / kWide * kWide,
            partials + r * partial_floats(job.value_size) + job.value_size);
    }
    std::size_t column = 0;
    for (; column + kAtOnce * kWide <= job.value_size; column += kAtOnce * kWide)
      mix_columns<Stored, Rows, kAtOnce>(job, scores, tokens, column, partials);
    if constexpr (kAtOnce > 1) {
      for (; column < job.value_size; column += kWide)
        mix_columns<Stored, Rows, 1>(job, scores, tokens, column, partials);
    }
  }
  if constexpr (Rows > 1) attend_gathered_from<Stored, Rows / 2>(job, row);
}

inline void attend_gathered(const GatheredJob& job) {
  if (job.layouts.values == KvLayout::f16) attend_gathered_from<KvLayout::f16>(job, 0);
  if (job.layouts.values == KvLayout::q8) attend_gathered_from<KvLayout::q8>(job, 0);
  if (job.layouts.values == KvLayout::q4) attend_gathered_from<KvLayout::q4>(job, 0);
}

}  // namespace
}  // namespace reprise::cpu
