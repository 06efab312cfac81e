// The settings of one start: read from every source, checked, and each with its origin.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/engine/config/settings.hpp"
#include "core/engine/config/sources.hpp"

namespace reprise {

struct Config {
  Settings settings;
  std::vector<Setting> effective;          ///< One for each of the core's keys, and each owner's.
  std::vector<Assignment> plugin_options;  ///< plugin.*, weakest first, for PluginRegistry.

  /// Where the value in effect for one of the core's keys came from.
  const std::string& origin(std::string_view key) const;
};

/// Throws Error, with the origin, for an unknown key or a bad value, even one that is overridden.
Config load_config(const Overrides& overrides,
                   const Variables& variables = environment_variables());

}  // namespace reprise
