// Finds the plugins, gives them their options, and hands out the ones that settings name. Plugins
// come from plugins.path and then from the install folder, and never from the working directory.
#pragma once

#include <reprise/backend.h>
#include <reprise/family.h>

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "core/engine/plugin/handle.hpp"
#include "core/engine/plugin/plugin.hpp"

namespace reprise {

/// The plugins that were found. Only the main thread may use it, but its handles last until the
/// process ends. A plugin is probed only when it is considered for use.
class PluginRegistry {
 public:
  struct Skipped {
    std::filesystem::path file;
    std::string reason;
  };

  /// Loads each *.so in `folders`, which are absolute and may be single files; of two with one name
  /// the first wins. A file that is no usable plugin is skipped with a warning, as are options of a
  /// plugin that is absent. Throws Error for an unknown option or a bad value. The plugins in the
  /// folder `shipped` have no build id.
  PluginRegistry(const std::vector<std::filesystem::path>& folders,
                 const std::vector<Assignment>& options, const std::filesystem::path& shipped = {});

  /// Returns the named backend, or for "auto" the usable one of highest priority, and logs the
  /// choice. Throws Error if there is none: a named backend is never replaced. A delegate counts as
  /// a backend, and comes paired with the best one that can serve beside it.
  PluginHandle<reprise_backend> backend(const std::string& name_or_auto);
  /// Returns the best backend that can serve beside a delegate, or throws Error.
  PluginHandle<reprise_backend> base_for(const std::string& delegate);
  /// Returns the first usable family that describes `architecture`. If there is none, it throws
  /// Error with the architectures that are known.
  PluginHandle<reprise_family> family(const std::string& architecture);

  /// Returns the interface `id` of the named plugin, which descriptor.cpp must know. Throws Error
  /// if the plugin is absent, lacks the interface or fails its probe.
  template <class Table>
  PluginHandle<Table> get(const std::string& name, const char* id) {
    PluginHandle<Table> handle = candidate<Table>(name, id);
    mark_in_use(name);
    return handle;
  }

  /// Returns what `get` does, for a plugin that is only asked whether it suits the model. Its
  /// options count as unused unless it is then marked.
  template <class Table>
  PluginHandle<Table> candidate(const std::string& name, const char* id) {
    LoadedPlugin& plugin = find_usable(name, id);
    return {name, static_cast<const Table*>(plugin.table(id)), plugin.host(), plugin.build_id()};
  }
  void mark_in_use(const std::string& name) { in_use_.insert(name); }

  /// Returns the named plugin without probing it. Throws Error, with the alternatives, unless it is
  /// there and has the interface `id`.
  LoadedPlugin& find(const std::string& name, const char* id) const;

  /// Warns of each option that the user set for a plugin that is not in use, and is not among
  /// those `planned`. Call it once all are chosen.
  void warn_of_unused_options(const std::set<std::string>& planned = {}) const;

  const std::vector<LoadedPlugin*>& all() const { return plugins_; }
  const std::vector<Skipped>& skipped() const { return skipped_; }

 private:
  void load(const std::filesystem::path& file, bool is_shipped);
  void apply(const Assignment& option);
  std::vector<LoadedPlugin*> offering(const char* id) const;
  LoadedPlugin& find_usable(const std::string& name, const char* id);
  std::string best_backend() const;

  std::vector<LoadedPlugin*> plugins_;
  std::vector<Skipped> skipped_;
  std::set<std::string> in_use_;
};

}  // namespace reprise
