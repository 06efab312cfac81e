#pragma once

#include <memory>
#include <string>

#include "core/model/checkpoint.hpp"
#include "core/plugin/runtime.hpp"
#include "core/service/backend_runner.hpp"

namespace reprise {

/// Describes a checkpoint through its family, plans its memory and loads it on the backend, logging
/// each decision. Throws Error.
std::unique_ptr<BackendRunner> load_model(Runtime& runtime,
                                          const PluginHandle<reprise_backend>& backend,
                                          const Checkpoint& checkpoint);

}  // namespace reprise
