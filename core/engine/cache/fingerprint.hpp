#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/engine/cache/prefix.hpp"

namespace reprise::cache {

/// Fast, and the same in every release. A collision can misname a miss, but never causes a hit.
inline std::uint64_t digest(std::string_view bytes, std::uint64_t hash = 0) {
  const auto stir = [&hash](std::uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    hash ^= hash >> 32;
  };
  stir(bytes.size() + 1);
  for (std::size_t start = 0; start < bytes.size(); start += sizeof(hash)) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data() + start, std::min(sizeof(word), bytes.size() - start));
    stir(word);
  }
  return hash;
}

/// Enough of a text to say where another parts from it. Only the hashes are ever stored: one for
/// each byte would spell the text out, so after a restart the answer is a block, not a byte.
struct Fingerprint {
  static constexpr std::size_t kBlock = 64;

  struct Overlap {
    std::size_t common = 0;  ///< Leading bytes that are equal.
    bool exact = true;       ///< Or else up to kBlock - 1 more may be.
  };

  static Fingerprint of(std::string_view bytes) {
    Fingerprint print{bytes.size(), {}, std::string(bytes)};
    for (std::size_t start = 0; start < bytes.size(); start += kBlock) {
      print.blocks.push_back(digest(bytes.substr(start, kBlock)));
    }
    return print;
  }

  Overlap overlap(std::string_view other) const {
    if (text) return {common_prefix(*text, other)};
    for (std::size_t start = 0; start < size; start += kBlock) {
      const std::size_t length = std::min(kBlock, size - start);
      const std::string_view block = other.substr(start, length);
      if (block.size() < length ||
          static_cast<std::uint32_t>(digest(block)) != blocks[start / kBlock]) {
        return {start, block.empty()};
      }
    }
    return {size};
  }

  bool equals(std::string_view other) const {
    return other.size() == size && overlap(other).common == size;
  }

  std::size_t size = 0;
  std::vector<std::uint32_t> blocks;
  std::optional<std::string> text;
};

}  // namespace reprise::cache
