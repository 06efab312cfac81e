// The first step of every command: from flags, variables and profiles to settings and plugins.
#pragma once

#include <vector>

#include "core/engine/config/config.hpp"
#include "core/engine/plugin/registry.hpp"

namespace reprise {

/// The settings that are in effect, and the plugins that were found with them.
struct Runtime {
  Settings settings;
  PluginRegistry plugins;
  std::vector<Setting> effective;  ///< The core's keys and then the plugins', with their origins.
  /// At least one. If it is the only one, the members above are its own.
  std::vector<ModelConfig> models;

  /// The same, as if that were the only model.
  Runtime only(const ModelConfig& model) const {
    return {model.settings, plugins, model.effective, {model}};
  }
};

/// Reads the settings, sets the log's level and loads the plugins, probing none. Throws Error.
/// For example: start_runtime({.assignments = {"model.source=model.gguf"}}).
/// Unless empty, `first_plugin` is a file that is loaded before all others.
Runtime start_runtime(const Overrides& overrides, const std::filesystem::path& first_plugin = {});

/// Returns `message` with the origin of each setting that it names, if the user set that in a
/// profile or a variable.
std::string with_origins(const std::string& message, const std::vector<Setting>& effective);

}  // namespace reprise
