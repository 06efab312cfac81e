// Runs a request on the engine and sends its reply, whole or as server-sent events.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/chat/pipeline/chat_turn.hpp"
#include "core/lib/base/json.hpp"
#include "core/server/route.hpp"

namespace reprise {

enum class Finish {
  end_of_turn,
  stop_string,
  tool_calls,  ///< It was not cut off, and every call in it is complete.
  token_limit,
  context_full
};

/// A reply that has ended. That of a raw completion is all content.
struct Answer {
  ParsedReply reply;
  std::vector<ScoredToken> scores;  ///< Empty in a stream, which has sent them.
  ReplyEnd end;
  Finish finish = Finish::end_of_turn;
  std::uint32_t reasoning_tokens = 0;

  bool is_cut_off() const {
    return finish == Finish::token_limit || finish == Finish::context_full;
  }
};

/// How one protocol spells one reply. Its calls come one at a time, in the order of the
/// reply's events, and must not wait.
class ResponseEncoder {
 public:
  virtual ~ResponseEncoder() = default;

  /// Comes before any text, if the request asked for it.
  virtual void set_prompt_scores(const PromptScores& /*scores*/) {}

  virtual std::string whole(const Answer& answer) = 0;
  virtual std::string whole_failure(const Refusal& refusal) const = 0;

  // These return any number of complete events, and a heartbeat at least one.
  virtual std::string stream_start(std::size_t prompt_tokens) = 0;
  virtual std::string heartbeat() = 0;
  virtual std::string stream_part(const ReplyPart& part) = 0;
  /// Comes before the parts that these tokens give, and is to go out with the first of them.
  virtual void hold_scores(const std::vector<ScoredToken>& /*scores*/) {}
  virtual std::string stream_end(const Answer& answer) = 0;
  virtual std::string stream_failure(const Refusal& refusal) = 0;
};

/// For clients that count bytes, or check every event against a schema.
inline constexpr const char* kHeartbeatComment = ": heartbeat\n\n";

/// A random id, such as "msg_" and 24 hex digits.
std::string new_id(std::string_view prefix);

/// An event for clients that dispatch on its name, which is the `type` of `data`.
std::string named_event(const Json& data);

/// Both prepare the request and submit it, and the reply follows. They throw what ChatTurn and
/// Engine::submit do, before any of the reply is sent. A hang-up cancels the request.
void generate(const RouteCall& call, ChatRequest chat, std::shared_ptr<ResponseEncoder> encoder,
              bool stream);
void generate(const RouteCall& call, Request raw, std::shared_ptr<ResponseEncoder> encoder,
              bool stream);

/// Calls ChatPipeline::preview, with the memory that it takes on the ledger.
std::string preview(const RouteCall& call, ChatRequest& chat);

}  // namespace reprise
