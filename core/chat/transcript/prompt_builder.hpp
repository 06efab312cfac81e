// Turns a conversation into the tokens of a prompt, such that equal messages give equal tokens.
//
// The KV cache reuses tokens, but clients send messages, and three things would make an appended
// message a cache miss: templates rewrite earlier messages, a reply that comes back as text is
// seldom tokenized as it was sampled, and agents change the tools that stand at the start. So the
// builder keeps a *transcript*: the tokens that each message had when it was the newest.
//
// A request goes through these steps:
//  1. normalize.hpp rearranges the messages into a sequence that the template takes.
//  2. transcript_match.hpp finds the segments that are known, without rendering.
//  3. ChatTemplate renders the whole conversation, and message_offsets.hpp finds the messages in
//  it.
//  4. splicer.hpp joins the known tokens and the rest of that text.
// When the reply has ended, `remember` adds the turn to the transcript.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/chat/conversation.hpp"
#include "core/chat/reply/syntax.hpp"
#include "core/chat/transcript/recalled.hpp"
#include "core/engine/partition.hpp"
#include "core/lib/base/token.hpp"

namespace reprise {

class ChatTemplate;
class Store;
class Tokenizer;
struct ParsedReply;

/// What a prompt adds to the transcript if it is answered. Only a PromptBuilder looks inside.
struct PendingTurn;

struct Prompt {
  std::vector<Token> tokens;
  /// The prompt as text. For a picture it has what the template writes, not the picture's tokens.
  std::string text;
  /// Where each of the request's messages starts in `tokens`, and then where the last one ends.
  /// They never decrease. The start of a message that the template hides is given too early.
  std::vector<std::uint32_t> boundaries;
  std::uint32_t replayed = 0;  ///< Sampled tokens that stand in the place of echoed replies.
  std::vector<std::string> warnings;
  std::optional<Recalled> recalled;         ///< Empty if the template alone gave it.
  std::shared_ptr<const PendingTurn> turn;  ///< Null if there is nothing to remember.
  ReplySyntax syntax;       ///< Its think block's start is where the header leaves the model.
  std::string reply_start;  ///< What it has of the reply, after that header and the last boundary.
  std::vector<Token>
      reply_start_tokens;   ///< The tokens of `reply_start`, with which `tokens` ends.
  bool has_effort = false;  ///< The template was told the request's effort.
  std::vector<PlacedPicture>
      pictures;  ///< Their tokens are in `tokens`, and in `boundaries`' counts.
  /// Tools that the prompt shows, but that the request no longer has: they may not be called.
  std::vector<std::string> withdrawn_tools;
  /// The request as it should be compared to explain a miss, message for message: with the tools
  /// that the opening shows, and each echo as it was sampled. It is not meant for rendering.
  Conversation conversation;
};

/// Any number of threads may use it at once.
class PromptBuilder {
 public:
  /// A conversation that has never been seen gets the template's prompt in both modes.
  enum class Mode {
    append,      ///< A message keeps its first tokens, and an echoed reply gets the sampled ones.
    as_template  ///< The prompt is what the template gives, and nothing is remembered.
  };

  static constexpr std::size_t kDefaultMemory = std::size_t{32} << 20;

  struct Options {
    Mode mode = Mode::append;
    Store* store = nullptr;               ///< Null keeps the transcripts in memory alone.
    std::string model;                    ///< A name for the log, and people who list the store.
    std::size_t memory = kDefaultMemory;  ///< The most bytes of transcripts that stay in memory.
    /// Whether `remember` waits until the turn has reached every tier that is not behind.
    bool durable = false;
    /// Whether a tool that is added or removed in mid-conversation is announced there, and not in
    /// the opening. That saves a prefill, but was measured to make models call tools less well.
    bool appends_tools = false;
    /// What has not been used for so long is dropped from memory. Empty means never.
    std::optional<std::chrono::milliseconds> max_age;
  };

  /// The template, the tokenizer and the store must outlive the builder. Transcripts belong to one
  /// template and one vocabulary. If the template rewrites earlier messages, the log says so.
  PromptBuilder(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                const Options& options);
  ~PromptBuilder();

  /// Builds the prompt from the transcripts of `partition`, and remembers nothing. It waits for the
  /// tiers only if a reply or the tools are not in memory. Hashing and rendering pass over the
  /// whole conversation.
  ///
  /// From a message whose tokens are lost, or cannot be spliced safely, the template's rendering is
  /// used, with a warning. A conversation that the template refuses is tried again as plain
  /// questions and replies. Throws Error if that is refused too, or if the template cannot show a
  /// picture that the user has just sent.
  Prompt render(const Conversation& conversation, const Partition& partition = {}) const;

  /// Remembers a prompt and its reply, which may be partial or empty. Call it before the client
  /// hears that the reply has ended. `text` is all that the engine gave, and `tokens` are the
  /// sampled ones whose whole text is in it, less the end token. `parsed` is the message that the
  /// client has, with any reply start, if that is not the text itself.
  void remember(const PendingTurn& pending, std::string_view text, std::span<const Token> tokens,
                const ParsedReply* parsed = nullptr);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reprise
