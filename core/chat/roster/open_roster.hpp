// From settings to a Roster.
#pragma once

#include <memory>

#include "core/chat/roster/roster.hpp"
#include "core/engine/plugin/runtime.hpp"

namespace reprise {

/// Finds or downloads every model of `runtime`, which must outlive the result. One model is loaded
/// now, and several are only sized. For the main thread. Throws Error if no model can be served; a
/// model that fails beside one that can is logged, and listed as failed.
std::unique_ptr<Roster> open_roster(Runtime& runtime);

/// Whether there are several, or one that is unloaded when idle.
inline bool models_come_and_go(const Runtime& runtime) {
  return runtime.models.size() > 1 || runtime.settings.server.idle_unload;
}

/// Sizes the models as open_roster does for those, but loads none and changes no tier.
std::vector<Roster::Status> plan_roster(Runtime& runtime);

}  // namespace reprise
