// The command `reprise list`.
#pragma once

#include <string>

#include "core/engine/plugin/runtime.hpp"

namespace reprise {

struct ListOptions {
  std::string url;      ///< Empty: server.host and server.port.
  std::string api_key;  ///< Empty: one of the settings'.
  bool json = false;
};

/// `reprise list`: prints the profile's models, those in the hub's cache that the plugins can
/// serve, and those of the server, each with its state there. A server that does not answer is only
/// noted. It downloads and loads nothing. Returns the exit status.
int list_models(Runtime& runtime, const ListOptions& options);

}  // namespace reprise
