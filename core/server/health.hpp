// GET /health.
#pragma once

#include <string_view>

#include "core/chat/service/service.hpp"
#include "core/lib/base/json.hpp"
#include "core/server/route.hpp"

namespace reprise {

/// The plan and the ledger.
Json memory_json(const ServiceMemory& memory);

inline constexpr std::string_view kHealthPath = "/health";

/// The answer to a client that has a key. `status` must be `owner`'s: the counts are the whole
/// server's, and the lists of requests, misses and evictions that owner's alone.
http::Response health_response(const ModelInfo& model, const ServiceMemory& memory,
                               const ServiceStatus& status, const std::string& owner);

}  // namespace reprise
