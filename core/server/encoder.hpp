// How a protocol spells replies, whole or as server-sent events.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/chat/reply/parser.hpp"
#include "core/engine/scheduler/request.hpp"
#include "core/lib/base/json.hpp"
#include "core/server/api_error.hpp"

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
  std::size_t choice = 0;  ///< Its index among the request's choices.

  bool is_cut_off() const {
    return finish == Finish::token_limit || finish == Finish::context_full;
  }
};

// The calls to the encoders of one response come one at a time, in the order of its events, and
// must not wait. Those for a stream return any number of complete events.

/// Spells one choice while it is written.
class ChoiceEncoder {
 public:
  virtual ~ChoiceEncoder() = default;

  /// Comes before any text, if the request asked for it.
  virtual void set_prompt_scores(const PromptScores& /*scores*/) {}

  virtual std::string stream_start(std::size_t prompt_tokens) = 0;
  virtual std::string stream_part(const ReplyPart& part) = 0;
  /// Comes before the parts that these tokens give, and is to go out with the first of them.
  virtual void hold_scores(const std::vector<ScoredToken>& /*scores*/) {}
};

/// Spells what surrounds the choices of a response, and their ends. Choices begin in the order of
/// their indexes, and end in any.
class EnvelopeEncoder {
 public:
  virtual ~EnvelopeEncoder() = default;

  /// The result is valid until that choice ends.
  virtual ChoiceEncoder& choice(std::size_t index) = 0;

  // These two end a choice while others are still to end.
  virtual void gather_choice(const Answer& /*answer*/) {}
  virtual std::string stream_choice_end(const Answer& /*answer*/) { return {}; }

  // These two end the last, and the response. The answer's counts and report are those of all.
  virtual std::string whole(const Answer& answer) = 0;
  virtual std::string stream_end(const Answer& answer) = 0;

  virtual std::string whole_failure(const Refusal& refusal) const = 0;
  virtual std::string stream_failure(const Refusal& refusal) = 0;
  /// Returns at least one event.
  virtual std::string heartbeat() = 0;
};

/// For a protocol whose responses have a single choice.
class ResponseEncoder : public EnvelopeEncoder, public ChoiceEncoder {
 public:
  ChoiceEncoder& choice(std::size_t /*index*/) final { return *this; }
};

/// For clients that count bytes, or check every event against a schema.
inline constexpr const char* kHeartbeatComment = ": heartbeat\n\n";

/// A random id, such as "msg_" and 24 hex digits.
std::string new_id(std::string_view prefix);

/// An event for clients that dispatch on its name, which is the `type` of `data`.
std::string named_event(const Json& data);

}  // namespace reprise
