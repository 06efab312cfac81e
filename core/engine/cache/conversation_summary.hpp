// What is remembered of a conversation's latest turn after its KV has gone. It explains misses and
// says which resume points are still wanted; it has no say in what is reused.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/engine/cache/fingerprint.hpp"
#include "core/engine/cache/prompt_view.hpp"
#include "core/engine/cache/report.hpp"
#include "core/engine/cache/write_status.hpp"
#include "core/engine/model/identity.hpp"

namespace reprise::cache {

struct MessagePrint {
  static MessagePrint of(const Message& message);

  Role role = Role::user;
  Fingerprint content;
  Fingerprint reasoning;
  std::uint64_t calls = 0;   ///< Their names and arguments.
  std::uint64_t labels = 0;  ///< Its name and ids, which most templates do not print.
  std::uint64_t gist = 0;
  std::vector<std::uint64_t> pictures;  ///< Each one's key and place.
};

std::uint64_t calls_of(const Message& message);
std::uint64_t labels_of(const Message& message);
std::vector<std::uint64_t> pictures_of(const Message& message);
/// Its role, content and calls.
std::uint64_t gist_of(const Message& message);

struct Outline {
  std::vector<MessagePrint> messages;
  std::vector<Fingerprint> tools;
  std::uint64_t variables = 0;
  MessagePrint reply;
};

/// A resume point that a conversation wants.
struct ResumePointRef {
  std::uint32_t position = 0;
  Key key{};
};

struct ConversationSummary {
  /// `tokens` are those that the cache holds and the client may send back.
  static ConversationSummary of(const ModelIdentity& model, const PromptView& prompt,
                                std::span<const Token> tokens, std::string_view reply);

  std::uint32_t length() const { return tokens.size / sizeof(Token); }
  /// Leading tokens that it shares with `other`. From a stored record, up to `blur` too few.
  std::uint32_t common(std::span<const Token> other) const;
  std::uint32_t blur() const { return tokens.text ? 0 : Fingerprint::kBlock / sizeof(Token) - 1; }
  /// Whether its turn had just this prompt.
  bool has_prompt(std::span<const Token> prompt) const;
  /// The furthest of its claims at or before `position`; 0 if there is none.
  std::uint32_t last_claim(std::uint32_t position) const;
  /// What it takes of memory, roughly.
  std::size_t bytes() const;

  ModelIdentity model;
  std::vector<Key> keys;  ///< As record_keys.
  Fingerprint tokens;
  std::uint32_t prompt_length = 0;
  std::uint64_t prompt_digest = 0;
  std::uint32_t input_end = 0;
  std::optional<Outline> outline;  ///< Empty for a raw completion.

  std::vector<ResumePointRef> claims;   ///< By position.
  std::vector<std::uint32_t> branches;  ///< Where it has left known tokens.
  std::vector<Key> superseded;          ///< Points to remove once the newest are written.
  std::vector<Key> written;             ///< The points that it last gave to the tiers.
  bool saved = false;                   ///< This turn's points have been written.

  std::shared_ptr<const WriteStatus> write_status;  ///< Null if another process served the turn.
  Partition partition;                              ///< Not stored: its keys stand for that.
  double known_since = 0;                           ///< Nor is this, which is on the cache's clock.
  /// Nor this: the miss of a turn that ended within its prompt. A retry reads on for that reason.
  std::optional<Miss> unfinished;
};

/// Whether the prompt has the messages and tools of `record`'s turn as they were. Calls and
/// reasoning are passed over, since clients spell them anew.
bool repeats_input(const PromptView& prompt, const ConversationSummary& record);

/// Whether the prompt holds replies after `record`'s input, other than one that its turn gave.
bool has_later_replies(const PromptView& prompt, const ConversationSummary& record);

/// Where the store keeps the records of a prompt's conversation, whatever the model: under its
/// opening, and if it has them, under the two messages after that, in case the opening is edited.
std::vector<Key> record_keys(const PromptView& prompt);

}  // namespace reprise::cache
