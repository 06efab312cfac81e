#include "core/lib/grammar/spelled_character.hpp"

#include <algorithm>
#include <string_view>

#include "core/lib/base/unicode.hpp"

namespace reprise::grammar {
namespace {

constexpr CodeRange kHighSurrogates{0xD800, 0xDBFF};
constexpr CodeRange kLowSurrogates{0xDC00, 0xDFFF};

CodeRange clipped(CodeRange range, CodeRange limits) {
  return {std::max(range.first, limits.first), std::min(range.last, limits.last)};
}

CodeRange paired(CodeRange high, CodeRange low) {
  const auto code = [](char32_t first, char32_t second) -> char32_t {
    return 0x10000 + ((first - kHighSurrogates.first) << 10) + (second - kLowSurrogates.first);
  };
  if (high.first > high.last) return {};
  return {code(high.first, low.first), code(high.last, low.last)};
}

}  // namespace

/// What the four digits from there on may come to.
CodeRange SpelledCharacter::hex_from(std::size_t first) const {
  CodeRange range{0, 0};
  for (std::size_t at = first; at < first + 4; ++at) {
    const char32_t digit = bytes_[at] <= '9' ? bytes_[at] - '0' : (bytes_[at] | 0x20) - 'a' + 10;
    range = {range.first * 16 + (at < size_ ? digit : 0),
             range.last * 16 + (at < size_ ? digit : 15)};
  }
  return range;
}

std::array<CodeRange, 2> SpelledCharacter::codes() const {
  const auto lead = static_cast<unsigned char>(bytes_.front());
  if (lead >= 0x80) {
    const int length = static_cast<int>(sequence_length(lead));
    const char32_t bits = lead & (0x7F >> length);
    CodeRange range{bits, bits};
    for (int at = 1; at < length; ++at) {
      const char32_t more = bytes_[at] & 0x3F;
      range = {range.first << 6 | more, range.last << 6 | (at < size_ ? more : 0x3F)};
    }
    const char32_t least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
    return {clipped(range, {least, kLastCode})};
  }
  if (size_ <= 1) return {CodeRange{lead, lead}};
  if (bytes_[1] != 'u') {
    const std::size_t named = std::string_view("bfnrt").find(bytes_[1]);
    const char32_t code = named != std::string_view::npos ? "\b\f\n\r\t"[named] : bytes_[1];
    return {CodeRange{code, code}};
  }
  const CodeRange unit = hex_from(2);
  const CodeRange pairs =
      paired(clipped(unit, kHighSurrogates), clipped(hex_from(8), kLowSurrogates));
  return size_ > 6 ? std::array{pairs, CodeRange()} : std::array{unit, pairs};
}

}  // namespace reprise::grammar
