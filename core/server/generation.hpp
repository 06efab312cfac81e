// Runs a request on the engine and sends its reply, whole or as server-sent events.
#pragma once

#include <memory>
#include <string>

#include "core/server/chat_turn.hpp"
#include "core/server/route.hpp"

namespace reprise {

/// How one protocol spells one reply. Its calls come one at a time, on a worker, in the order of
/// the reply's events.
class ReplyFormat {
 public:
  virtual ~ReplyFormat() = default;

  /// Comes before any text, if the request asked for it.
  virtual void set_prompt_scores(const PromptScores& /*scores*/) {}

  virtual std::string whole(const ReplyText& reply, const ReplyEnd& end) = 0;
  virtual std::string whole_failure(const Refusal& refusal) const = 0;

  // These return any number of complete events.
  virtual std::string heartbeat() const = 0;
  virtual std::string stream_start() = 0;
  virtual std::string stream_text(const ReplyText& text) = 0;
  virtual std::string stream_end(const ReplyEnd& end) = 0;
  virtual std::string stream_failure(const Refusal& refusal) = 0;
};

/// Returns at once, and the reply follows. Throws what Engine::submit does, before anything is
/// sent. A hang-up cancels the request.
void generate(const Call& call, Request request, ChatTurn turn, std::unique_ptr<ReplyFormat> format,
              bool stream);

}  // namespace reprise
