// The command `reprise check`. The rules are in check/.
#pragma once

#include <optional>
#include <string>

#include "core/engine/config/sources.hpp"

namespace reprise {

struct CheckOptions {
  std::string plugin;
  int timeout = 300;  ///< Seconds for each rule.
  bool json = false;
  std::string only;
  std::optional<std::size_t> child;  ///< Set in a child process: the rules that are done.
};

/// `reprise check`. Returns 1 if a rule is broken, or if none of the plugin's work could be tried.
int check_command(const Overrides& overrides, const CheckOptions& options);

}  // namespace reprise
