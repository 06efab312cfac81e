// The arithmetic and comparison operators, with Python's rules.
#pragma once

#include "core/lib/jinja/value.hpp"

namespace reprise::jinja {

enum class Operator : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  unequal,
  less,
  less_or_equal,
  greater,
  greater_or_equal,
  in,
  not_in
};

/// `a op b` as in Python, except that integers have 64 bits.
Value operate(Operator op, const Value& a, const Value& b);

}  // namespace reprise::jinja
