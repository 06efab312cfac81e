// Where settings come from: profiles, variables and the command line.
#pragma once

#include <string>
#include <vector>

#include "core/engine/config/assignment.hpp"
#include "core/lib/base/platform.hpp"

namespace reprise {

/// What the command line says about settings.
struct Overrides {
  std::string profile = {};  ///< A name or a file. If empty, REPRISE_PROFILE or the default.
  std::vector<std::string> assignments = {};  ///< KEY=VALUE, as after --set.
  std::vector<Assignment> flags = {};         ///< --port and the like.
  std::vector<std::string> models = {};       ///< MODEL: each is a table's name, or else a source.
};

/// Everything that was set, weakest first: the default profile, the chosen one after those that it
/// extends, REPRISE_* variables, --set, flags. Throws Error for a profile that cannot be read.
std::vector<Assignment> read_assignments(const Overrides& overrides, const Variables& variables);

/// Takes `text` as a TOML value if it is one, and otherwise as a string.
Assignment parse_assignment(std::string key, const std::string& text, std::string origin);

}  // namespace reprise
