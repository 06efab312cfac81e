// The start of a reply that the client has written, and the model is to continue.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/chat/reply/syntax.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/chat/transcript/transcript_cursor.hpp"

namespace reprise::transcript {

/// What follows the reply's header.
struct ReplyStart {
  /// Returns the message as the model would have written it. Content comes after a closed think
  /// block, and reasoning alone leaves the block open.
  static ReplyStart spell(const Message& message, const ThinkSyntax& think,
                          const Tokenizer& tokenizer);

  /// Returns the message with its sampled tokens, if it is all of a reply that was given at the
  /// cursor, after this header.
  static std::optional<ReplyStart> recall(const Message& message, TranscriptCursor& cursor,
                                          std::span<const Token> header, const ReplySyntax& syntax,
                                          const Tokenizer& tokenizer);

  std::string text;
  std::vector<Token> tokens;
  std::uint32_t replayed = 0;
};

/// Returns a reply start as a parser and a constraint read it: its text, or, where some markers
/// count only as tokens, the flagged bytes of its tokens.
std::string reply_start_to_read(const std::string& text, std::span<const Token> tokens,
                                const ReplySyntax& syntax, const Tokenizer& tokenizer);

}  // namespace reprise::transcript
