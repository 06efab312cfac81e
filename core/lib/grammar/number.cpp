#include "core/lib/grammar/number.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdlib>
#include <string>
#include <utility>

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
  const Fixed first = std::max(value, range.low);
  const Fixed gap = range.step == 0 ? 0 : (range.step - first % range.step) % range.step;
  return first + gap <= std::min(value + span - 1, range.high);
}

Fixed least_common_multiple(Fixed one, Fixed other) {
  if (one == 0 || other == 0) return one + other;
  Fixed divisor = one;
  for (Fixed rest = other; rest != 0;) divisor = std::exchange(rest, divisor % rest);
  // Beyond the largest number, only zero is a multiple.
  return one / divisor > kLargestNumber / other ? kLargestNumber + 1 : one / divisor * other;
}

/// An end that no keyword has set reaches as far as a double does.
bool holds_as_double(const NumberRange& range, const std::string& text) {
  const double value = std::strtod(text.c_str(), nullptr);
  const auto as_double = [](Fixed end) {
    const bool is_open = std::max(end, -end) > kLargestNumber - kOne;
    const long double exact = static_cast<long double>(end) / kOne;
    return is_open ? std::copysign(DBL_MAX, static_cast<double>(exact))
                   : static_cast<double>(exact);
  };
  return value >= as_double(range.low) && value <= as_double(range.high);
}

/// Whether some exponent that starts with `written` brings the number into the range.
bool has_exponent(const NumberRange& range, std::string_view mantissa, std::string_view written) {
  constexpr int kFurthest = 20;
  for (int exponent = -kFurthest; exponent <= kFurthest; ++exponent) {
    for (const std::string& spelled :
         {fmt::format("{}", exponent), fmt::format("{:+03}", exponent)}) {
      if (spelled.starts_with(written) &&
          holds_as_double(range, fmt::format("{}e{}", mantissa, spelled))) {
        return true;
      }
    }
  }
  return false;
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

NumberRange NumberRange::within(const NumberRange& other) const {
  return {std::max(low, other.low), std::min(high, other.high), whole || other.whole,
          least_common_multiple(step, other.step)};
}

NumberRange NumberRange::integers() const {
  const Fixed first = low / kOne + (low % kOne > 0 ? 1 : 0);
  const Fixed last = high / kOne - (high % kOne < 0 ? 1 : 0);
  return {first * kOne, last * kOne, true, step == 0 ? 0 : least_common_multiple(step, kOne)};
}

NumberRange NumberRange::narrow_integers() const {
  return within({Fixed{INT64_MIN} * kOne, Fixed{INT64_MAX} * kOne});
}

bool NumberRange::empty() const { return !reaches(*this, low, high - low + 1); }

bool NumberRange::contains(Fixed number) const { return reaches(*this, number, 1); }

Fit NumberRange::fit_loosely(std::string_view text) const {
  constexpr std::size_t kLongest = 64;
  const Fit usual = fit(text);
  if (usual == Fit::complete || step != 0 || text.size() > kLongest) return usual;
  std::string_view rest = text;
  take_either(rest, '-', '-');
  const std::string_view digits = take_digits(rest);
  if (digits.empty() || (digits.size() > 1 && digits.front() == '0')) return usual;
  const bool has_point = !whole && take_either(rest, '.', '.');
  const bool lacks_decimals = has_point && take_digits(rest).empty();
  const std::string mantissa(text.substr(0, text.size() - rest.size()));
  // Fixed numbers have judged all that they can hold.
  const bool is_long = digits.size() > kMaxWholeDigits ||
                       (has_point && mantissa.size() - mantissa.find('.') > kMaxDecimals + 1);
  if (rest.empty() && is_long && !lacks_decimals && holds_as_double(*this, mantissa)) {
    return Fit::complete;
  }
  if (whole || digits.size() > 1 || digits == "0") return usual;
  if (rest.empty()) {
    const bool has_room = text.size() < kLongest - 4 - (lacks_decimals ? 1 : 0);
    return usual == Fit::partial || (has_room && has_exponent(*this, mantissa, "")) ? Fit::partial
                                                                                    : Fit::never;
  }
  if (lacks_decimals || mantissa.size() >= kLongest - 4 || !take_either(rest, 'e', 'E'))
    return usual;
  std::string_view exponent = rest;
  take_either(exponent, '+', '-');
  const std::size_t count = take_digits(exponent).size();
  if (!exponent.empty() || count > 3) return Fit::never;
  if (count > 0 && holds_as_double(*this, std::string(text))) return Fit::complete;
  return has_exponent(*this, mantissa, rest) ? Fit::partial : usual;
}

Fit NumberRange::fit(std::string_view text) const {
  NumberRange size = *this;
  if (take_either(text, '-', '-')) {
    if (low >= 0) return Fit::never;
    size = {-high, -low, whole, step};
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
