#include "core/engine/config/key_names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <limits>
#include <numeric>
#include <tuple>

#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string variable_name(std::string_view key) {
  std::string name = "REPRISE_";
  for (const unsigned char letter : key) {
    name += std::isalnum(letter) != 0 ? static_cast<char>(std::toupper(letter)) : '_';
  }
  return name;
}

std::size_t match_key(const Assignment& assignment, const std::vector<std::string>& keys) {
  const std::string& given = assignment.key;
  // The right name under the wrong table, or under none, is nearer than any misspelling.
  const std::string ending = assignment.is_variable ? given.substr(given.find('_'))
                                                    : '.' + given.substr(given.rfind('.') + 1);
  std::string nearest;
  std::size_t least = std::numeric_limits<std::size_t>::max();
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const std::string name = assignment.is_variable ? variable_name(keys[i]) : keys[i];
    if (name == given) return i;
    const bool related = name.ends_with(ending) || name.starts_with(given);
    const std::size_t distance = edit_distance(given, name) + (related ? 0 : 1000);
    if (distance < least) std::tie(least, nearest) = std::pair(distance, name);
  }
  const std::string advice = given.ends_with(".extends") ? "put extends above the first [table]"
                             : nearest.empty()           ? "remove it"
                                                         : "the nearest is " + nearest;
  throw Error(assignment.is_variable
                  ? fmt::format("unknown variable {}; {}", quote(given), advice)
                  : fmt::format("{}: unknown key {}; {}", assignment.origin, quote(given), advice));
}

}  // namespace reprise
