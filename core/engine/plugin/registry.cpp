#include "core/engine/plugin/registry.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/engine/config/key_names.hpp"
#include "core/engine/plugin/descriptor.hpp"
#include "core/engine/plugin/pairing.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {
namespace fs = std::filesystem;

std::set<fs::path> libraries_in(const fs::path& folder) {
  std::set<fs::path> files;
  std::error_code failure;
  if (fs::is_regular_file(folder, failure)) return {folder};
  for (const auto& entry : fs::directory_iterator(folder, failure)) {
    if (entry.path().extension() == ".so") files.insert(entry.path());
  }
  if (failure) {
    log::warning(
        fmt::format("cannot look for plugins in {}: {}", folder.string(), failure.message()));
  }
  return files;
}

std::string names_of(const std::vector<LoadedPlugin*>& plugins) {
  std::set<std::string> names;
  for (const LoadedPlugin* plugin : plugins) names.insert(plugin->name());
  return names.empty() ? "none" : join(names);
}

/// "reprise.backend/1" gives "backend".
std::string_view kind_of(std::string_view id) {
  id = id.substr(0, id.find('/'));
  return id.substr(id.find('.') + 1);
}

}  // namespace

PluginRegistry::PluginRegistry(const std::vector<fs::path>& folders,
                               const std::vector<Assignment>& options, const fs::path& shipped) {
  std::set<fs::path> seen;
  for (const fs::path& folder : folders) {
    std::error_code unreadable;
    if (!seen.insert(fs::canonical(folder, unreadable)).second && !unreadable) continue;
    for (const fs::path& file : libraries_in(folder)) {
      const auto is_it = [&](const fs::path& named) {
        return fs::equivalent(named, file, unreadable);
      };
      if (file != folder && std::ranges::any_of(folders, is_it)) continue;
      load(file, fs::equivalent(file.parent_path(), shipped, unreadable));
    }
  }
  for (const Assignment& option : options) apply(option);
}

void PluginRegistry::load(const fs::path& file, bool is_shipped) {
  try {
    LoadedPlugin& plugin = LoadedPlugin::open(file, is_shipped);
    // Variables spell "-" as "_", so names that differ only in that could not be told apart.
    const auto twin = std::ranges::find_if(plugins_, [&](const LoadedPlugin* other) {
      return variable_name(other->name()) == variable_name(plugin.name());
    });
    if (twin != plugins_.end()) {
      throw Error(fmt::format("the name {} is taken by {}; remove one of the two", plugin.name(),
                              (*twin)->file().string()));
    }
    plugins_.push_back(&plugin);
  } catch (const Error& error) {
    skipped_.push_back({file, error.what()});
    log::warning(fmt::format("skipped {}: {}", file.string(), error.what()));
  }
}

void PluginRegistry::apply(const Assignment& option) {
  if (option.key == kBackendThreads) {
    for (LoadedPlugin* plugin : offering(REPRISE_BACKEND_INTERFACE)) {
      for (std::size_t i = 0; i < plugin->options().size(); ++i) {
        if (plugin->options()[i].setting.key.ends_with(".threads")) plugin->set_option(i, option);
      }
    }
    return;
  }
  // A variable's name does not show where the plugin's name ends, so several may claim it.
  bool claimed = false;
  std::vector<std::string> keys;
  std::vector<std::pair<LoadedPlugin*, std::size_t>> targets;
  for (LoadedPlugin* plugin : plugins_) {
    const std::string prefix = "plugin." + plugin->name() + '.';
    if (!option.key.starts_with(option.is_variable ? variable_name(prefix) : prefix)) continue;
    claimed = true;
    for (std::size_t i = 0; i < plugin->options().size(); ++i) {
      keys.push_back(plugin->options()[i].setting.key);
      targets.emplace_back(plugin, i);
    }
  }
  if (!claimed) {
    // One profile may serve machines with different devices.
    log::warning(fmt::format(
        "{}{} has no effect: that plugin is not installed (installed: {}); remove the setting, or "
        "add its folder to plugins.path",
        option.is_variable ? "" : option.origin + ": ", option.key, names_of(plugins_)));
    return;
  }
  const auto [plugin, index] = targets[match_key(option, keys)];
  plugin->set_option(index, option);
}

std::vector<LoadedPlugin*> PluginRegistry::offering(const char* id) const {
  std::vector<LoadedPlugin*> found;
  for (LoadedPlugin* plugin : plugins_) {
    const bool stands_in = std::string_view(id) == REPRISE_BACKEND_INTERFACE &&
                           plugin->table(REPRISE_DELEGATE_INTERFACE) != nullptr;
    if (stands_in || plugin->table(id) != nullptr) found.push_back(plugin);
  }
  return found;
}

LoadedPlugin& PluginRegistry::find(const std::string& name, const char* id) const {
  const std::vector<LoadedPlugin*> candidates = offering(id);
  const auto found = std::ranges::find(candidates, name, &LoadedPlugin::name);
  if (found != candidates.end()) return **found;
  throw Error(
      fmt::format("no {} plugin is named {} (installed: {}); choose another, or add its "
                  "folder to plugins.path",
                  kind_of(id), quote(name), names_of(candidates)));
}

LoadedPlugin& PluginRegistry::find_usable(const std::string& name, const char* id) {
  LoadedPlugin& plugin = find(name, id);
  if (!plugin.verdict().usable) {
    throw Error(
        fmt::format("the {} {} cannot run here: {}", kind_of(id), name, plugin.verdict().detail));
  }
  return plugin;
}

std::string PluginRegistry::best_backend() const {
  LoadedPlugin* best = nullptr;
  std::vector<std::string> refusals;
  std::set<std::string> absent, unusable;
  for (LoadedPlugin* plugin : offering(REPRISE_BACKEND_INTERFACE)) {
    const LoadedPlugin::Verdict& verdict = plugin->verdict();
    if (!verdict.usable) {
      refusals.push_back(fmt::format("{} cannot run here: {}", plugin->name(), verdict.detail));
      (verdict.absent ? absent : unusable).insert(refusals.back());
    } else if (verdict.priority < 0) {
      refusals.push_back(plugin->name() + " runs only when use.backend names it");
    } else if (best == nullptr || verdict.priority > best->verdict().priority) {
      best = plugin;
    }
  }
  if (best == nullptr) {
    throw Error(refusals.empty() ? "no backend is installed; add a folder with one to plugins.path"
                                 : "no backend can be chosen: " + join(refusals, "; "));
  }
  for (const std::string& refusal : refusals) {
    const bool is_loss = unusable.contains(refusal) && best->verdict().priority == 0;
    (is_loss                    ? log::warning
     : absent.contains(refusal) ? log::debug
                                : log::info)("backend " + refusal);
  }
  return best->name();
}

PluginHandle<reprise_backend> PluginRegistry::base_for(const std::string& delegate) {
  LoadedPlugin* best = nullptr;
  for (LoadedPlugin* plugin : plugins_) {
    const auto* table =
        static_cast<const reprise_backend*>(plugin->table(REPRISE_BACKEND_INTERFACE));
    if (table == nullptr || table->delegates == nullptr || table->delegates(table) == 0) continue;
    if (!plugin->verdict().usable || plugin->verdict().priority < 0) continue;
    if (best == nullptr || plugin->verdict().priority > best->verdict().priority) best = plugin;
  }
  if (best != nullptr) return get<reprise_backend>(best->name(), REPRISE_BACKEND_INTERFACE);
  throw Error(fmt::format(
      "the backend {} takes only some ops, and none that can run here takes the others beside it; "
      "see `reprise plugins`",
      delegate));
}

PluginHandle<reprise_backend> PluginRegistry::backend(const std::string& name_or_auto) {
  const bool automatic = name_or_auto == "auto";
  const std::string name = automatic ? best_backend() : name_or_auto;
  auto handle = get<reprise_backend>(name, REPRISE_BACKEND_INTERFACE);
  if (handle.table == nullptr) {
    handle = pair_backends(get<reprise_delegate>(name, REPRISE_DELEGATE_INTERFACE), base_for(name));
  }
  const std::string& detail = find(name, REPRISE_BACKEND_INTERFACE).verdict().detail;
  log::info(fmt::format("backend {} ({}){}{}", name,
                        automatic ? "the best that can run here" : "as use.backend says",
                        detail.empty() ? "" : ": ", detail));
  return handle;
}

PluginHandle<reprise_family> PluginRegistry::family(const std::string& architecture) {
  std::set<std::string> known;
  LoadedPlugin* chosen = nullptr;
  for (LoadedPlugin* plugin : offering(REPRISE_FAMILY_INTERFACE)) {
    const auto* table = static_cast<const reprise_family*>(plugin->table(REPRISE_FAMILY_INTERFACE));
    for (const std::string& name : list_strings(table->architectures)) {
      known.insert(name);
      if (name == architecture && (chosen == nullptr || !chosen->verdict().usable)) chosen = plugin;
    }
  }
  if (chosen != nullptr) return get<reprise_family>(chosen->name(), REPRISE_FAMILY_INTERFACE);
  throw Error(
      fmt::format("unknown architecture {} (known: {}); use another model, or add a family "
                  "plugin for it to plugins.path",
                  quote(architecture), known.empty() ? "none" : join(known)));
}

void PluginRegistry::warn_of_unused_options(const std::set<std::string>& planned) const {
  for (const LoadedPlugin* plugin : plugins_) {
    if (in_use_.contains(plugin->name()) || planned.contains(plugin->name())) continue;
    for (const LoadedPlugin::Option& option : plugin->options()) {
      if (option.is_default) continue;
      log::warning(
          fmt::format("{}: {} has no effect: the plugin {} is not in use; remove the setting, or "
                      "use that plugin",
                      option.setting.origin, option.setting.key, plugin->name()));
    }
  }
}

}  // namespace reprise
