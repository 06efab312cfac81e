#include "core/plugin/runtime.hpp"

#include <reprise/compressor.h>
#include <reprise/policy.h>
#include <reprise/tier.h>

#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/base/platform.hpp"
#include "core/config/config.hpp"

namespace reprise {
namespace {

/// Here the origin is known, and no model has been downloaded in vain.
void check_chosen_plugins(const Config& config, const PluginRegistry& plugins) {
  const auto check = [&](const char* key, const std::string& name, const char* id) {
    try {
      plugins.find(name, id);
    } catch (const Error& error) {
      throw Error(config.origin(key) + ": " + key + ": " + error.what());
    }
  };
  const Settings& settings = config.settings;
  if (settings.backend != "auto") check("use.backend", settings.backend, REPRISE_BACKEND_INTERFACE);
  if (!settings.kv.empty()) check("use.kv", settings.kv, REPRISE_KV_INTERFACE);
  for (const std::string& tier : settings.tiers) check("use.tiers", tier, REPRISE_TIER_INTERFACE);
  check("use.policy", settings.policy, REPRISE_POLICY_INTERFACE);
  if (!settings.compressor.empty()) {
    check("use.compressor", settings.compressor, REPRISE_COMPRESSOR_INTERFACE);
  }
}

}  // namespace

Runtime start_runtime(const Overrides& overrides) {
  const Config config = load_config(overrides);
  log::set_level(config.settings.log_level);

  std::vector<std::filesystem::path> folders = config.settings.plugin_path;
  folders.push_back(install_folder() / "lib/reprise/plugins");
  Runtime runtime{config.settings, {folders, config.plugin_options}, config.effective};
  for (const LoadedPlugin* plugin : runtime.plugins.all()) {
    for (const auto& option : plugin->options()) runtime.effective.push_back(option.setting);
  }

  check_chosen_plugins(config, runtime.plugins);
  return runtime;
}

}  // namespace reprise
