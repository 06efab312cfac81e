// A segment is the unit in which a transcript keeps tokens: one message of the assistant's, or all
// the other messages in a row. The latter may share a header, so they are never taken apart. One
// turn therefore adds two segments, its input and its reply.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/chat/conversation.hpp"
#include "core/chat/template/message_delimiters.hpp"
#include "core/lib/base/key.hpp"
#include "core/lib/base/token.hpp"

namespace reprise::transcript {

struct Segment {
  Key messages{};  ///< The hash_messages of the messages that it stands for.
  Key context{};   ///< Its hash_context, which a later rendering must share to use these tokens.
  std::vector<Token> tokens;
  std::vector<std::uint32_t> starts;  ///< Where each of its messages starts in `tokens`.
  std::string spill;            ///< Its last bytes, if they lie in the next segment's first token.
  std::uint32_t replayed = 0;   ///< How many of the tokens were sampled.
  Key tools{};                  ///< For input, the key of the ToolList that holds from here on.
  std::optional<Message> said;  ///< For a sampled reply, the message that the client was given.

  bool operator==(const Segment&) const = default;
};

/// Returns whether a segment starts at this message. The end of the conversation counts as a start.
bool starts_segment(const Conversation& conversation, std::size_t index);

/// Returns the index of the message after the segment that starts at `first`.
std::size_t end_of_segment(const Conversation& conversation, std::size_t first);

/// Hashes every field of the messages. Of a picture only the place counts, and not the pixels.
Key hash_messages(std::span<const Message> messages);

/// Hashes the closer that ends a segment, and the literal bytes in its rendered `text`. The hash
/// changes when a template moves some of the request's text into the segment or out of it.
Key hash_context(const chat::MessageDelimiter& delimiter, const PromptText& text);

}  // namespace reprise::transcript
