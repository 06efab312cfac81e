#include "core/plugin/runtime.hpp"

#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/base/platform.hpp"
#include "core/config/config.hpp"

namespace reprise {

Runtime start_runtime(const Overrides& overrides) {
  const Config config = load_config(overrides);
  log::set_level(config.settings.log_level);

  std::vector<std::filesystem::path> folders = config.settings.plugin_path;
  folders.push_back(install_folder() / "lib/reprise/plugins");
  Runtime runtime{config.settings, {folders, config.plugin_options}, config.effective};
  for (const LoadedPlugin* plugin : runtime.plugins.all()) {
    for (const auto& option : plugin->options()) runtime.effective.push_back(option.setting);
  }

  // Here the origin is known, and no model has been downloaded in vain.
  if (config.settings.backend != "auto") {
    try {
      runtime.plugins.find(config.settings.backend, REPRISE_BACKEND_INTERFACE);
    } catch (const Error& error) {
      throw Error(config.origin("use.backend") + ": use.backend: " + error.what());
    }
  }
  return runtime;
}

}  // namespace reprise
