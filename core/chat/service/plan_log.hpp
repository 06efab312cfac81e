// The lines in which the start tells the user about its memory plan.
#pragma once

#include <string>

#include "core/engine/memory/plan.hpp"

namespace reprise {

/// Returns a line that gives the context, and how many conversations of that length fit.
std::string describe_context(const MemoryNeeds& needs, const MemoryPlan& plan);

/// Logs how the memory is divided, and the context.
void log_memory(const MemoryNeeds& needs, const MemoryPlan& plan);

}  // namespace reprise
