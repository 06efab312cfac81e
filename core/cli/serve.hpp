// The command `reprise serve`.
#pragma once

#include <functional>

#include "core/chat/service/service.hpp"
#include "core/engine/config/settings.hpp"

namespace reprise {

/// `reprise serve`: binds, logs the URL, calls `load` on this thread, and serves until SIGINT or
/// SIGTERM; then it cancels the requests and returns the exit status. A signal during `load` ends
/// the process at once, with status 0. Throws Error if it cannot bind, and whatever `load` throws.
int serve(const ServerSettings& settings, const std::function<std::unique_ptr<Service>()>& load);

}  // namespace reprise
