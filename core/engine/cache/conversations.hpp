// What the cache remembers of conversations, also after their KV has gone: a summary of the latest
// turn of each branch.
//
// Whether KV may be reused is decided by tokens and keys alone, so a wrong or lost summary never
// causes a wrong answer. But summaries do decide what there is to reuse. They say which resume
// points are still wanted, so that the others are deleted; which resident sequence a prompt takes
// over rather than forks; and how long it waits for the tiers. They also explain misses.
//
// Every turn writes its summary to the tiers, under keys that do not depend on the model, together
// with those of up to 15 other branches that open alike. So servers that share a tier learn of each
// other's turns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/engine/cache/prompt.hpp"
#include "core/engine/cache/report.hpp"
#include "core/engine/model/identity.hpp"
#include "core/engine/store/store.hpp"
#include "core/lib/base/fingerprint.hpp"

namespace reprise::cache {

/// How one turn's writes to the tiers have gone. WriteBack keeps it up to date.
struct WriteStatus {
  Turn turn;
  std::size_t pending = 0;
  std::uint64_t mark = 0;  ///< This is the store's mark after the last write was queued.
  WriteFault fault;        ///< This is the first fault.
  /// The end of the first page that no tier took. What reaches that far is of no use without it.
  std::uint32_t lost_from = std::numeric_limits<std::uint32_t>::max();
  bool reply_sent = false;  ///< If so, only the log can still tell of a fault.
};

/// A resume point that a conversation wants.
struct ResumePointRef {
  std::uint32_t position = 0;
  Key key{};
};

/// The latest turn of one branch of a conversation.
struct ConversationSummary {
  /// Summarizes a turn. `tokens` are those that the cache holds and the client may send back, and
  /// `reply` is the text that the client was given.
  static ConversationSummary of(const ModelIdentity& model, const PromptView& prompt,
                                std::span<const Token> tokens, std::string_view reply);

  std::uint32_t length() const { return tokens.size / sizeof(Token); }
  /// Returns how many leading tokens it shares with `other`, or up to `blur()` too few.
  std::uint32_t common(std::span<const Token> other) const;
  std::uint32_t blur() const { return tokens.text ? 0 : Fingerprint::kBlock / sizeof(Token) - 1; }
  /// Returns whether its turn had just this prompt.
  bool has_prompt(std::span<const Token> prompt) const;
  /// Returns the furthest of its resume points at or before `position`, or 0 if there is none.
  std::uint32_t last_resume_point(std::uint32_t position) const;
  /// Returns whether this process served the turn, and did not learn of it from a tier.
  bool was_served_here() const { return write_status != nullptr; }
  /// Returns roughly how much memory it takes.
  std::size_t bytes() const;

  // These are stored, and do not change once the summary is in an index.
  ModelIdentity model;
  std::vector<Key> keys;  ///< These are its prompt's, from `summary_keys`.
  Fingerprint tokens;
  std::uint32_t prompt_length = 0;
  std::uint64_t prompt_digest = 0;
  std::uint32_t input_end = 0;
  std::shared_ptr<const TurnOutline> outline;  ///< This is null for a raw prompt.
  std::vector<ResumePointRef> resume_points;   ///< It wants these, in order of position.
  std::vector<std::uint32_t> branches;         ///< Its prompts have left known tokens here.

  // These are stored too, and change as the turn is written.
  std::vector<Key> superseded;  ///< These points are removed once the newest are written.
  std::vector<Key> written;     ///< These are the points that it last gave to the tiers.
  bool saved = false;           ///< This turn's points have been written.

  // These are not stored.
  std::shared_ptr<const WriteStatus> write_status;
  Partition partition;
  double known_since = 0;  ///< This is a time on the cache's clock.
  /// The miss of a turn that ended within its prompt. A retry goes on prefilling for that reason.
  std::optional<Miss> unfinished;
};

/// Appends a summary's stored form. A blob is several of those, one after another. The format's
/// version is in the blob's key, so a later format never meets this reader.
void append_summary(std::vector<std::byte>& bytes, const ConversationSummary& summary);

/// Reads a blob that was stored under the keys of a prompt with this outline, which is null for a
/// raw one. Throws Error if the bytes are anything else, having allocated no more than a few times
/// their size.
std::vector<ConversationSummary> parse_summaries(std::span<const std::byte> bytes,
                                                 const PromptOutline* outline);

/// How a prompt stands to the turns that are known.
struct ConversationMatch {
  /// The turn of this model that shares most tokens with the prompt, among those of its
  /// conversation. It is null if there is none.
  std::shared_ptr<ConversationSummary> summary;
  std::uint32_t common = 0;  ///< That turn shares so many leading tokens with the prompt.
  bool continued = false;    ///< The prompt changes nothing of a known turn.
  /// The prompt is that summary's next turn, though its reply may be spelled differently.
  bool follows = false;
  /// If another model served the conversation's latest turn, this is that turn.
  std::shared_ptr<ConversationSummary> foreign;
  std::uint64_t index_version = 0;  ///< The match holds until the index has another version.
};

/// The summaries of recent conversations, within a budget. Those of other models and other servers
/// come from the tiers. It belongs to the engine's thread.
///
/// Whether a prompt belongs to a summary's conversation is for its outline to say, if both have
/// one. Otherwise it does if it starts with the earlier prompt, or if they share more than 16
/// leading tokens and more than half of the shorter prompt.
class ConversationIndex {
 public:
  ConversationIndex(ModelIdentity model, std::size_t max_bytes);

  /// Compares the prompt with every summary in its partition.
  ConversationMatch closest(const PromptView& prompt) const;
  /// Makes `match`, which is new or this prompt's, equal to `closest(prompt)`. It costs nothing if
  /// the index has not changed since.
  void refresh(ConversationMatch& match, const PromptView& prompt) const;

  /// Adds the summary of a turn over `tokens`, and returns those that it replaces: `parent`, and
  /// the ones that it continues. A shorter reply to the same prompt stays, since the client may go
  /// on from either. The oldest of the others make way if the budget calls for it.
  std::vector<std::shared_ptr<ConversationSummary>> remember(
      const std::shared_ptr<ConversationSummary>& summary, std::span<const Token> tokens,
      const ConversationSummary* parent);
  /// Adds those of the summaries stored under a prompt's keys that are news: all, if it knows no
  /// conversation that opens alike, and otherwise other models' and any that went further along the
  /// prompt than its current match, `before`. Returns whether one took a turn of ours further.
  bool learn(std::vector<ConversationSummary> stored, const PromptView& prompt,
             const ConversationMatch& before, double now);
  /// Drops the turns that `tokens` continues.
  void forget(const Partition& partition, std::span<const Token> tokens);
  /// Drops those that it has known since before `time`. Returns the earliest time of the rest, or
  /// infinity.
  double expire(double time);

  /// Returns whether a summary is of this model, KV layout and numerics.
  bool is_ours(const ConversationSummary& summary) const;
  /// Returns whether any conversation wants this resume point.
  bool is_wanted(const Key& point) const;
  /// Returns whether any conversation has this as the first of its keys.
  bool knows(const Key& key) const;
  /// Returns the blob to store under `key`, which has the newest summaries with that key.
  Payload dump(const Key& key) const;
  std::size_t bytes() const;

 private:
  bool is_continued(const ConversationSummary& summary, const Partition& partition,
                    std::span<const Token> tokens) const;
  void trim();

  ModelIdentity model_;
  std::size_t max_bytes_;
  std::list<std::shared_ptr<ConversationSummary>> summaries_;  ///< The newest is first.
  std::uint64_t version_ = 1;                                  ///< It rises when that list changes.
};

}  // namespace reprise::cache
