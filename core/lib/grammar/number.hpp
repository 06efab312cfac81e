// JSON numbers within bounds, judged while they are being written.
#pragma once

#include <cstdint>
#include <string_view>

namespace reprise::grammar {

/// A number in units of 10^-18. The longest that we write has 19 digits before the point.
__extension__ using Fixed = __int128;

inline constexpr Fixed kOne = 1'000'000'000'000'000'000;
inline constexpr Fixed kLargestNumber = 10 * kOne * kOne - 1;

/// The least number whose spelling, read as a double, is not below `bound`.
Fixed fixed_at_least(double bound);

/// Both ends are included.
struct NumberRange {
  Fixed low = -kLargestNumber;
  Fixed high = kLargestNumber;
  bool whole = false;
  Fixed step = 0;  ///< Unless 0, only its multiples count.

  /// The numbers that are in both.
  NumberRange within(const NumberRange& other) const;
  NumberRange integers() const;
  /// Those that fit 64 bits, of a range of integers.
  NumberRange narrow_integers() const;
  bool empty() const;
  bool contains(Fixed number) const;
  bool bounded() const { return low != -kLargestNumber || high != kLargestNumber || step != 0; }

  enum class Fit { never, partial, complete };
  /// Whether `text` is a number in the range, or the start of one. Only a range without bounds
  /// takes an exponent, of at most two digits.
  Fit fit(std::string_view text) const;
  /// The same, for a number that the model has a use for as it is. It may have up to 64 characters,
  /// and an exponent after one digit and its decimals, unless the range has a step. These further
  /// spellings are judged as the doubles that clients make of them.
  Fit fit_loosely(std::string_view text) const;
};

}  // namespace reprise::grammar
