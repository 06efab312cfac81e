#include "core/lib/base/quantity.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <string>
#include <utility>

namespace reprise {
namespace {

/// A number without a sign or an exponent, and its unit in lower case.
std::optional<std::pair<long double, std::string>> split_quantity(std::string_view text) {
  constexpr std::size_t kLongest = 32;
  const std::string digits(text.substr(0, text.find_first_not_of("0123456789.")));
  if (digits.empty() || digits == "." || digits.size() > kLongest) return {};
  if (std::ranges::count(digits, '.') > 1) return {};
  text.remove_prefix(std::min(text.find_first_not_of(' ', digits.size()), text.size()));
  std::string unit;
  for (const unsigned char letter : text) unit += static_cast<char>(std::tolower(letter));
  return std::pair(std::stold(digits), unit);
}

}  // namespace

std::optional<std::uint64_t> parse_size(std::string_view text) {
  const auto quantity = split_quantity(text);
  if (!quantity) return {};
  auto [bytes, unit] = *quantity;
  if (unit.empty() || unit == "b") {
    if (bytes != std::floor(bytes)) return {};
  } else {
    const std::size_t power = std::string_view("kmgt").find(unit[0]);
    const std::string rest = unit.substr(1);
    if (power == unit.npos || !(rest.empty() || rest == "b" || rest == "i" || rest == "ib")) {
      return {};
    }
    bytes = std::ldexp(bytes, 10 * static_cast<int>(power + 1));
  }
  if (bytes >= 0x1p63L) return {};
  return static_cast<std::uint64_t>(bytes);
}

std::optional<std::chrono::milliseconds> parse_duration(std::string_view text) {
  constexpr std::pair<std::string_view, int> kUnits[] = {
      {"ms", 1},       {"", 1000},       {"s", 1000},      {"m", 60'000},
      {"min", 60'000}, {"h", 3'600'000}, {"d", 86'400'000}};
  constexpr std::chrono::milliseconds kLongest = std::chrono::years(1);
  const auto quantity = split_quantity(text);
  if (!quantity) return {};
  for (const auto& [unit, milliseconds] : kUnits) {
    const long double count = quantity->first * milliseconds;
    if (unit == quantity->second && count <= kLongest.count()) {
      return std::chrono::milliseconds(std::llround(count));
    }
  }
  return {};
}

std::optional<double> parse_percentage(std::string_view text) {
  const auto quantity = split_quantity(text);
  if (!quantity || quantity->second != "%") return {};
  return static_cast<double>(quantity->first);
}

}  // namespace reprise
