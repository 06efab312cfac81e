#pragma once

#include "core/server/route.hpp"

namespace reprise {

/// GET /metrics, in Prometheus's text format. It waits for neither a step nor a tier.
Route metrics_route(ErrorShape error_shape);

}  // namespace reprise
