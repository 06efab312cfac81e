#include "core/text/grammar/json_values.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

namespace reprise::grammar {
namespace {

bool is_whole(const Json& number) { return std::trunc(number.get<double>()) == number; }

Fixed fixed_of(const Json& number) {
  if (number.is_number_unsigned()) return number.get<std::uint64_t>() * kOne;
  if (number.is_number_integer()) return number.get<std::int64_t>() * kOne;
  return fixed_at_least(number.get<double>());
}

/// One step of a pointer in a URI, without its escapes.
std::string unescape_step(std::string_view step) {
  std::string name;
  for (std::size_t at = 0; at < step.size(); ++at) {
    const std::string_view rest = step.substr(at);
    unsigned code = 0;
    if (rest.starts_with("~0") || rest.starts_with("~1")) {
      name += step[++at] == '0' ? '~' : '/';
    } else if (rest.size() >= 3 && rest.front() == '%' &&
               std::from_chars(&rest[1], &rest[1] + 2, code, 16).ptr == &rest[1] + 2) {
      name += static_cast<char>(code);
      at += 2;
    } else {
      name += rest.front();
    }
  }
  return name;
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
  const auto begins_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  const auto length = std::ranges::count_if(value.get_ref<const std::string&>(), begins_character);
  return {kString, 0, static_cast<std::uint32_t>(length)};
}

Fixed limit_of(const Json& bound, bool lower, bool exclusive) {
  if (!exclusive && !bound.is_number_float()) return fixed_of(bound);
  const int sign = lower ? 1 : -1;
  const double inward = sign * bound.get<double>();
  // Clients read doubles, to which a number just beyond an exclusive bound is the bound itself.
  return sign * fixed_at_least(exclusive ? std::nextafter(inward, INFINITY) : inward);
}

const Json* References::find(const Json& root, const Json& reference) {
  std::string_view path = reference.get_ref<const std::string&>();
  if (!path.starts_with('#')) return nullptr;
  const Json* place = &root;
  for (path.remove_prefix(1); place != nullptr && path.starts_with('/');) {
    const std::size_t end = std::min(path.find('/', 1), path.size());
    place = member(*place, unescape_step(path.substr(1, end - 1)));
    path.remove_prefix(end);
  }
  return path.empty() ? place : nullptr;
}

const Json* References::member(const Json& parent, const std::string& name) {
  auto& members = members_[&parent];
  if (members.empty() && parent.is_structured()) {
    for (const auto& item : parent.items()) members[item.key()] = &item.value();
  }
  const auto found = members.find(name);
  return found == members.end() ? nullptr : found->second;
}

}  // namespace reprise::grammar
