#include "core/engine/config/key_names.hpp"

#include <fmt/format.h>

#include <cctype>

#include "core/lib/base/spelling.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

std::string describe_unknown(const Assignment& assignment, const std::vector<std::string>& keys) {
  std::string_view given = assignment.key;
  if (assignment.is_variable) given.remove_prefix(given.find('_') + 1);
  if (given == "model.path" || given == "model.name") given = "model.source";
  std::string advice = "remove it, or see `reprise config` for all keys";
  if (given.ends_with(".extends")) {
    advice = "put extends above the first [table]";
  } else if (const auto nearest = nearest_key(given, keys)) {
    advice = "the nearest is " + (assignment.is_variable ? variable_name(*nearest) : *nearest);
  }
  const std::string fault = fmt::format("{}; {}", quote(assignment.key), advice);
  return (assignment.is_variable ? "unknown variable " : assignment.origin + ": unknown key ") +
         fault;
}

}  // namespace

std::string variable_name(std::string_view key) {
  std::string name = "REPRISE_";
  for (const unsigned char letter : key) {
    name += std::isalnum(letter) != 0 ? static_cast<char>(std::toupper(letter)) : '_';
  }
  return name;
}

UnknownKey::UnknownKey(Assignment given, std::vector<std::string> known)
    : Error(describe_unknown(given, known)), assignment(std::move(given)), keys(std::move(known)) {}

std::size_t match_key(const Assignment& assignment, const std::vector<std::string>& keys) {
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if ((assignment.is_variable ? variable_name(keys[i]) : keys[i]) == assignment.key) return i;
  }
  throw UnknownKey(assignment, keys);
}

}  // namespace reprise
