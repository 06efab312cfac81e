// What the cache is told of a conversation: fingerprints of its messages and tools, behind the
// engine's opaque PromptOutline and TurnOutline.
//
// A request belongs to an earlier turn's conversation if its first message after the system prompt
// is the same, and so is its first reply, or what answers that, or all tokens before that reply; or
// if it holds most of the turn's later messages.
//
// The summaries of a conversation are stored under its opening message and, once it has them, under
// the two messages after that, in case the opening is edited. Those keys and the stored form of an
// outline are part of the cache's format.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/chat/conversation.hpp"
#include "core/chat/transcript/recalled.hpp"
#include "core/engine/cache/conversations.hpp"

namespace reprise::miss {

/// Enough of a message to say where another differs from it.
struct MessagePrint {
  static MessagePrint of(const Message& message);

  Role role = Role::user;
  Fingerprint content;
  Fingerprint reasoning;
  std::uint64_t calls = 0;     ///< This hashes its calls' names and arguments, or is 0 for none.
  std::uint64_t labels = 0;    ///< This hashes its name and ids, which most templates do not print.
  std::uint64_t identity = 0;  ///< This hashes its role, content and calls.
  std::vector<std::uint64_t> pictures;  ///< Each hashes a picture's key and its place.
};

/// The fingerprints of all that a prompt was rendered from.
struct InputPrint {
  std::vector<MessagePrint> messages;
  std::vector<Fingerprint> tools;
  std::uint64_t variables = 0;
};

/// Returns the text of a fingerprint that this process made, as all those of a request are.
inline std::string_view text_of(const Fingerprint& print) { return *print.text; }

/// A finished turn: its input, and its reply as the model wrote it.
class ChatTurnOutline final : public cache::TurnOutline {
 public:
  ChatTurnOutline(std::shared_ptr<const InputPrint> input, MessagePrint reply);

  /// Returns the outline of a summary, or null if its prompt was raw.
  static const ChatTurnOutline* of(const cache::ConversationSummary& summary) {
    return static_cast<const ChatTurnOutline*>(summary.outline.get());
  }

  const InputPrint& input() const { return *input_; }
  /// The reply's content includes any reasoning, and the markup of its calls.
  const MessagePrint& reply() const { return reply_; }

  std::size_t parts() const override { return input_->messages.size(); }
  std::size_t bytes() const override { return bytes_; }
  void append_to(std::vector<std::byte>& bytes) const override;

 private:
  std::shared_ptr<const InputPrint> input_;
  MessagePrint reply_;
  std::size_t bytes_;
};

/// A request's conversation. Its parts are its messages. Making one hashes all their text, so do
/// that before the request is submitted. The turn's outline then shares those fingerprints.
class ChatPromptOutline final : public cache::PromptOutline {
 public:
  /// `conversation` is as it was rendered, and `boundaries` are those of the request. `recalled` is
  /// the prompt's. `compression` is empty unless a compressor has just rewritten earlier messages,
  /// and is then the detail of that miss.
  ChatPromptOutline(const Conversation& conversation, std::span<const std::uint32_t> boundaries,
                    std::optional<Recalled> recalled = {}, std::string compression = {});

  /// Returns the outline of a prompt, or null if it is raw.
  static const ChatPromptOutline* of(const cache::PromptView& prompt) {
    return static_cast<const ChatPromptOutline*>(prompt.outline.get());
  }

  const InputPrint& input() const { return *input_; }
  const std::optional<Recalled>& recalled() const { return recalled_; }
  const std::string& compression() const { return compression_; }
  /// Returns the index of its last message from the assistant, if it has one.
  std::optional<std::size_t> last_reply() const;
  /// Returns whether it has the messages, tools and variables of an earlier turn as they were.
  /// Calls and reasoning are passed over, since clients spell them anew.
  bool repeats_input(const ChatTurnOutline& earlier) const;

  bool belongs_to(const cache::PromptView& prompt, const cache::ConversationSummary& earlier,
                  bool is_same_model) const override;
  bool has_later_replies(const cache::ConversationSummary& earlier) const override;
  std::shared_ptr<const cache::TurnOutline> with_reply(std::string_view reply) const override;
  std::shared_ptr<const cache::TurnOutline> parse(std::span<const std::byte>& bytes) const override;

 private:
  bool replies_alike(const ChatTurnOutline& earlier) const;
  bool shares_opening(const cache::PromptView& prompt,
                      const cache::ConversationSummary& earlier) const;
  bool holds_most_of(const ChatTurnOutline& earlier) const;

  std::shared_ptr<const InputPrint> input_;
  /// These are the identities of the messages after the system prompt, sorted.
  std::vector<std::uint64_t> identities_;
  std::optional<Recalled> recalled_;
  std::string compression_;
};

}  // namespace reprise::miss
