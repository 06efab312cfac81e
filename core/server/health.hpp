#pragma once

#include <string>

#include "core/base/json.hpp"
#include "core/service/service.hpp"

namespace reprise {

/// The plan and the ledger.
Json memory_json(const ServiceMemory& memory);

/// The JSON of /health for a client that has the key. It waits for neither a step nor a tier.
std::string detailed_health(const Service& service);

}  // namespace reprise
