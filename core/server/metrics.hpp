// GET /metrics.
#pragma once

#include "core/chat/service/service.hpp"
#include "core/server/route.hpp"

namespace reprise {

/// The answer to GET /metrics, in Prometheus's text format. Where there are several models, the
/// samples of each have its name as a label. A model's counters start again with each load.
http::Response metrics_response(const ReportCall& call);

}  // namespace reprise
