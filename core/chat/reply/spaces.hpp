// White space as JSON has it, which is also what templates put around their markers.
#pragma once

#include <algorithm>
#include <string_view>

namespace reprise::reply {

inline constexpr std::string_view kSpaces = " \t\r\n";

inline bool is_space(char byte) { return kSpaces.find(byte) != std::string_view::npos; }

inline std::string_view strip_start(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kSpaces), text.size()));
}

inline std::string_view strip_end(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

inline std::string_view strip(std::string_view text) { return strip_start(strip_end(text)); }

}  // namespace reprise::reply
