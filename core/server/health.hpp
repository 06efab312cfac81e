#pragma once

#include <string_view>

#include "core/lib/base/json.hpp"
#include "core/server/route.hpp"

namespace reprise {

/// The plan and the ledger.
Json memory_json(const ServiceMemory& memory);

inline constexpr std::string_view kHealthPath = "/health";

/// For a client that has a key. The counts are the whole server's, and the lists of requests,
/// misses and evictions its owner's alone. It waits for neither a step nor a tier.
Route health_route(ErrorShape error_shape);

}  // namespace reprise
