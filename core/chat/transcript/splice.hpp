// Makes one prompt: the recorded turns, and then the template's own text.
#pragma once

#include <optional>

#include "core/chat/transcript/layout.hpp"
#include "core/chat/transcript/prompt_builder.hpp"
#include "core/chat/transcript/transcript_store.hpp"

namespace reprise::transcript {

class Splice {
 public:
  /// The first three must outlive it. `starts` are the layout's.
  Splice(const Tokenizer& tokenizer, const Seams& seams, const Conversation& conversation,
         PromptText text, std::vector<std::size_t> starts);

  /// The first message of these turns into or out of which the template has since moved some of the
  /// request's text. Old and new turns together would then lose that text or repeat it.
  std::optional<std::size_t> first_misfit(std::span<const Segment> turns) const;

  /// Gives the tokens, the text, the boundaries and the count of replayed tokens. Call it once.
  Prompt join(std::span<const Segment> turns);

  struct Rest {
    std::vector<Segment> turns;
    std::vector<Token> header;  ///< What opens the reply.
  };

  /// What `join` took from the template, in turns; or nothing if the tokens blur where they meet.
  /// The layout must be exact, and end with the reply's header. The turns are filed under
  /// `messages`: the conversation's, without any notice that was added for the model.
  std::optional<Rest> cut_rest(std::span<const Message> messages) const;

 private:
  std::size_t first_byte(std::size_t message) const { return message == 0 ? 0 : starts_[message]; }
  Key context_at(std::size_t first) const;

  const Tokenizer& tokenizer_;
  const Seams& seams_;
  const Conversation& conversation_;
  PromptText text_;
  std::vector<std::size_t> starts_;

  std::size_t done_ = 0;  ///< Messages that came from records.
  Encoded rest_;
};

}  // namespace reprise::transcript
