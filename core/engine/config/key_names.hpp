// How keys are spelled as variables, and which key a misspelled one probably means.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/engine/config/assignment.hpp"

namespace reprise {

/// "server.api_key" gives "REPRISE_SERVER_API_KEY".
std::string variable_name(std::string_view key);

/// The index of the key in `keys` that `assignment` sets. Throws Error, with the nearest one.
std::size_t match_key(const Assignment& assignment, const std::vector<std::string>& keys);

}  // namespace reprise
