// One chat request, from its messages to the transcript of its reply.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/chat/compress/compressor.hpp"
#include "core/chat/constraint/grammars.hpp"
#include "core/chat/reply/parser.hpp"
#include "core/chat/transcript/prompt_builder.hpp"
#include "core/engine/scheduler/engine.hpp"

namespace reprise {

/// Gives a copy of a request its own of what follows one reply: the constraint and the stop scope.
using RenewFollowers = std::function<void(Request&)>;

/// What a protocol adapter makes of a request.
struct ChatRequest {
  Request request;  ///< Still without a prompt.
  Conversation conversation;
  /// Its `tools` match the conversation's, one for one. Those in `withdrawn` may not be called.
  OutputOptions output_options;
  bool compress = true;       ///< If the service has a compressor.
  CancelFlag hung_up;         ///< If given, setting it ends the preparation at its next stage.
  Conversation rendered;      ///< ChatTurn sets this to the conversation as the prompt has it.
  std::uint32_t choices = 1;  ///< So many replies are sampled.
  RenewFollowers renew;       ///< ChatTurn sets this if there are several.
};

struct HungUp : std::exception {
  const char* what() const noexcept override { return "the client has left"; }
};

/// `hung_up` may be null.
inline void throw_if_hung_up(const CancelFlag& hung_up) {
  if (hung_up && *hung_up) throw HungUp();
}

/// The stages that a ChatPipeline has chosen for one request. The pipeline owns them.
struct TurnStages {
  Compressor* compressor = nullptr;  ///< Null if the request is not to be compressed.
  PromptBuilder* prompt_builder = nullptr;
  const Tokenizer* tokenizer = nullptr;
  const Grammars* grammars = nullptr;
  bool reads_ahead = false;  ///< The template may rewrite a turn once another follows it.
};

/// Gives `chat.request` its prompt, whatever its length, for a route that only shows or counts it.
/// Returns the prompt's text. Throws Error if the template refuses.
std::string preview_prompt(const TurnStages& stages, ChatRequest& chat);

/// It must not outlive its stages. Its constructor, `end` and `read_ahead` may wait for a tier
/// or take long: never call them on the engine's thread, or on one that delivers replies.
class ChatTurn {
 public:
  /// Makes `chat.request` ready for the engine. Throws as preview_prompt does, and for a schema
  /// that cannot be enforced.
  ChatTurn(const TurnStages& stages, ChatRequest& chat);

  ReplyParser parser() const { return ReplyParser(parsing_); }

  /// Call it before the client hears of the end, so that its next request finds the record. `text`
  /// is all that the engine gave, and `parsed` the parser's message, unless the client got `text`.
  /// Call it for each choice; several threads may do so at once.
  void end(std::string_view text, const ReplyEnd& reply, const ParsedReply* parsed = nullptr) const;

  /// How many of a reply's tokens it takes to reach the end of its reasoning.
  std::uint32_t count_reasoning(const ReplyEnd& reply) const;

  /// The tool that the reply calls in a format which the parser cannot read, if it does. Given as
  /// text, such a call would pass for an answer.
  std::optional<std::string> unreadable_call(const ReplyEnd& reply) const;

  bool may_read_ahead() const { return to_read_ahead_.has_value(); }
  /// The request that reads what the template will make of this turn once another follows it. Empty
  /// if history is not rewritten, or if the cache has those tokens already.
  std::optional<Request> read_ahead(const ReplyEnd& reply, const ParsedReply& parsed) const;

 private:
  TurnStages stages_;
  Partition partition_;
  std::shared_ptr<const PendingTurn> pending_;
  std::shared_ptr<const PendingCuts> cuts_;
  std::unique_ptr<std::once_flag> cuts_remembered_ = std::make_unique<std::once_flag>();
  ReplyParser::Options parsing_;
  std::vector<std::string> offered_;  ///< The tools' names.
  std::optional<Conversation> to_read_ahead_;
  std::vector<Token> prompt_;  ///< Empty unless there is something to read ahead.
};

}  // namespace reprise
