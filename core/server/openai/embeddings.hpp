// OpenAI's /v1/embeddings.
#pragma once

#include "core/server/route.hpp"

namespace reprise::openai {

/// It refuses a request as a whole, before the model has read any of its texts.
Route embeddings_route();

}  // namespace reprise::openai
