// What goes into the engine, and the stream of events that comes out, for every protocol.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/chat/conversation.hpp"
#include "core/chat/transcript/recalled.hpp"
#include "core/engine/cache/report.hpp"
#include "core/engine/model/runner.hpp"
#include "core/engine/partition.hpp"
#include "core/engine/scheduler/constraint.hpp"
#include "core/engine/scheduler/sampling.hpp"
#include "core/engine/scheduler/stop_scope.hpp"

namespace reprise {

struct Request {
  std::vector<Token> prompt;
  /// What the prompt was rendered from, to explain a miss; empty for a raw completion.
  std::optional<Conversation> conversation;
  /// Where each of its messages starts in the prompt, and then where the last one ends and the
  /// reply's header starts. Never falling; empty for a raw completion.
  std::vector<std::uint32_t> boundaries;
  std::vector<PlacedPicture> pictures;  ///< In order. The prompt has their tokens.
  /// False: it may reuse what is cached, but nothing of it is kept or written anywhere.
  bool cache = true;
  /// It runs only while no other request does, and yields its place at once, as cancelled. It takes
  /// no place in the queue. With `max_tokens` of 0, it reads a prompt that is likely to come.
  bool background = false;
  Sampling sampling;
  std::shared_ptr<Constraint> constraint;  ///< Null allows every token.
  /// Empty: until the model ends or the context is full. Lowered, with a warning, to what fits.
  std::optional<std::uint32_t> max_tokens;
  std::vector<std::string> stop;
  std::shared_ptr<StopScope> stop_scope;  ///< Null: a stop string counts anywhere.
  bool keeps_stop = false;                ///< The stop string that is met is a part of the text.
  std::vector<Token> stop_tokens;         ///< They end the reply as an end token does, in any case.
  std::vector<Token> marker_tokens;       ///< Control tokens that show their text.
  bool ignore_eos = false;
  /// Scores each reply token, with this many of the likeliest tokens beside it.
  std::optional<std::uint32_t> logprobs;
  /// With `logprobs`, scores the prompt too. That needs its logits, so none of it is reused.
  bool score_prompt = false;
  std::vector<std::string> warnings;  ///< From earlier stages, for the report.
  std::uint32_t replayed = 0;         ///< For the report too,
  std::uint32_t compressed = 0;       ///< and this.
  /// Unless empty, a compressor has just rewritten earlier messages: the detail of that miss.
  std::string epoch;
  Partition
      partition;  ///< It reuses, waits for and is compared with only the requests in this one.
  std::optional<Recalled> recalled;  ///< As the PromptBuilder's prompt has it, to explain a miss.
};

/// Throws PromptTooLong or Error for a request that a model of this capacity cannot run.
void check_request(const Request& request, const Capacity& capacity);

/// The model's own log-probability, before bias, penalties and temperature.
struct Logprob {
  Token token = 0;
  float value = 0;
};

struct ScoredToken {
  Logprob chosen;
  std::vector<Logprob> top;
};

/// Every prompt token but the first. Comes once, before any ReplyText, if the request asked.
struct PromptScores {
  std::vector<ScoredToken> tokens;
};

/// More of the reply: whole UTF-8 characters, and never a part of a stop string.
struct ReplyText {
  std::string text;
  /// With `logprobs`: the tokens since the last event. The token that ends the reply has none, nor
  /// have those wholly inside a stop string.
  std::vector<ScoredToken> scores;
};

struct ReplyEnd {
  enum class Reason { end_token, stop_string, length, cancelled };
  Reason reason = Reason::end_token;
  std::uint32_t prompt_tokens = 0;
  std::uint32_t reply_tokens = 0;
  Report report;
  /// The sampled tokens whose whole text the client was given, and the end token if one came.
  std::vector<Token> tokens;
  std::string stop;  ///< The stop string that was met, if any.
};

struct ReplyFailure {
  std::string message;
};

/// A request's last event, and only that, is a ReplyEnd or a ReplyFailure.
using ReplyEvent = std::variant<PromptScores, ReplyText, ReplyEnd, ReplyFailure>;

/// Called on the engine's thread, so it must neither block nor throw.
using ReplySink = std::function<void(ReplyEvent)>;

}  // namespace reprise
