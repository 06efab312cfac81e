// One plugin's shared library, loaded, and the host's side of plugin.h.
#pragma once

#include <reprise/plugin.h>

#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/engine/config/assignment.hpp"
#include "core/lib/base/file.hpp"

struct reprise_models;

namespace reprise {

/// A checked plugin, with the values of its options and the host object through which it sees them.
/// It is never unloaded, because its threads and exit handlers may outlive main(). Its const
/// functions and `offer` may be called from any thread, and the others only from the main thread.
class LoadedPlugin {
 public:
  struct Option {
    const reprise_option* declared;
    Setting setting;
    std::string text;  ///< The value in the one spelling that the plugin reads.
    bool is_default = true;
  };
  struct Verdict {
    bool usable = false;
    int priority = 0;
    std::string detail;
    bool absent = false;
  };

  /// Loads the shared library at the absolute path `file`, and checks its descriptor. The result
  /// lasts until the process ends, as the ABI promises of a host. Throws Error with the reason,
  /// which does not repeat the file's name.
  static LoadedPlugin& open(const std::filesystem::path& file, bool is_shipped);
  /// Returns the plugin that was given `host`.
  static const LoadedPlugin& of(const reprise_host* host) {
    return *static_cast<const LoadedPlugin*>(host->context);
  }
  LoadedPlugin(const LoadedPlugin&) = delete;
  LoadedPlugin& operator=(const LoadedPlugin&) = delete;

  std::string name() const { return descriptor_.name; }
  const reprise_plugin& descriptor() const { return descriptor_; }
  const std::filesystem::path& file() const { return file_; }
  const std::vector<Option>& options() const { return options_; }
  const reprise_host* host() const { return &host_; }
  /// Returns the plugin's table for an interface id, or null if it lacks that interface.
  const void* table(const char* id) const { return descriptor_.find_interface(&descriptor_, id); }

  /// Sets an option. That must happen before the plugin is given its host or is asked for its build
  /// id. Throws Error for a value that the option refuses.
  void set_option(std::size_t index, const Assignment& assignment);
  /// Returns the table that its host gives for REPRISE_MODELS_INTERFACE. That is whatever `offer`
  /// last set, and null while no model is served.
  const reprise_models* models() const { return models_; }
  void offer(const reprise_models* models) { models_ = models; }
  /// Returns PluginHandle::build id. The first call reads the binary, and may throw Error.
  const std::string& build_id();
  /// Returns whether the plugin can run here. The first call probes it, which may start a driver.
  const Verdict& verdict();

 private:
  LoadedPlugin(const reprise_plugin& descriptor, std::filesystem::path file);

  const reprise_plugin& descriptor_;
  std::filesystem::path file_;
  /// Held open until it is digested, because a rebuild may put another file at its path.
  std::unique_ptr<const File> binary_;
  std::string build_id_;
  reprise_host host_;
  std::vector<Option> options_;
  std::optional<Verdict> verdict_;
  std::atomic<const reprise_models*> models_ = nullptr;
};

}  // namespace reprise
