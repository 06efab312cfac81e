// Makes a whole backend of a delegate, which runs only single ops, and a backend that runs the
// rest. The engine, and plugins that ask for a model, then cannot tell the two kinds apart.
#pragma once

#include <reprise/backend.h>
#include <reprise/delegate.h>

#include "core/engine/plugin/handle.hpp"

namespace reprise {

/// Returns a backend with the name of `delegate`, which calls `base` and puts the delegate into all
/// the limits that it passes on. Its build id covers both. It lasts until the process ends. Only
/// the main thread may call this.
PluginHandle<reprise_backend> pair_backends(const PluginHandle<reprise_delegate>& delegate,
                                            const PluginHandle<reprise_backend>& base);

}  // namespace reprise
