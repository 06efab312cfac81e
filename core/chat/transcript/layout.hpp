// Where messages lie in a rendered prompt, in bytes and in tokens.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/chat/transcript/seams.hpp"

namespace reprise::transcript {

/// Whether a turn starts at this message, or at the end. A turn is one message of the assistant's,
/// or all the others in a row: those may share a header, so they are never spliced.
bool starts_turn(const Conversation& conversation, std::size_t index);

/// The message after the turn that starts at `first`.
std::size_t end_of_turn(const Conversation& conversation, std::size_t first);

/// Turn::messages. Of a picture, only the place counts.
Key digest(std::span<const Message> messages);
/// Turn::context: the seam after a turn, and the request's bytes in its `text`.
Key context_of(const Seam& seam, const PromptText& text);

struct Layout {
  /// The byte at which each message starts, and then where the last ends. Never falling.
  std::vector<std::size_t> starts;
  /// Every turn starts exactly there. Otherwise some starts are too early.
  bool exact = false;
};

/// Looks for the seams in the template's own text. Renders again only if the last is not found.
Layout lay_out(const ChatTemplate& chat_template, const Seams& seams,
               const Conversation& conversation, const PromptText& prompt);

PromptText slice(const PromptText& prompt, std::size_t begin, std::size_t end);

struct Encoded {
  struct Place {
    std::uint32_t token = 0;  ///< The one that holds the byte.
    std::string spill;        ///< That token's bytes before it.
  };

  std::vector<Token> tokens;
  std::vector<Place> places;
  bool exact = true;  ///< False if the tokenizer's rules blur a place.
};

/// Tokenizes `prompt` as a whole, and finds these bytes, which never fall, among the tokens.
Encoded encode_with_places(const Tokenizer& tokenizer, const PromptText& prompt,
                           std::vector<std::size_t> bytes);

std::string spell(const Tokenizer& tokenizer, std::span<const Token> tokens);

}  // namespace reprise::transcript
