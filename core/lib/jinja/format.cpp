#include "core/lib/jinja/format.hpp"

#include <algorithm>
#include <cmath>

#include "core/lib/jinja/print.hpp"
#include "core/lib/jinja/strings.hpp"
#include "core/lib/jinja/unicode.hpp"

namespace reprise::jinja {
namespace {

struct Spec {
  Text fill{" "};
  char align = 0;  ///< One of "<>^=", or 0 for the value's own.
  char sign = 0;
  char grouping = 0;
  char type = 0;
  std::int64_t width = 0;
  std::int64_t precision = -1;
};

bool is_among(char c, std::string_view set) { return set.find(c) != kNotFound; }

/// Removes the first byte of `rest` and returns it, if it is in `set`. Otherwise returns 0.
char take_one_of(Text& rest, std::string_view set) {
  if (rest.empty() || !is_among(rest.view()[0], set)) return 0;
  const char taken = rest.view()[0];
  rest = rest.slice(1);
  return taken;
}

std::int64_t take_count(Text& rest) {
  std::int64_t count = 0;
  while (const char digit = take_one_of(rest, "0123456789")) {
    Budget::spend();
    count = std::min<std::int64_t>(count * 10 + (digit - '0'), kMaxTextBytes + 1);
  }
  return count;
}

Text take_until(Text& rest, std::string_view set) {
  Text taken = rest.slice(0, rest.view().find_first_of(set));
  Budget::spend(1 + taken.size() / 8);
  rest = rest.slice(taken.size());
  return taken;
}

/// The digits of a number, without its sign.
std::string spell_digits(const Value& number, const Spec& spec) {
  if (is_among(spec.type, "dxXob")) {
    const auto bits = static_cast<std::uint64_t>(number.integer());
    return fmt::format(fmt::runtime(std::string("{:") + spec.type + "}"),
                       number.integer() < 0 ? 0 - bits : bits);
  }
  const double size = std::fabs(number.real());
  if (spec.type == 0 && spec.precision < 0) return std::string(to_text(size).view());
  if (spec.precision > 100) over_limit("a precision", 100, "digits");
  const int precision = spec.precision < 0 ? 6 : static_cast<int>(spec.precision);
  if (spec.type == '%') return fmt::format("{:.{}f}%", size * 100, precision);
  if (spec.type == 0) unsupported("format", "a precision without a type");
  return fmt::format(fmt::runtime(std::string("{:.{}") + spec.type + "}"), size, precision);
}

Text align(const Text& text, const Spec& spec, char otherwise) {
  const char side = spec.align != 0 ? spec.align : otherwise;
  if (spec.width == 0) return text;
  if (side != '^') return pad(text, spec.width, side == '<' ? Side::right : Side::left, spec.fill);
  const auto halfway = (spec.width + static_cast<std::int64_t>(count_chars(text.view()))) / 2;
  return pad(pad(text, halfway, Side::left, spec.fill), spec.width, Side::right, spec.fill);
}

Text format_number(const Value& number, Spec spec, bool literal) {
  if (spec.type == 0 && number.is_integer()) spec.type = 'd';
  std::string digits = spell_digits(number, spec);
  if (spec.grouping != 0) {
    std::size_t at = std::min(digits.find_first_not_of("0123456789"), digits.size());
    while (at > 3) digits.insert(at -= 3, 1, spec.grouping);
  }
  const char mark = std::signbit(number.real()) ? '-' : spec.sign;
  Text sign(std::string(mark != 0 ? 1 : 0, mark), literal);
  if (spec.align != '=') return align(sign.append(digits, literal), spec, '>');
  spec.width -= static_cast<std::int64_t>(sign.size());
  return sign.append(align(Text(digits, literal), spec, '>'));
}

Text format_string(const Text& text, const Spec& spec) {
  const std::size_t end = spec.precision < 0 ? kNotFound : char_offset(text.view(), spec.precision);
  return align(text.slice(0, end), spec, '<');
}

/// Reads a conversion, from its flags on, and applies it.
Text convert(Text& rest, const Value& value) {
  const Text start = rest;
  Spec spec{.align = '>'};
  bool zeros = false;
  while (const char flag = take_one_of(rest, "-+ 0")) {
    Budget::spend();
    if (flag == '-') spec.align = '<';
    if (flag == '+' || (flag == ' ' && spec.sign == 0)) spec.sign = flag;
    zeros = zeros || flag == '0';
  }
  spec.width = take_count(rest);
  if (take_one_of(rest, ".") != 0) spec.precision = take_count(rest);
  spec.type = take_one_of(rest, "srdixXoeEfFgG");
  const Text conversion = start.slice(0, start.size() - rest.size());
  const bool whole = is_among(spec.type, "dixXo");
  if (spec.type == 0 || (whole && spec.precision >= 0)) {
    unsupported("format", "%" + std::string(start.slice(0, conversion.size() + 1).view()));
  }
  const bool literal = conversion.any_literal();
  zeros = zeros && spec.align == '>' && !is_among(spec.type, "sr");
  spec.fill = Text(zeros ? "0" : " ", literal);
  if (spec.type == 's') return format_string(to_text(value), spec);
  if (spec.type == 'r') return format_string(to_repr(value), spec);
  if (zeros) spec.align = '=';
  if (spec.type == 'i') spec.type = 'd';
  return format_number(spec.type == 'd' ? Value(whole_part(value)) : value, spec,
                       literal || value.from_request());
}

/// Applies what follows the colon in a field.
Text format_field(const Value& value, const Text& source) {
  if (source.empty()) return to_text(value);
  const bool literal = source.any_literal();
  Spec spec{.fill = Text(" ", literal)};
  Text rest = source.slice(char_at(source.view(), 0).end);
  spec.align = take_one_of(rest, "<>^=");
  const bool has_fill = spec.align != 0;
  if (has_fill) {
    spec.fill = source.slice(0, source.size() - rest.size() - 1);
  } else {
    rest = source;
    spec.align = take_one_of(rest, "<>^=");
  }
  spec.sign = take_one_of(rest, "+ ");
  if (take_one_of(rest, "0") != 0 && !has_fill) {
    spec.fill = Text("0", literal);
    if (spec.align == 0 && value.is_number()) spec.align = '=';
  }
  spec.width = take_count(rest);
  spec.grouping = take_one_of(rest, ",_");
  if (take_one_of(rest, ".") != 0) spec.precision = take_count(rest);
  spec.type = take_one_of(rest, value.is_number() ? "dxXobeEfFgG%" : "s");
  if (!rest.empty()) unsupported("format", source.view());
  if (value.is_number()) return format_number(value, spec, literal || value.from_request());
  return format_string(value.text(), spec);
}

Value field_value(const Text& name, const Arguments& arguments, std::size_t& next) {
  if (name.view().find_first_of(".[") != kNotFound) unsupported("format field", name.view());
  Text rest = name;
  const std::size_t index = name.empty() ? next++ : take_count(rest);
  if (rest.empty() && index < arguments.positional.size()) return arguments.positional[index];
  const Value* named = arguments.named.find(name);
  if (named == nullptr) fail("format has no value for the field {}", quote(name.view()));
  return *named;
}

}  // namespace

Text format_percent(const Text& pattern, const Value& values) {
  const Value tuple = values.is(Kind::tuple) ? values : Value(List{values});
  std::size_t next = 0;
  Text rest = pattern;
  Text result = take_until(rest, "%");
  for (; take_one_of(rest, "%") != 0; result.append(take_until(rest, "%"))) {
    if (rest.view().starts_with('%')) {
      result.append(rest.slice(0, 1));
      rest = rest.slice(1);
    } else if (take_one_of(rest, "(") != 0) {
      const Text key = take_until(rest, ")");
      const Value* value = values.dict().find(key);
      if (value == nullptr) fail("format has no value for the key {}", quote(key.view()));
      rest = rest.slice(1);
      result.append(convert(rest, *value));
    } else {
      if (next == tuple.items().size()) fail("format has too few values");
      result.append(convert(rest, tuple.items()[next++]));
    }
  }
  if (next < tuple.items().size() && !values.is(Kind::dict)) fail("format has too many values");
  return result;
}

Text format_braces(const Text& pattern, const Arguments& arguments) {
  std::size_t next = 0;
  Text rest = pattern;
  Text result = take_until(rest, "{}");
  for (; !rest.empty(); result.append(take_until(rest, "{}"))) {
    if (rest.view().starts_with("{{") || rest.view().starts_with("}}")) {
      result.append(rest.slice(0, 1));
      rest = rest.slice(2);
      continue;
    }
    if (take_one_of(rest, "{") == 0) fail("a format has a single closing brace");
    Value value = field_value(take_until(rest, "!:}"), arguments, next);
    if (take_one_of(rest, "!") != 0) {
      value = take_one_of(rest, "rs") == 'r' ? to_repr(value) : to_text(value);
    }
    const Text spec = take_one_of(rest, ":") != 0 ? take_until(rest, "}") : Text();
    if (take_one_of(rest, "}") == 0) fail("a field in a format is not closed");
    result.append(format_field(value, spec));
  }
  return result;
}

std::int64_t whole_part(const Value& number) {
  if (number.is_integer()) return number.integer();
  if (!(std::fabs(number.real()) < 0x1p63)) over_limit("an integer", 64, "bits");
  return static_cast<std::int64_t>(number.real());
}

}  // namespace reprise::jinja
