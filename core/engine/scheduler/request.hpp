// What goes into the engine, and the stream of events that comes out. The engine is given tokens,
// the positions where the parts of a prompt meet, and opaque ids for the conversation and its
// owner.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/engine/cache/prompt.hpp"
#include "core/engine/cache/report.hpp"
#include "core/engine/model/runner.hpp"
#include "core/engine/partition.hpp"
#include "core/engine/scheduler/constraint.hpp"
#include "core/engine/scheduler/sampling.hpp"
#include "core/engine/scheduler/stop_scope.hpp"
#include "core/lib/base/logits.hpp"

namespace reprise {

/// A prompt, and how to continue it.
struct Request {
  std::vector<Token> prompt;
  /// What its maker knows of the prompt beyond its tokens. A raw completion has none.
  std::shared_ptr<const cache::PromptOutline> outline;
  /// Where each part of the prompt starts, and then where the last one ends and the reply's header
  /// starts. They never fall. A raw completion has none.
  std::vector<std::uint32_t> boundaries;
  std::vector<PlacedPicture> pictures;  ///< They are in order, and the prompt has their tokens.
  /// If false, it may reuse what is cached, but nothing of it is kept or written anywhere.
  bool cacheable = true;
  /// If true, it runs only while no other request does, and yields its slot at once, as cancelled.
  /// It takes no place in the queue. With `max_tokens` of 0 it prefills a prompt that may come.
  bool background = false;
  /// If true, it goes on with work that the queue has let in, so a full queue takes it too.
  bool is_admitted = false;
  Sampling sampling;
  std::shared_ptr<Constraint> constraint;  ///< Without one, every token is allowed.
  /// Without this, the reply goes on until the model ends it or the context is full. It is lowered,
  /// with a warning, to what fits.
  std::optional<std::uint32_t> max_tokens;
  std::vector<std::string> stop;
  std::shared_ptr<StopScope> stop_scope;  ///< Null: a stop string counts anywhere.
  bool keeps_stop = false;                ///< The stop string that is met is a part of the text.
  std::vector<Token> stop_tokens;         ///< They end the reply as an end token does, in any case.
  std::vector<Token> shown_controls;  ///< The control tokens whose spelling is a part of the text.
  /// If set, it says on the engine's thread whether a whole reply calls a tool. It must not throw.
  std::function<bool(std::span<const Token>)> calls_tool;
  bool ignore_eos = false;
  /// If this is set, each reply token is scored, with so many of the likeliest tokens beside it.
  std::optional<std::uint32_t> logprobs;
  /// With `logprobs`, the prompt is scored too. That needs its logits, so none of it is reused.
  bool score_prompt = false;
  bool score_end = false;  ///< With `logprobs`, the token that ends the reply is scored too.
  /// It reuses, waits for and is compared with only the requests in this partition.
  Partition partition;
  /// What earlier stages have to tell the client. The engine acts on none of it, adds its own
  /// findings, and returns the whole in ReplyEnd.
  Report report;
};

/// Throws PromptTooLong or Error for a request that a model of this capacity cannot run.
void check_request(const Request& request, const Capacity& capacity);

/// The scores of every prompt token but the first. If the request asked for them, they come once,
/// before any ReplyText.
struct PromptScores {
  std::vector<ScoredToken> tokens;
};

/// More of the reply: whole UTF-8 characters, and never a part of a stop string.
struct ReplyText {
  std::string text;
  /// With `logprobs`: the tokens since the last event. The token that ends the reply has none
  /// without `score_end`, nor have those wholly inside a stop string.
  std::vector<ScoredToken> scores;
  /// The tokens that start in `text`. A stop string may hold back the end of the last.
  std::vector<TokenInText> tokens;
};

/// The last event of a request that ran, or was cancelled.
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

/// The last event of a request that failed. The message is meant for the client.
struct ReplyFailure {
  std::string message;
};

/// A request's last event, and only that, is a ReplyEnd or a ReplyFailure.
using ReplyEvent = std::variant<PromptScores, ReplyText, ReplyEnd, ReplyFailure>;

/// A sink is called on the engine's thread, so it must neither block nor throw.
using ReplySink = std::function<void(ReplyEvent)>;

}  // namespace reprise
