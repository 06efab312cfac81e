// Anthropic's Messages API.
#pragma once

#include <vector>

#include "core/server/content.hpp"
#include "core/server/fields.hpp"
#include "core/server/generation.hpp"

namespace reprise::anthropic {

std::vector<Route> routes();

/// Throws Error for a request that must be refused.
ChatRequest parse_request(const RouteCall& call, RequestBody& body);

/// `system` and `messages`. A user's message gives a tool message for each of its results.
std::vector<Message> parse_messages(RequestBody& body, const ReadPicture& pictures);

/// `may_think` is whether the client expects thinking blocks.
std::shared_ptr<ResponseEncoder> message_encoder(const ModelInfo& model, bool may_think);

std::string error_json(const Refusal& refusal);
/// Pings alone: `message_start` has the prompt's length, so it waits until that is known.
StreamShape stream_shape(const ModelInfo& model);

}  // namespace reprise::anthropic
