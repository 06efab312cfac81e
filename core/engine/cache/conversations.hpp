#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>
#include "core/engine/cache/context.hpp"
#include "core/engine/cache/prompt.hpp"
#include "core/engine/cache/report.hpp"
#include "core/engine/model/identity.hpp"

namespace reprise::cache {

/// Fast, and the same in every release. A collision can misname a miss, but never causes a hit.
inline std::uint64_t digest(std::string_view bytes, std::uint64_t hash = 0) {
  const auto stir = [&hash](std::uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    hash ^= hash >> 32;
  };
  stir(bytes.size() + 1);
  for (std::size_t start = 0; start < bytes.size(); start += sizeof(hash)) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data() + start, std::min(sizeof(word), bytes.size() - start));
    stir(word);
  }
  return hash;
}

/// Enough of a text to say where another parts from it. Only the hashes are ever stored: one for
/// each byte would spell the text out, so after a restart the answer is a block, not a byte.
struct Fingerprint {
  static constexpr std::size_t kBlock = 64;

  struct Overlap {
    std::size_t common = 0;  ///< Leading bytes that are equal.
    bool exact = true;       ///< Or else up to kBlock - 1 more may be.
  };

  static Fingerprint of(std::string_view bytes) {
    Fingerprint print{bytes.size(), {}, std::string(bytes)};
    for (std::size_t start = 0; start < bytes.size(); start += kBlock) {
      print.blocks.push_back(digest(bytes.substr(start, kBlock)));
    }
    return print;
  }

  Overlap overlap(std::string_view other) const {
    if (text) return {common_prefix(*text, other)};
    for (std::size_t start = 0; start < size; start += kBlock) {
      const std::size_t length = std::min(kBlock, size - start);
      const std::string_view block = other.substr(start, length);
      if (block.size() < length ||
          static_cast<std::uint32_t>(digest(block)) != blocks[start / kBlock]) {
        return {start, block.empty()};
      }
    }
    return {size};
  }

  bool equals(std::string_view other) const {
    return other.size() == size && overlap(other).common == size;
  }

  std::size_t size = 0;
  std::vector<std::uint32_t> blocks;
  std::optional<std::string> text;
};

// What is remembered of a conversation's latest turn after its KV has gone. It explains misses and
// says which resume points are still wanted; it has no say in what is reused.

struct MessagePrint {
  static MessagePrint of(const Message& message);

  Role role = Role::user;
  Fingerprint content;
  Fingerprint reasoning;
  std::uint64_t calls = 0;   ///< Their names and arguments.
  std::uint64_t labels = 0;  ///< Its name and ids, which most templates do not print.
  std::uint64_t identity = 0;
  std::vector<std::uint64_t> pictures;  ///< Each one's key and place.
};

std::uint64_t calls_of(const Message& message);
std::uint64_t labels_of(const Message& message);
std::vector<std::uint64_t> pictures_of(const Message& message);
/// Its role, content and calls.
std::uint64_t identity_of(const Message& message);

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
  /// Leading tokens that it shares with `other`. From a stored summary, up to `blur` too few.
  std::uint32_t common(std::span<const Token> other) const;
  std::uint32_t blur() const { return tokens.text ? 0 : Fingerprint::kBlock / sizeof(Token) - 1; }
  /// Whether its turn had just this prompt.
  bool has_prompt(std::span<const Token> prompt) const;
  /// The furthest of its claims at or before `position`; 0 if there is none.
  std::uint32_t last_resume_point(std::uint32_t position) const;
  /// What it takes of memory, roughly.
  std::size_t bytes() const;

  ModelIdentity model;
  std::vector<Key> keys;  ///< As summary_keys.
  Fingerprint tokens;
  std::uint32_t prompt_length = 0;
  std::uint64_t prompt_digest = 0;
  std::uint32_t input_end = 0;
  std::optional<Outline> outline;  ///< Empty for a raw completion.

  std::vector<ResumePointRef> resume_points;  ///< By position.
  std::vector<std::uint32_t> branches;        ///< Where it has left known tokens.
  std::vector<Key> superseded;                ///< Points to remove once the newest are written.
  std::vector<Key> written;                   ///< The points that it last gave to the tiers.
  bool saved = false;                         ///< This turn's points have been written.

  std::shared_ptr<const WriteStatus> write_status;  ///< Null if another process served the turn.
  Partition partition;                              ///< Not stored: its keys stand for that.
  double known_since = 0;                           ///< Nor is this, which is on the cache's clock.
  /// Nor this: the miss of a turn that ended within its prompt. A retry reads on for that reason.
  std::optional<Miss> unfinished;
};

/// Whether the prompt has the messages and tools of `summary`'s turn as they were. Calls and
/// reasoning are passed over, since clients spell them anew.
bool repeats_input(const PromptView& prompt, const ConversationSummary& summary);

/// Whether the prompt holds replies after `summary`'s input, other than one that its turn gave.
bool has_later_replies(const PromptView& prompt, const ConversationSummary& summary);

/// Where the store keeps the summaries of a prompt's conversation, whatever the model: under its
/// opening, and if it has them, under the two messages after that, in case the opening is edited.
std::vector<Key> summary_keys(const PromptView& prompt);

// Records as the store holds them: one after another, without their texts. The format's version is
// in the blob's key, so a later one never meets this reader.

void append_summary(std::vector<std::byte>& bytes, const ConversationSummary& summary);

/// Throws Error if the bytes are anything else, having allocated no more than a few times their
/// size.
std::vector<ConversationSummary> parse_summaries(std::span<const std::byte> bytes);

/// The summaries of recent conversations, one for each branch. Those of other models come from the
/// store.
class ConversationIndex {
 public:
  struct Match {
    std::shared_ptr<ConversationSummary>
        summary;               ///< Null if the prompt belongs to no known conversation.
    std::uint32_t common = 0;  ///< Leading tokens that it shares with the prompt.
    bool continued = false;    ///< The prompt changes nothing of a known turn.
    /// The prompt is the summary's next turn, though its reply may be spelled differently.
    bool follows = false;
    /// Set if the conversation's latest turn was another model's.
    std::shared_ptr<ConversationSummary> foreign;
  };

  ConversationIndex(ModelIdentity model, std::size_t max_bytes);

  /// The turn of this model that shares most with the prompt, among those of its conversation.
  Match closest(const PromptView& prompt) const;
  /// Adds the summary of a turn over `tokens`, and returns those that it replaces: `parent`, and
  /// the ones that it continues. The oldest others make way.
  std::vector<std::shared_ptr<ConversationSummary>> remember(
      const std::shared_ptr<ConversationSummary>& summary, std::span<const Token> tokens,
      const ConversationSummary* parent);
  /// Drops the turns that `tokens` continues.
  void forget(const Partition& partition, std::span<const Token> tokens);
  /// Whether it is of this model, KV layout and numerics.
  bool is_ours(const ConversationSummary& summary) const;
  /// Whether any conversation wants this resume point.
  bool is_wanted(const Key& point) const;

  /// Drops those that it has known since before `time`. Returns the earliest time of the rest, or
  /// infinity.
  double expire(double time);

  /// For the blobs under summary_keys.
  bool knows(const Key& key) const;
  Payload dump(const Key& key) const;
  /// Takes from the summaries that are stored under a prompt's keys those that are news: all, if it
  /// knows no conversation that opens alike; else other models', and any that went further along.
  /// True if it knew the conversation, and one did.
  bool learn(std::vector<ConversationSummary> stored, const PromptView& prompt, double now);

  std::size_t bytes() const;

 private:
  bool is_continued(const ConversationSummary& summary, const Partition& partition,
                    std::span<const Token> tokens) const;
  void trim();

  ModelIdentity model_;
  std::size_t max_bytes_;
  std::list<std::shared_ptr<ConversationSummary>> summaries_;  ///< The newest first.
};

}  // namespace reprise::cache
