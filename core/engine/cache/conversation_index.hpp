#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "core/engine/cache/conversation_summary.hpp"

namespace reprise::cache {

/// The records of recent conversations, one for each branch. Those of other models come from the
/// store.
class ConversationIndex {
 public:
  struct Match {
    std::shared_ptr<ConversationSummary>
        record;                ///< Null if the prompt belongs to no known conversation.
    std::uint32_t common = 0;  ///< Leading tokens that it shares with the prompt.
    bool continued = false;    ///< The prompt changes nothing of a known turn.
    /// The prompt is the record's next turn, though its reply may be spelled differently.
    bool follows = false;
    /// Set if the conversation's latest turn was another model's.
    std::shared_ptr<ConversationSummary> foreign;
  };

  ConversationIndex(ModelIdentity model, std::size_t max_bytes);

  /// The turn of this model that shares most with the prompt, among those of its conversation.
  Match closest(const PromptView& prompt) const;
  /// Adds the record of a turn over `tokens`, and returns those that it replaces: `parent`, and the
  /// ones that it continues. The oldest others make way.
  std::vector<std::shared_ptr<ConversationSummary>> remember(
      const std::shared_ptr<ConversationSummary>& record, std::span<const Token> tokens,
      const ConversationSummary* parent);
  /// Drops the turns that `tokens` continues.
  void forget(const Partition& partition, std::span<const Token> tokens);
  /// Whether it is of this model, KV layout and numerics.
  bool is_ours(const ConversationSummary& record) const;
  /// Whether any conversation wants this resume point.
  bool claims(const Key& point) const;

  /// Drops those that it has known since before `time`. Returns the earliest time of the rest, or
  /// infinity.
  double expire(double time);

  /// For the blobs under record_keys.
  bool knows(const Key& key) const;
  Payload dump(const Key& key) const;
  /// Takes from the records that are stored under a prompt's keys those that are news: all, if it
  /// knows no conversation that opens alike; else other models', and any that went further along.
  /// True if it knew the conversation, and one did.
  bool learn(std::vector<ConversationSummary> stored, const PromptView& prompt, double now);

  std::size_t bytes() const;

 private:
  bool is_continued(const ConversationSummary& record, const Partition& partition,
                    std::span<const Token> tokens) const;
  void trim();

  ModelIdentity model_;
  std::size_t max_bytes_;
  std::list<std::shared_ptr<ConversationSummary>> records_;  ///< The newest first.
};

}  // namespace reprise::cache
