#include "core/engine/plugin/runtime.hpp"

#include <reprise/compressor.h>
#include <reprise/drafter.h>
#include <reprise/policy.h>
#include <reprise/reply_format.h>
#include <reprise/tier.h>

#include <algorithm>

#include "core/engine/config/config.hpp"
#include "core/engine/config/key_names.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/platform.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

/// An unknown key may be meant for a plugin, and only the plugins know their options.
Config load_config_beside(const std::filesystem::path& shipped, const Overrides& overrides) try {
  return load_config(overrides);
} catch (UnknownKey& unknown) {
  const PluginRegistry plugins({shipped}, {}, shipped);
  for (const LoadedPlugin* plugin : plugins.all()) {
    for (const auto& option : plugin->options()) unknown.keys.push_back(option.setting.key);
  }
  throw UnknownKey(unknown.assignment, unknown.keys);
}

/// Here the origin is known, and no model has been downloaded in vain.
void check_chosen_plugins(const ModelConfig& config, const PluginRegistry& plugins) {
  const auto check = [&](const char* key, const std::string& name, const char* id) {
    try {
      if (!name.empty()) plugins.find(name, id);
    } catch (const Error& error) {
      throw Error(config.origin(key) + ": " + key + ": " + error.what());
    }
  };
  const Settings& settings = config.settings;
  if (settings.backend != "auto") check("use.backend", settings.backend, REPRISE_BACKEND_INTERFACE);
  if (const std::string& name = settings.model.reply_format; name != "auto") {
    check("model.reply_format", name, REPRISE_REPLY_FORMAT_INTERFACE);
  }
  for (const auto& name : split_pair(settings.kv, '/', "off")) {
    if (name.find('/') != name.npos)
      throw Error(config.origin("use.kv") + ": use.kv must be NAME, or KEYS/VALUES as in q8/q4");
    check("use.kv", name, REPRISE_KV_INTERFACE);
  }
  for (const std::string& tier : settings.tiers) check("use.tiers", tier, REPRISE_TIER_INTERFACE);
  check("use.policy", settings.policy, REPRISE_POLICY_INTERFACE);
  check("use.drafter", settings.drafter, REPRISE_DRAFTER_INTERFACE);
  check("use.compressor", settings.compressor, REPRISE_COMPRESSOR_INTERFACE);
}

void warn_of_idle_settings(const Config& config) {
  const Settings& settings = config.settings;
  if (settings.history_tools == HistoryRender::append &&
      settings.history_render != HistoryRender::append) {
    log::warning(config.origin("history.tools") +
                 ": history.tools has no effect unless history.render is \"append\"; remove it");
  }
  const auto has_tiers = [](const ModelConfig& model) { return !model.settings.tiers.empty(); };
  if (std::ranges::any_of(config.models, has_tiers)) return;
  for (const char* key : {"cache.persist_every", "cache.write_budget"}) {
    if (std::ranges::find(config.effective, key, &Setting::key)->is_default) continue;
    log::warning(config.origin(key) + ": " + key +
                 " has no effect without a tier; remove it, or add one to use.tiers");
  }
}

}  // namespace

std::string with_origins(const std::string& message, const std::vector<Setting>& effective) {
  std::vector<std::string> origins;
  for (const Setting& it : effective) {
    // What stands on the command line is in front of the user.
    const bool is_hidden = it.origin.starts_with('/') || it.origin.starts_with("REPRISE_");
    if (is_hidden && !it.is_default && message.find(it.key) != message.npos &&
        message.find(it.origin) == message.npos) {
      origins.push_back(it.key + " is set by " + it.origin);
    }
  }
  return origins.empty() ? message : message + " (" + join(origins) + ')';
}

Runtime start_runtime(const Overrides& overrides, const std::filesystem::path& first_plugin) {
  const std::filesystem::path shipped = install_folder() / "lib/reprise/plugins";
  const Config config = load_config_beside(shipped, overrides);
  log::set_level(config.settings.log_level);

  std::vector<std::filesystem::path> folders = config.settings.plugin_path;
  if (!first_plugin.empty()) folders.insert(folders.begin(), first_plugin);
  folders.push_back(shipped);
  Runtime runtime{
      config.settings, {folders, config.plugin_options, shipped}, config.effective, config.models};
  for (const LoadedPlugin* plugin : runtime.plugins.all()) {
    for (const auto& option : plugin->options()) runtime.effective.push_back(option.setting);
  }

  for (const ModelConfig& model : config.models) check_chosen_plugins(model, runtime.plugins);
  warn_of_idle_settings(config);
  return runtime;
}

}  // namespace reprise
