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
};

}  // namespace reprise
