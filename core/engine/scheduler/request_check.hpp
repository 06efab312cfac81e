#pragma once

#include "core/engine/model/runner.hpp"
#include "core/engine/scheduler/request.hpp"

namespace reprise {

/// Throws PromptTooLong or Error for a request that a model of this capacity cannot run.
void check_request(const Request& request, const Capacity& capacity);

}  // namespace reprise
