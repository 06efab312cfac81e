#pragma once

#include <reprise/backend.h>
#include <reprise/delegate.h>

#include "core/engine/plugin/handle.hpp"

namespace reprise {

/// A backend, named as `delegate`, that is `base` with the delegate in all its limits. It lasts
/// until the process ends. For the main thread.
PluginHandle<reprise_backend> pair_backends(const PluginHandle<reprise_delegate>& delegate,
                                            const PluginHandle<reprise_backend>& base);

}  // namespace reprise
