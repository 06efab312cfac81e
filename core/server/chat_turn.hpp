// A chat request from its messages to the record of its reply, for every protocol and the terminal.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/service/service.hpp"

namespace reprise {

/// It must not outlive the service. Its calls may wait for a tier: never make them on the engine's
/// thread.
class ChatTurn {
 public:
  /// Of a raw completion, which leaves no record.
  ChatTurn() = default;

  /// Makes `conversation` the request's prompt, and returns the prompt's text. Throws Error if
  /// there is no template, or it refuses.
  std::string begin(Request& request, const Service& service, Conversation conversation);

  /// Call it before the client hears of the end, so that its next request finds the record. `text`
  /// is all that the client was given.
  void end(std::string_view text, const ReplyEnd& reply) const;

 private:
  Prompter* prompter_ = nullptr;
  std::shared_ptr<const PendingTurn> pending_;
};

}  // namespace reprise
