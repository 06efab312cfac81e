#include "core/lib/grammar/json_values.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/lib/base/strings.hpp"

namespace reprise::grammar {
namespace {

bool is_whole(const Json& number) { return std::trunc(number.get<double>()) == number; }

Fixed fixed_of(const Json& number) {
  if (number.is_number_unsigned()) return number.get<std::uint64_t>() * kOne;
  if (number.is_number_integer()) return number.get<std::int64_t>() * kOne;
  return fixed_at_least(number.get<double>());
}

}  // namespace

unsigned type_named(const Json& name) {
  static const std::map<std::string_view, unsigned> kTypes = {
      {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger},
      {"string", kString}, {"array", kArray},     {"number", kInteger | kFraction},
      {"object", kObject}};
  if (!name.is_string()) return 0;
  const auto found = kTypes.find(name.get_ref<const std::string&>());
  return found == kTypes.end() ? 0 : found->second;
}

std::string spell_scalar(const Json& value) {
  if (value.is_number_float() && is_whole(value) && std::abs(value.get<double>()) < 0x1p63) {
    return std::to_string(static_cast<std::int64_t>(value.get<double>()));
  }
  return dump_json(value);
}

std::string spell_name(const Json& name) {
  const std::string quoted = dump_json(name);
  return quoted.substr(1, quoted.size() - 2);
}

Scalar scalar_of(const Json& value) {
  if (value.is_number()) {
    return {!value.is_number_float() || is_whole(value) ? kInteger : kFraction,
            std::clamp(fixed_of(value), -kLargestNumber, kLargestNumber)};
  }
  if (!value.is_string()) return {value.is_null() ? kNull : kBoolean};
  const std::size_t length = count_characters(value.get_ref<const std::string&>());
  return {kString, 0, static_cast<std::uint32_t>(length)};
}

Fixed limit_of(const Json& bound, bool lower, bool exclusive) {
  if (!exclusive && !bound.is_number_float()) return fixed_of(bound);
  const int sign = lower ? 1 : -1;
  const double inward = sign * bound.get<double>();
  // Clients read doubles, to which a number just beyond an exclusive bound is the bound itself.
  return sign * fixed_at_least(exclusive ? std::nextafter(inward, INFINITY) : inward);
}

}  // namespace reprise::grammar
