#include "core/lib/base/strings.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "core/lib/base/unicode.hpp"

namespace reprise {

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);
    const bool shows = code >= 0 && utf8proc_category(code) != UTF8PROC_CATEGORY_CC;
    result += shows ? std::string(text.substr(0, bytes))
                    : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(shows ? bytes : 1);
  }
  return result;
}

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  return '"' + printable(text.substr(0, kLongest)) + (text.size() > kLongest ? "...\"" : "\"");
}

std::size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_continuation_byte);
}

std::array<std::string, 2> split_pair(std::string_view text, char separator,
                                      std::string_view absent) {
  const auto half = [&](std::string_view it) { return std::string(it == absent ? "" : it); };
  const std::size_t at = text.find(separator);
  if (at == text.npos || at == 0 || at + 1 == text.size()) return {half(text), half(text)};
  return {half(text.substr(0, at)), half(text.substr(at + 1))};
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array units = {"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; value >= 1024 && unit + 1 < units.size(); ++unit) value /= 1024;
  return fmt::format("{:.1f} {}", value, units.at(unit));
}

}  // namespace reprise
