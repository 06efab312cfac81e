#pragma once

#include <cmath>
#include <cstring>
#include <span>
#include <vector>

#include "plugins/backends/cpu/model.hpp"

namespace reprise::test {

using Logits = std::vector<float>;
using Tokens = std::span<const std::int32_t>;

inline constexpr sdk::Limits kLimits{1024, 600, 600, 8192};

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
                       std::size_t chunk = SIZE_MAX) {
  cpu::Model model(graph, kLimits, options);
  return feed(model, *model.create(), graph.nodes.back().width, tokens, chunk);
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
