// OpenAI's /v1/embeddings.
#pragma once

#include <memory>
#include <string_view>

#include "core/chat/embed/embedder.hpp"
#include "core/server/http/http.hpp"

namespace reprise::openai {

/// Reads a request and gives its texts to the embedder; the reply follows once that is done. It is
/// for a slow task with room to work on the body. Throws Error to refuse, before any text is read
/// by the model.
void answer_embeddings(const Embedder& embedder, std::string_view body,
                       const std::shared_ptr<http::Responder>& responder,
                       const CancelFlag& hung_up);

}  // namespace reprise::openai
