// The table of routes.
#pragma once

#include <vector>

#include "core/engine/config/settings.hpp"
#include "core/server/route.hpp"

namespace reprise {

/// The routes of every protocol, the list of models that they share, /health and /metrics.
std::vector<Route> all_routes(const ServerSettings& settings);

}  // namespace reprise
