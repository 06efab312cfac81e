#include "core/text/grammar/number.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string>

namespace reprise::grammar {
namespace {

using Fit = NumberRange::Fit;

constexpr std::size_t kMaxWholeDigits = 19;
constexpr std::size_t kMaxDecimals = 18;
constexpr std::size_t kMaxExponentDigits = 2;

std::string_view take_digits(std::string_view& text) {
  std::size_t count = 0;
  while (count < text.size() && text[count] >= '0' && text[count] <= '9') ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

bool take_either(std::string_view& text, char one, char other) {
  const bool found = text.starts_with(one) || text.starts_with(other);
  if (found) text.remove_prefix(1);
  return found;
}

Fit fit_exponent(std::string_view text) {
  if (!take_either(text, 'e', 'E')) return Fit::never;
  take_either(text, '+', '-');
  const std::size_t digits = take_digits(text).size();
  if (!text.empty() || digits > kMaxExponentDigits) return Fit::never;
  return digits == 0 ? Fit::partial : Fit::complete;
}

/// Whether a number from `value` up to, but without, `value + span` is in the range.
bool reaches(const NumberRange& range, Fixed value, Fixed span) {
  return value <= range.high && value + span > range.low;
}

/// The same, when more digits may yet come before the point.
bool reaches_longer(const NumberRange& range, Fixed value) {
  for (Fixed span = kOne; !reaches(range, value, span); span *= 10, value *= 10) {
    if (value == 0 || value > range.high / 10) return false;
  }
  return true;
}

}  // namespace

Fixed fixed_at_least(double bound) {
  if (std::abs(bound) >= 1e19) return bound < 0 ? -kLargestNumber : kLargestNumber + 1;
  // The shortest spelling, if we can write it, so that a minimum of 0.1 allows "0.1".
  std::string text;
  for (std::size_t decimals = 0; decimals <= kMaxDecimals; ++decimals) {
    text = fmt::format("{:.{}f}", std::abs(bound), decimals);
    text.append(kMaxDecimals - decimals, '0');
    std::erase(text, '.');
    if (std::strtod((text + "e-18").c_str(), nullptr) == std::abs(bound)) break;
  }
  Fixed value = 0;
  for (const char digit : text) value = value * 10 + (digit - '0');
  const double read = std::copysign(std::strtod((text + "e-18").c_str(), nullptr), bound);
  return (bound < 0 ? -value : value) + (read < bound ? 1 : 0);
}

NumberRange NumberRange::integers() const {
  const Fixed first = low / kOne + (low % kOne > 0 ? 1 : 0);
  const Fixed last = high / kOne - (high % kOne < 0 ? 1 : 0);
  return {std::max<Fixed>(first, INT64_MIN) * kOne, std::min<Fixed>(last, INT64_MAX) * kOne, true};
}

Fit NumberRange::fit(std::string_view text) const {
  NumberRange size = *this;
  if (take_either(text, '-', '-')) {
    if (low >= 0) return Fit::never;
    size = {-high, -low};
  }
  const std::string_view digits = take_digits(text);
  if (digits.empty()) return text.empty() ? Fit::partial : Fit::never;
  if (digits.size() > (digits.front() == '0' ? 1 : kMaxWholeDigits)) return Fit::never;
  Fixed value = 0;
  for (const char digit : digits) value = value * 10 + (digit - '0') * kOne;
  if (text.empty()) {
    if (reaches(size, value, 1)) return Fit::complete;
    return reaches_longer(size, value) ? Fit::partial : Fit::never;
  }
  if (whole) return Fit::never;

  if (take_either(text, '.', '.')) {
    const std::string_view decimals = take_digits(text);
    if (decimals.size() > kMaxDecimals) return Fit::never;
    Fixed span = kOne;
    for (const char digit : decimals) value += (digit - '0') * (span /= 10);
    if (text.empty() && !decimals.empty() && reaches(size, value, 1)) return Fit::complete;
    if (text.empty()) return reaches(size, value, span) ? Fit::partial : Fit::never;
    if (decimals.empty()) return Fit::never;
  }
  return bounded() ? Fit::never : fit_exponent(text);
}

}  // namespace reprise::grammar
