// OpenAI's Responses API.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/server/content.hpp"
#include "core/server/generation.hpp"
#include "core/server/responses/store.hpp"
#include "core/server/responses/tools.hpp"

namespace reprise::responses {

/// It owns the store of earlier responses, which forgets those that go unused for `max_age`.
Route route(std::optional<std::chrono::milliseconds> max_age);

/// Appends what `input` comes to. The items of one reply give one message. Throws Error.
void parse_input(RequestBody& body, const ReadPicture& pictures, ResponseStore& store,
                 const Partition& partition, Input& input);

using ReplyItems = std::vector<std::pair<std::string, Message>>;

struct ResponseOptions {
  std::string id;
  /// A JSON object: the request's settings that a response repeats.
  std::string repeated;
  ClientTools tools;
  /// Takes the reply, and its parts by their items' ids, before the client hears of its end.
  /// Returns whether it was kept. Null if the request is not to be stored.
  std::function<bool(Message, ReplyItems)> store;
};

std::shared_ptr<ResponseEncoder> response_encoder(const ModelInfo& model, ResponseOptions options);

}  // namespace reprise::responses
