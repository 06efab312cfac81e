#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/token.hpp"
#include "core/text/conversation.hpp"

namespace reprise {

/// What a request asks the model to continue.
struct Prompt {
  std::span<const Token> tokens;               ///< Never empty.
  const Conversation* conversation = nullptr;  ///< Null for a raw completion.
  bool needs_all_logits = false;               ///< Then none of it can be reused.
};

/// A request that has ended, as its client may send it back.
struct Turn {
  /// The prompt, then those tokens of the reply whose whole text the client was given.
  std::vector<Token> tokens;
  std::size_t prompt_length = 0;
  std::optional<Conversation> conversation;
  std::string reply;
};

}  // namespace reprise
