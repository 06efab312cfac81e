// The settings of one start: read from every source, checked, and each with its origin.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/engine/config/settings.hpp"
#include "core/engine/config/sources.hpp"

namespace reprise {

/// One model to serve, with the settings that hold for it.
struct ModelConfig {
  std::string name;                  ///< Its table's; empty if it goes by its source.
  std::vector<std::string> aliases;  ///< In each, "*" stands for any text.
  Settings settings;
  std::vector<Setting>
      effective;  ///< One for each of the core's keys, each owner's and each table's.

  /// Where the value in effect for one of the core's keys came from.
  const std::string& origin(std::string_view key) const;
};

/// It is itself the one model's config, or else what holds outside the tables.
struct Config : ModelConfig {
  /// At least one: those that the command line names, or else model.source and the tables.
  std::vector<ModelConfig> models;
  std::vector<Assignment> plugin_options;  ///< plugin.*, weakest first, for PluginRegistry.
};

/// Throws Error, with the origin, for an unknown key or a bad value, even one that is overridden.
Config load_config(const Overrides& overrides,
                   const Variables& variables = environment_variables());

}  // namespace reprise
