// From the engine's events for one choice to its Answer.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/chat/pipeline/chat_turn.hpp"
#include "core/server/encoder.hpp"

namespace reprise {

/// One thread may use it at a time.
class ChoiceReader {
 public:
  /// `turn` is null for a raw completion, and otherwise must outlive it. Throws as ReplyParser
  /// does.
  ChoiceReader(const ChatTurn* turn, std::size_t index, std::optional<std::uint32_t> max_tokens,
               bool stream);

  /// Both return what a stream sends next.
  std::vector<ReplyPart> read(const ReplyText& text);
  std::vector<ReplyPart> finish(const ReplyEnd& end);

  /// Only its `scores` may be used before `finish`, and they are for the caller to gather.
  Answer& answer() { return answer_; }

  // The rest come after `finish`.

  /// Why the client cannot be given this answer, if it cannot. That is logged.
  std::optional<Refusal> refusal() const;
  /// Calls ChatTurn::end, which may wait. Not for a raw completion.
  void remember() const;
  /// The whole message, with any reply start. Not for a raw completion.
  const ParsedReply& message() const { return parser_->message(); }

 private:
  Finish kind_of_finish() const;

  const ChatTurn* turn_;
  std::optional<ReplyParser> parser_;  ///< It has one if there is a turn.
  std::optional<std::uint32_t> max_tokens_;
  bool stream_;
  std::string text_;
  Answer answer_;
};

}  // namespace reprise
