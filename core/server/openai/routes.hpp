// OpenAI's Chat Completions and Completions.
#pragma once

#include <vector>

#include "core/server/route.hpp"

namespace reprise::openai {

/// OpenAI's routes, and those that show what the model would see of a text or a chat request.
std::vector<Route> routes();

}  // namespace reprise::openai
