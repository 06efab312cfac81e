#pragma once

#include <cstddef>

namespace reprise::cpu {

constexpr std::size_t divide_up(std::size_t value, std::size_t unit) {
  return (value + unit - 1) / unit;
}

constexpr std::size_t round_up(std::size_t value, std::size_t unit) {
  return divide_up(value, unit) * unit;
}

inline constexpr std::size_t kCacheLine = 64;

/// The room that a row of `width` floats is given.
constexpr std::size_t row_floats(std::size_t width) {
  return round_up(width, kCacheLine / sizeof(float));
}

}  // namespace reprise::cpu
