#pragma once

#include <cmath>
#include <cstring>
#include <reprise/kv_rows.hpp>
#include <reprise/quantize.hpp>
#include <span>
#include <vector>

#include "plugins/backends/cpu/model.hpp"
#include "sdk/reference/reference.hpp"
#include "tests/support/random_model.hpp"

namespace reprise::test {

using Logits = std::vector<float>;
using Tokens = std::span<const std::int32_t>;

inline const sdk::Limits kLimits{1024, 600, 600, 8192, 1};

/// Blocks of Q8_0 or Q4_0. Under any other layout's name, the kernels cannot read them.
template <int Bits>
reprise_kv_quantizer quantizer(const char* layout) {
  return {sizeof(reprise_kv_quantizer),
          nullptr,
          layout,
          1,
          32,
          2 + 4 * Bits,
          1,
          [](const reprise_kv_quantizer*, const float* row, std::size_t count, void* blocks) {
            (Bits == 8 ? sdk::encode_q8 : sdk::encode_q4)({row, count},
                                                          static_cast<std::byte*>(blocks));
          },
          [](const reprise_kv_quantizer*, const void* blocks, std::size_t count, float* row) {
            (Bits == 8 ? sdk::decode_q8 : sdk::decode_q4)(static_cast<const std::byte*>(blocks),
                                                          {row, count});
          }};
}
inline const auto kQ8 = quantizer<8>(REPRISE_KV_LAYOUT_Q8_0);
inline const auto kQ4 = quantizer<4>(REPRISE_KV_LAYOUT_Q4_0);
inline const auto kForeignQ8 = quantizer<8>("foreign");
inline const auto kForeignQ4 = quantizer<4>("foreign");

/// Keys and values that differ, in each way that the kernels tell apart.
inline const reprise_kv_quantizer* const kMixed[] = {
    sdk::lasting_pair({&kQ8, &kQ4}, "q8/q4"),
    sdk::lasting_pair({&kQ4, &kQ8}, "q4/q8"),
    sdk::lasting_pair({nullptr, &kQ4}, "off/q4"),
    sdk::lasting_pair({&kQ8, nullptr}, "q8/off"),
    sdk::lasting_pair({&kQ8, &kForeignQ4}, "q8/own"),
    sdk::lasting_pair({&kForeignQ8, nullptr}, "own/off")};

inline constexpr std::size_t kVocabulary = ModelShape{}.vocabulary;

inline cpu::Options with_threads(std::size_t threads) {
  return {cpu::choose_instruction_set("auto"), threads};
}

/// Appends tokens in chunks, and returns the logits after each token.
inline Logits feed(sdk::Model& model, sdk::Sequence& sequence, std::size_t vocabulary,
                   Tokens tokens, std::size_t chunk = SIZE_MAX) {
  Logits logits(tokens.size() * vocabulary);
  for (std::size_t done = 0; done < tokens.size();) {
    const auto count = static_cast<std::uint32_t>(std::min(chunk, tokens.size() - done));
    sequence.reserve(count);
    const sdk::Feed one{&sequence, tokens.subspan(done, count), count, &logits[done * vocabulary]};
    model.step({&one, 1});
    done += count;
  }
  return logits;
}

inline Logits run_cold(const sdk::Graph& graph, const cpu::Options& options, Tokens tokens,
                       std::size_t chunk = SIZE_MAX, const reprise_kv_quantizer* kv = nullptr) {
  sdk::Limits limits = kLimits;
  limits.kv = kv;
  limits.context = std::max<std::uint32_t>(limits.context, tokens.size());
  limits.pool_tokens = std::max<std::uint64_t>(limits.pool_tokens, 2 * tokens.size());
  if (chunk == SIZE_MAX) chunk = std::min(limits.step_tokens, limits.step_outputs);
  cpu::Model model(graph, limits, options);
  return feed(model, *model.create(), graph.nodes.back().width, tokens, chunk);
}

/// Quantized rows are decoded by the SDK; an end-to-end test holds that to the gguf package.
inline Logits reference_logits(const sdk::Graph& graph, Tokens tokens) {
  return check::reference_rows(graph, {tokens});
}

inline bool same_bits(std::span<const float> a, std::span<const float> b) {
  return std::ranges::equal(std::as_bytes(a), std::as_bytes(b));
}

/// The worst row's error, as a share of that row's length.
inline double worst_error(const Logits& got, const Logits& wanted, std::size_t width) {
  double worst = 0;
  for (std::size_t row = 0; row < wanted.size(); row += width) {
    double error = 0;
    double size = 0;
    for (std::size_t i = row; i < row + width; ++i) {
      error += std::pow(got.at(i) - wanted[i], 2);
      size += std::pow(wanted[i], 2);
    }
    if (std::isnan(error)) return INFINITY;
    worst = std::max(worst, std::sqrt(error / size));
  }
  return worst;
}

}  // namespace reprise::test
