// Makes one prompt out of the segments that a transcript has, followed by the template's rendering
// of the remaining messages. Only that remainder is tokenized.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/chat/transcript/prompt_builder.hpp"
#include "core/chat/transcript/segment.hpp"

namespace reprise::transcript {

/// Returns the text of the tokens, with control tokens spelt out.
std::string detokenize(const Tokenizer& tokenizer, std::span<const Token> tokens);

/// The part of a prompt that the transcript does not have yet.
struct NewSegments {
  std::vector<Segment> segments;
  std::vector<Token> header;  ///< The generation prompt, which becomes the start of the reply.
};

class Splicer {
 public:
  /// `text` is the template's rendering of the whole conversation, and `starts` are those of its
  /// MessageOffsets. The first three arguments must outlive the splicer.
  Splicer(const Tokenizer& tokenizer, const chat::MessageDelimiters& delimiters,
          const Conversation& conversation, PromptText text, std::vector<std::size_t> starts);

  /// Returns the first message of the first segment into or out of which the template has since
  /// moved some of the request's text, as Mistral NeMo's moves the system prompt to the last
  /// message. Splicing after that segment would lose the text or repeat it.
  std::optional<std::size_t> first_mismatch(std::span<const Segment> segments) const;

  /// Returns a prompt with its tokens, text, boundaries and count of replayed tokens. The segments
  /// stand for the conversation's first messages. It may be called only once.
  Prompt join(std::span<const Segment> segments);

  /// Divides what `join` took from the template into segments, or returns nothing if the tokens
  /// blur where two meet. The offsets must have been exact, and the text must end with the
  /// generation prompt. The segments are keyed by `messages`, which are the conversation's without
  /// any notice that was added for the model.
  std::optional<NewSegments> new_segments(std::span<const Message> messages) const;

 private:
  /// A byte's position among tokens.
  struct TokenOffset {
    std::uint32_t token = 0;  ///< The index of the token that holds the byte.
    std::string spill;        ///< That token's bytes before it.
  };

  struct TokenizedText {
    std::vector<Token> tokens;
    std::vector<TokenOffset> offsets;
    bool exact = true;  ///< It is false if the tokenizer's normalization blurs an offset.
  };

  /// Tokenizes `prompt` as a whole, and finds these bytes, which never decrease, among the tokens.
  TokenizedText tokenize(const PromptText& prompt, std::vector<std::size_t> bytes) const;
  std::size_t first_byte(std::size_t message) const { return message == 0 ? 0 : starts_[message]; }
  Key context_at(std::size_t first) const;

  const Tokenizer& tokenizer_;
  const chat::MessageDelimiters& delimiters_;
  const Conversation& conversation_;
  PromptText text_;
  std::vector<std::size_t> starts_;

  std::size_t matched_ = 0;  ///< How many messages came from the transcript.
  TokenizedText rest_;
};

}  // namespace reprise::transcript
