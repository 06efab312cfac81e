#pragma once

#include <reprise/plugin.h>

#include <string>

namespace reprise {

/// One interface of a loaded plugin, with the host object to pass to its functions.
template <class Table>
struct PluginHandle {
  std::string name;
  const Table* table = nullptr;
  const reprise_host* host = nullptr;
  /// Empty for a shipped plugin, which raises a revision when its results change. For one from
  /// plugins.path it is a digest of the binary and of all its options' values, in hexadecimal.
  /// Whatever is stored of the plugin's results has this in its key, unless it is empty.
  std::string fingerprint = {};
};

}  // namespace reprise
