// GET /metrics.
#pragma once

#include "core/chat/service/service.hpp"
#include "core/server/route.hpp"

namespace reprise {

/// The answer to GET /metrics, in Prometheus's text format.
http::Response metrics_response(const ModelInfo& model, const ServiceMemory& memory,
                                const ServiceStatus& status);

}  // namespace reprise
