#include "core/server/fields.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/lib/base/strings.hpp"
#include "core/server/api_error.hpp"

namespace reprise {
namespace {

constexpr std::size_t kMostWarnings = 32;
constexpr std::size_t kLongestKey = 80;

void add_once(std::vector<std::string>& list, std::string entry) {
  if (list.size() < kMostWarnings && std::find(list.begin(), list.end(), entry) == list.end()) {
    list.push_back(std::move(entry));
  }
}

std::string member_name(const std::string& object, std::string_view key) {
  return (object.empty() ? "" : object + ".") + printable(key.substr(0, kLongestKey));
}

std::string describe(const Json& value) {
  if (value.is_string()) return "the string " + quote(value.get_ref<const std::string&>());
  if (value.is_array()) return value.empty() ? "an empty array" : "an array";
  return value.is_object() ? "an object" : dump_json(value);
}

}  // namespace

Field::Field(RequestBody& body, const Json* value, std::string name)
    : body_(&body),
      value_(value != nullptr && value->is_null() ? nullptr : value),
      name_(std::move(name)) {}

bool Field::is_string() const { return *this && value_->is_string(); }
bool Field::is_array() const { return *this && value_->is_array(); }
bool Field::is_object() const { return *this && value_->is_object(); }
bool Field::is(std::string_view json) const { return *this && *value_ == parse_json(json, name_); }

const std::string& Field::string() const {
  if (!is_string()) expected("a string");
  return value_->get_ref<const std::string&>();
}

bool Field::boolean_or(bool absent) const {
  if (!*this) return absent;
  if (!value_->is_boolean()) expected("true or false");
  return value_->get<bool>();
}

double Field::number(double least, double most) const {
  const double value = *this && value_->is_number() ? value_->get<double>() : NAN;
  if (!(value >= least && value <= most)) {
    expected(fmt::format("a number from {} to {}", least, most));
  }
  return value;
}

std::int64_t Field::integer(std::int64_t least, std::int64_t most) const {
  const double value = *this && value_->is_number() ? value_->get<double>() : NAN;
  if (!(value >= static_cast<double>(least) && value <= static_cast<double>(most)) ||
      value != std::floor(value)) {
    expected(fmt::format("an integer from {} to {}", least, most));
  }
  return static_cast<std::int64_t>(value);
}

std::uint64_t Field::bits() const {
  if (*this && value_->is_number_integer()) return value_->get<std::uint64_t>();
  constexpr std::int64_t kLargestExact = std::int64_t{1} << 53;
  return static_cast<std::uint64_t>(integer(-kLargestExact, kLargestExact));
}

std::string Field::text() const { return *this ? dump_json(*value_) : "null"; }

std::string Field::object_text() const {
  if (!is_object()) expected("an object");
  accept_members();
  return dump_json(*value_);
}

std::size_t Field::size() const {
  if (!*this) return 0;
  if (!is_array()) expected("an array");
  return value_->size();
}

Field Field::at(std::size_t index) const {
  return {*body_, index < size() ? &(*value_)[index] : nullptr,
          fmt::format("{}[{}]", name_, index)};
}

Field Field::operator[](std::string_view key) const {
  const Json* member = nullptr;
  if (*this) {
    if (!is_object()) expected("an object");
    body_->opened_.insert(value_);
    if (const auto found = value_->find(std::string(key)); found != value_->end()) {
      member = &*found;
      body_->used_.insert(member);
    }
  }
  return {*body_, member, member_name(name_, key)};
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  std::vector<std::pair<std::string, Field>> result;
  if (!*this) return result;
  if (!is_object()) expected("an object");
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) {
    result.emplace_back(key, Field(*body_, &value, member_name(name_, key)));
  }
  return result;
}

void Field::accept(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) (*this)[key];
}

void Field::accept_members() const { body_->opened_.erase(value_); }

void Field::refuse(std::string_view complaint) const {
  throw ApiError({400, fmt::format("{} {}", name_, complaint), name_});
}

void Field::expected(std::string_view wanted) const {
  if (!*this) refuse(fmt::format("is missing; it must be {}", wanted));
  refuse(fmt::format("must be {}, not {}", wanted, describe(*value_)));
}

RequestBody::RequestBody(std::string_view text)
    : root_(std::make_unique<const Json>(parse_json(text, "the request body"))) {
  if (!root_->is_object()) {
    throw Error(fmt::format("the request body must be a JSON object, not {}", describe(*root_)));
  }
}

RequestBody::~RequestBody() = default;

void RequestBody::warn(std::string warning) { add_once(warnings_, std::move(warning)); }

std::vector<std::string> RequestBody::warnings() const {
  std::vector<std::string> all = warnings_;
  find_unused(*root_, "", all);
  if (all.size() == kMostWarnings) all.emplace_back("further warnings are left out");
  return all;
}

void RequestBody::find_unused(const Json& value, const std::string& name,
                              std::vector<std::string>& unused) const {
  if (value.is_array()) {
    const std::string any_item = name + "[]";
    for (const Json& item : value) find_unused(item, any_item, unused);
  } else if (opened_.contains(&value)) {
    for (const auto& [key, member] : value.get_ref<const Json::object_t&>()) {
      if (used_.contains(&member)) {
        find_unused(member, member_name(name, key), unused);
      } else if (!member.is_null()) {
        add_once(unused, member_name(name, key) + " has no effect");
      }
    }
  }
}

}  // namespace reprise
