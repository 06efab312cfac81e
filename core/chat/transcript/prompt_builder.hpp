// From a conversation to a prompt, such that equal messages give equal tokens: docs/history.md.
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

/// What a prompt adds to the records, if it is answered. Only a PromptBuilder looks inside.
struct PendingTurn;

struct Prompt {
  std::vector<Token> tokens;
  std::string text;  ///< With what the template writes for a picture, not its tokens.
  /// Where each message starts in `tokens`, and then where the last one ends. Never falling. One
  /// that the template hides is given too early.
  std::vector<std::uint32_t> boundaries;
  std::uint32_t replayed = 0;  ///< Sampled tokens that stand in the place of echoed replies.
  std::vector<std::string> warnings;
  std::optional<Recalled> recalled;         ///< Empty if the template alone gave it.
  std::shared_ptr<const PendingTurn> turn;  ///< Null if there is nothing to remember.
  ReplySyntax syntax;       ///< Its think block's start is where the header leaves the model.
  std::string prefill;      ///< What it has of the reply, after that header and the last boundary.
  bool has_effort = false;  ///< The template was told the request's effort.
  std::vector<PlacedPicture>
      pictures;             ///< Their tokens are in `tokens`, and in `boundaries`' counts.
  Token picture_token = 0;  ///< The vocabulary's, for a part of a picture.
  /// Tools that the prompt shows, but that the request no longer has: they may not be called.
  std::vector<std::string> withdrawn_tools;
  /// The request as the cache should compare it to explain a miss, message for message: with the
  /// opening's tools, no billing line, and each echo as it was sampled. It is not for rendering.
  Conversation conversation;
};

/// Any number of threads may use it at once. `render` waits for the tiers only for a conversation
/// with a reply that is not in memory, or with tools that are not.
class PromptBuilder {
 public:
  enum class Mode {
    append,      ///< A turn keeps its first tokens, and an echoed reply gets the sampled ones.
    as_template  ///< Exactly what the template gives; nothing is remembered.
  };

  static constexpr std::size_t kDefaultMemory = std::size_t{32} << 20;

  struct Options {
    Mode mode = Mode::append;
    Store* store = nullptr;               ///< Null keeps the records in memory alone.
    std::string model;                    ///< For the log, and people who list the store.
    std::size_t memory = kDefaultMemory;  ///< The most bytes of records that stay in memory.
    bool durable = false;  ///< `remember` waits for its records to reach the tiers that keep up.
    /// A tool that is added or removed in mid-conversation is told to the model there, and not in
    /// the opening, which would have to be read again.
    bool appends_tools = false;
    /// A record that has not been used for so long is forgotten. Empty for never.
    std::optional<std::chrono::milliseconds> max_age;
  };

  /// The template, the tokenizer and the store must outlive it. It derives the records' identity
  /// from the template's source and the tokenizer's tokens.
  PromptBuilder(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                const Options& options);
  ~PromptBuilder();

  /// Whether the template leaves earlier turns alone. If not, the constructor has logged that.
  bool is_append_only() const;

  /// Uses only the records of `partition`, and remembers nothing. Throws Error if the template
  /// refuses the conversation in any shape, or cannot show a picture that the user has just sent.
  Prompt render(const Conversation& conversation, const Partition& partition = {}) const;

  /// Remembers a prompt and its reply, which may be partial or empty. `text` is all that the engine
  /// gave, and `tokens` are the sampled ones whose whole text is in it, less the end token.
  /// `parsed` is the message that the client has, prefill and all, if that is not the text itself.
  void remember(const PendingTurn& turn, std::string_view text, std::span<const Token> tokens,
                const ParsedReply* parsed = nullptr);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reprise
