// Lets a pattern judge a character of a JSON string before all of its bytes have come.
#pragma once

#include <array>
#include <cstdint>

#include "core/lib/grammar/regex.hpp"

namespace reprise::grammar {

/// The characters for which a JSON string has a reason to use an escape.
inline constexpr std::array<CodeRange, 4> kEscapedCodes = {
    {{0, 0x1F}, {'"', '"'}, {'\\', '\\'}, {0x7F, kLastCode}}};

/// One character of a JSON string while it is being spelled, in UTF-8 or as an escape.
class SpelledCharacter {
 public:
  /// A StringLexer must have taken the byte.
  void push(char byte) { bytes_.at(size_++) = byte; }
  bool is_backslash() const { return size_ == 1 && bytes_.front() == '\\'; }
  /// The code points that it may still become, with surrogates among them. Once it is whole, the
  /// first range starts with its own.
  std::array<CodeRange, 2> codes() const;
  bool operator==(const SpelledCharacter&) const = default;

 private:
  CodeRange hex_from(std::size_t first) const;

  std::array<char, 12> bytes_{};
  std::uint8_t size_ = 0;
};

}  // namespace reprise::grammar
