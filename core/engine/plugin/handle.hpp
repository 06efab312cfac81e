// What the rest of the core holds of a plugin that it uses.
#pragma once

#include <reprise/plugin.h>

#include <string>

namespace reprise {

/// One interface of a loaded plugin, with the host object to pass to its functions. Both pointers
/// are valid until the process ends. The table has every field of the interface's first release,
/// but may end there, so a later field is read through sdk::read_sized.
template <class Table>
struct PluginHandle {
  std::string name;
  const Table* table = nullptr;
  const reprise_host* host = nullptr;
  /// Empty for a shipped plugin, which raises a revision when its results change. For one from
  /// plugins.path it is a digest of the binary and of all its options' values, in hexadecimal.
  /// Whatever is stored of the plugin's results has this in its key, unless it is empty.
  std::string build_id = {};
};

}  // namespace reprise
