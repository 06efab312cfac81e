#include "core/lib/base/fingerprint.hpp"

#include <algorithm>
#include <cstring>

#include "core/lib/base/prefix.hpp"

namespace reprise {

std::uint64_t digest(std::string_view bytes, std::uint64_t hash) {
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

Fingerprint Fingerprint::of(std::string_view bytes) {
  Fingerprint print{bytes.size(), {}, std::string(bytes)};
  for (std::size_t start = 0; start < bytes.size(); start += kBlock) {
    print.blocks.push_back(digest(bytes.substr(start, kBlock)));
  }
  return print;
}

Fingerprint::Overlap Fingerprint::overlap(std::string_view other) const {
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

bool Fingerprint::equals(std::string_view other) const {
  return other.size() == size && overlap(other).common == size;
}

std::size_t Fingerprint::bytes() const {
  return sizeof(*this) + blocks.size() * sizeof(std::uint32_t) + (text ? size : 0);
}

}  // namespace reprise
