#include "core/lib/jinja/operators.hpp"

#include <algorithm>
#include <cmath>
#include <compare>

#include "core/lib/jinja/access.hpp"
#include "core/lib/jinja/format.hpp"
#include "core/lib/jinja/print.hpp"
#include "core/lib/jinja/strings.hpp"

namespace reprise::jinja {
namespace {

bool is_list_or_tuple(const Value& value) { return value.is(Kind::list) || value.is(Kind::tuple); }

[[noreturn]] void overflow() { over_limit("an integer", 64, "bits"); }

std::int64_t product(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) overflow();
  return result;
}

std::int64_t power(std::int64_t base, std::int64_t exponent) {
  if (exponent == 0) return 1;
  const std::int64_t root = power(base, exponent / 2);
  return product(product(root, root), exponent % 2 == 0 ? 1 : base);
}

std::int64_t on_integers(Operator op, std::int64_t a, std::int64_t b) {
  if (op == Operator::multiply) return product(a, b);
  if (op == Operator::power) return power(a, b);
  if (op == Operator::add || op == Operator::subtract) {
    std::int64_t result = 0;
    const bool lost = op == Operator::add ? __builtin_add_overflow(a, b, &result)
                                          : __builtin_sub_overflow(a, b, &result);
    if (lost) overflow();
    return result;
  }
  if (b == -1) return op == Operator::modulo ? 0 : product(a, b);
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  return op == Operator::modulo ? a % b + (rounded_up ? b : 0) : a / b - (rounded_up ? 1 : 0);
}

double on_reals(Operator op, double a, double b) {
  if (op == Operator::add) return a + b;
  if (op == Operator::subtract) return a - b;
  if (op == Operator::multiply) return a * b;
  if (op == Operator::divide) return a / b;
  if (op == Operator::power) return std::pow(a, b);
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  if (op == Operator::modulo) return std::copysign(remainder, b);
  return std::copysign(std::round((a - remainder) / b), a / b);
}

Value on_numbers(Operator op, const Value& a, const Value& b) {
  const bool divides =
      op == Operator::divide || op == Operator::floor_divide || op == Operator::modulo;
  const bool inverts = op == Operator::power && b.real() < 0;
  if ((divides && b.real() == 0) || (inverts && a.real() == 0)) fail("division by zero");
  if (a.is_integer() && b.is_integer() && op != Operator::divide && !inverts) {
    return on_integers(op, a.integer(), b.integer());
  }
  return on_reals(op, a.real(), b.real());
}

Value add(const Value& a, const Value& b) {
  if (a.is(Kind::string) && b.is(Kind::string)) {
    if (a.is_markup() || b.is_markup()) return Value::markup(escape(a).append(escape(b)));
    return Text(a.text()).append(b.text());
  }
  if (!is_list_or_tuple(a) || a.kind() != b.kind()) {
    fail("cannot add {} to {}", b.describe(), a.describe());
  }
  List items;
  for (const Value& item : a.items()) items.add(item);
  for (const Value& item : b.items()) items.add(item);
  return {std::move(items), a.kind()};
}

Value multiply(const Value& value, std::int64_t count) {
  if (value.is(Kind::string)) return Value::markup(repeat(value.text(), count), value.is_markup());
  if (!is_list_or_tuple(value)) fail("cannot multiply {}", value.describe());
  List items;
  for (; count > 0 && !value.items().empty(); --count) {
    for (const Value& item : value.items()) items.add(item);
  }
  return {std::move(items), value.kind()};
}

Value calculate(Operator op, const Value& a, const Value& b) {
  if (a.is_number() && b.is_number()) {
    return on_numbers(op, a, b).marked(a.from_request() || b.from_request());
  }
  if (op == Operator::add) return add(a, b);
  if (op == Operator::multiply && b.is_integer()) return multiply(a, b.integer());
  if (op == Operator::multiply && a.is_integer()) return multiply(b, a.integer());
  if (op == Operator::modulo && a.is(Kind::string)) return format_percent(a.text(), b);
  fail("cannot calculate with {} and {}", a.describe(), b.describe());
}

std::partial_ordering order(const Value& a, const Value& b) {
  Budget::spend();
  if (a.is_integer() && b.is_integer()) return a.integer() <=> b.integer();
  if (a.is_number() && b.is_number()) return a.real() <=> b.real();
  if (a.is(Kind::string) && b.is(Kind::string)) {
    Budget::spend_on_bytes(std::min(a.text().size(), b.text().size()));
    return a.text().view() <=> b.text().view();
  }
  if (!is_list_or_tuple(a) || a.kind() != b.kind()) {
    fail("cannot compare {} with {}", a.describe(), b.describe());
  }
  const List& left = a.items();
  const List& right = b.items();
  const auto [x, y] = std::mismatch(left.begin(), left.end(), right.begin(), right.end());
  return x == left.end() || y == right.end() ? left.size() <=> right.size() : order(*x, *y);
}

bool contains(const Value& container, const Value& wanted) {
  if (container.is(Kind::string)) {
    return search(container.text().view(), wanted.text().view()) != kNotFound;
  }
  if (container.is(Kind::dict)) return container.dict().find(wanted) != nullptr;
  const Value all = iterate(container);
  return std::find(all.items().begin(), all.items().end(), wanted) != all.items().end();
}

}  // namespace

Value operate(Operator op, const Value& a, const Value& b) {
  switch (op) {
    case Operator::concatenate:
      return to_text(a).append(to_text(b));
    case Operator::equal:
      return a == b;
    case Operator::unequal:
      return a != b;
    case Operator::less:
      return std::is_lt(order(a, b));
    case Operator::less_or_equal:
      return std::is_lteq(order(a, b));
    case Operator::greater:
      return std::is_gt(order(a, b));
    case Operator::greater_or_equal:
      return std::is_gteq(order(a, b));
    case Operator::in:
      return contains(b, a);
    case Operator::not_in:
      return !contains(b, a);
    default:
      return calculate(op, a, b);
  }
}

}  // namespace reprise::jinja
