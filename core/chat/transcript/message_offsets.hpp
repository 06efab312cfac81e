// Finds where each message lies in a rendered prompt. A template tells nothing of that, but the
// splicer needs it, and the KV cache puts its resume points there.
#pragma once

#include <cstddef>
#include <vector>

#include "core/chat/template/message_delimiters.hpp"

namespace reprise::transcript {

struct MessageOffsets {
  /// The byte at which each message starts, and then the byte at which the last one ends. They
  /// never decrease. A start that cannot be found is given too early.
  std::vector<std::size_t> starts;
  /// Whether the delimiters between segments fit in exactly one way, so that every segment is known
  /// to start where `starts` says.
  bool exact = false;
};

/// Looks for the delimiters in `prompt`, which is the conversation's rendering. Only the template's
/// own text is searched, so nothing that a client writes can pass for a delimiter. It renders the
/// conversation a second time only if the end of the last message is not found.
MessageOffsets find_message_offsets(const ChatTemplate& chat_template,
                                    const chat::MessageDelimiters& delimiters,
                                    const Conversation& conversation, const PromptText& prompt);

/// Returns the bytes from `begin` up to `end`, with their literal spans.
PromptText slice(const PromptText& prompt, std::size_t begin, std::size_t end);

}  // namespace reprise::transcript
