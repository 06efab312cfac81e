// How keys are spelled as variables, and which key a misspelled one probably means.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/engine/config/assignment.hpp"
#include "core/lib/base/error.hpp"

namespace reprise {

/// What the flag --threads sets: the option "threads" of each backend that has one.
inline constexpr std::string_view kBackendThreads = "plugin.*.threads";

/// "server.api_key" gives "REPRISE_SERVER_API_KEY".
std::string variable_name(std::string_view key);

/// Its message names the nearest of `keys` if one is near. Of two as near, it names the first.
struct UnknownKey : Error {
  UnknownKey(Assignment given, std::vector<std::string> known);
  Assignment assignment;
  std::vector<std::string> keys;
};

/// The index of the key in `keys` that `assignment` sets. Throws UnknownKey.
std::size_t match_key(const Assignment& assignment, const std::vector<std::string>& keys);

}  // namespace reprise
