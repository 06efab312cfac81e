// OpenAI's Responses API.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/server/generation.hpp"
#include "core/server/responses/tools.hpp"

namespace reprise::responses {

/// It owns the store of earlier responses.
Route route();

/// Appends the messages of `input`. The items of one reply give one message. Throws Error.
void parse_input(RequestBody& body, PictureReader& pictures, std::vector<Message>& messages);

struct ResponseOptions {
  std::string id;
  /// A JSON object: the request's settings that a response repeats.
  std::string repeated;
  ClientTools tools;
  /// Takes the reply before the client hears of its end, and returns whether it was kept. Null if
  /// the request is not to be stored.
  std::function<bool(Message)> store;
};

std::shared_ptr<ReplyFormat> response_format(const Service& service, ResponseOptions options);

}  // namespace reprise::responses
