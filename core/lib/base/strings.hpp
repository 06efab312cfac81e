// Small helpers for text, mostly for messages that people read.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace reprise {

/// White space as JSON has it.
inline constexpr std::string_view kSpaces = " \t\r\n";

inline std::string_view trim_start(std::string_view text, std::string_view spaces = kSpaces) {
  return text.substr(std::min(text.find_first_not_of(spaces), text.size()));
}

inline std::string_view trim_end(std::string_view text, std::string_view spaces = kSpaces) {
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

inline std::string_view trim(std::string_view text, std::string_view spaces = kSpaces) {
  return trim_start(trim_end(text, spaces), spaces);
}

/// `text` on one line of valid UTF-8: control characters and stray bytes become \xNN.
std::string printable(std::string_view text);

/// Text from outside, for an error message: printable, in double quotes, cut after 200 bytes.
std::string quote(std::string_view text);

/// Counts the bytes that begin a character, so the counts of a text's pieces add up to its own.
std::size_t count_characters(std::string_view text);

/// Returns what comes before and after the first `separator`; or the whole twice, unless there is
/// text on both sides of one. A half that equals `absent` is returned empty.
std::array<std::string, 2> split_pair(std::string_view text, char separator,
                                      std::string_view absent);

/// Such as "1.5 GiB".
std::string format_size(std::uint64_t bytes);

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string joined;
  std::string_view before;
  for (const auto& item : items) {
    joined.append(before).append(item);
    before = separator;
  }
  return joined;
}

}  // namespace reprise
