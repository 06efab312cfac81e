// OpenAI's Chat Completions and Completions.
#pragma once

#include <vector>

#include "core/server/route.hpp"

namespace reprise::openai {

/// OpenAI's routes, and the two that show what the model would see of its chat requests.
std::vector<Route> routes();

}  // namespace reprise::openai
