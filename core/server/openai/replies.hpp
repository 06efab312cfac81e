// Encodes replies as Chat Completions and raw completions.
#pragma once

#include "core/server/generation.hpp"
#include "core/server/openai/requests.hpp"

namespace reprise::openai {

std::shared_ptr<EnvelopeEncoder> chat_encoder(const ChatPipeline& pipeline, ReplyOptions options);
std::shared_ptr<EnvelopeEncoder> completion_encoder(const ChatPipeline& pipeline,
                                                    ReplyOptions options);

std::string error_json(const Refusal& refusal);
StreamShape stream_shape(const ModelInfo& model);

}  // namespace reprise::openai
