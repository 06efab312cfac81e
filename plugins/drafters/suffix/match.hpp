#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace reprise::drafters {

/// Longer matches tell no more, and this bounds the search in text that repeats.
inline constexpr std::size_t kLongestMatch = 96;

struct Match {
  std::size_t length = 0;
  std::size_t next = 0;  ///< The place after it.
};

/// The longest earlier run that ends as `history` does, which is not empty; of equals, the latest.
inline Match longest_match(std::span<const std::int32_t> history) {
  Match best;
  const auto end = history.rbegin();
  auto at = end;
  while (best.length < kLongestMatch &&
         (at = std::find(at + 1, history.rend(), *end)) != history.rend()) {
    const auto next = static_cast<std::size_t>(history.rend() - at);
    if (next <= best.length) break;
    if (at[best.length] != end[best.length]) continue;
    const std::size_t length =
        std::mismatch(at, at + std::min(next, kLongestMatch), end).first - at;
    if (length > best.length) best = {length, next};
  }
  return best;
}

}  // namespace reprise::drafters
