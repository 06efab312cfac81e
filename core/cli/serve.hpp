// The command `reprise serve`.
#pragma once

#include "core/engine/plugin/runtime.hpp"

namespace reprise {

/// `reprise serve`: binds, logs the URL, opens the roster, and serves until SIGINT or SIGTERM; then
/// it cancels the requests and returns the exit status. Models are loaded on this thread. A signal
/// before it is ready ends the process at once, with status 0. Throws Error if it cannot bind, or
/// can serve no model.
int serve(Runtime& runtime);

}  // namespace reprise
