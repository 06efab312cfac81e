// Regular expressions as JSON Schema has them (ECMAScript's, over code points), parsed to a tree.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace reprise::grammar {

inline constexpr char32_t kLastCode = 0x10FFFF;
inline constexpr std::size_t kMaxRegexBytes = 16 << 10;

/// Code points. Both ends are included.
struct CodeRange {
  char32_t first = 1;
  char32_t last = 0;
  auto operator<=>(const CodeRange&) const = default;
};

/// In order, and apart from each other.
using CodeSet = std::vector<CodeRange>;

struct Regex {
  enum class Kind { character, sequence, choice, repeat, start, end, ahead, not_ahead };

  Kind kind = Kind::sequence;
  std::vector<Regex> parts;  ///< One, for a repeat or a lookahead.
  CodeSet codes;             ///< For a character.
  std::uint32_t min = 0;     ///< For a repeat.
  std::uint32_t max = 0;     ///< UINT32_MAX sets no limit.
};

/// Nothing for an expression that is malformed, is over kMaxRegexBytes, nests over 64 groups, or
/// has what a finite automaton cannot follow or we do not read: back references, lookbehind, `\b`,
/// flags, and properties other than general categories. Where dialects differ over white space, a
/// class has only the characters that it has in all of them. `text` must be valid UTF-8.
std::optional<Regex> parse_regex(std::string_view text);

}  // namespace reprise::grammar
