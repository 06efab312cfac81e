// Text for messages that people read.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace reprise {

/// `text` on one line of valid UTF-8: control characters and stray bytes become \xNN.
std::string printable(std::string_view text);

/// Text from outside, for an error message: printable, in double quotes, cut after 200 bytes.
std::string quote(std::string_view text);

/// `text` must be valid UTF-8.
std::size_t count_characters(std::string_view text);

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
