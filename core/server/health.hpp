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

/// The answer to a client that has a key. It has all the models, and the details of one: the one
/// that
/// `?model=` names, or else the loaded chat model that was used last. The counts are that model's,
/// and the lists of requests, misses and evictions the owner's alone.
http::Response health_response(const ReportCall& call);

}  // namespace reprise
