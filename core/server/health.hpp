#pragma once

#include <string>

#include "core/service/service.hpp"

namespace reprise {

/// The JSON of /health for a client that has the key. It waits for neither a step nor a tier.
std::string detailed_health(const Service& service);

}  // namespace reprise
