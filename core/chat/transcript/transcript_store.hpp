// Turns as they were first tokenized, in memory and in the store.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/chat/conversation.hpp"
#include "core/engine/store/record_cache.hpp"
#include "core/engine/store/store.hpp"
#include "core/lib/base/key.hpp"
#include "core/lib/base/token.hpp"

namespace reprise::transcript {

/// It is part of every key too, so releases with different formats never meet each other's records.
inline constexpr std::uint32_t kRecordVersion = 2;

/// One message of the assistant's, or all the others in a row.
struct Segment {
  Key messages{};
  /// What must be the same in a later rendering for these tokens to stand in it.
  Key context{};
  std::vector<Token> tokens;
  std::vector<std::uint32_t> starts;  ///< Of each message, in `tokens`.
  std::string spill;  ///< Its last bytes, if they lie in the next turn's first token.
  std::uint32_t replayed = 0;
  Key tools{};                  ///< For input: the list that holds from here on.
  std::optional<Message> said;  ///< For a sampled reply: what the client was given.

  bool operator==(const Segment&) const = default;
};

/// One of the two is empty.
struct TranscriptNode {
  std::vector<Segment> turns;      ///< They follow each other.
  std::vector<std::string> texts;  ///< Such as tool definitions.
};

struct FiledNode {
  Key key{};
  std::optional<Key> parent;  ///< The record through which it is reached.
  std::shared_ptr<const TranscriptNode> record;
};

/// All the records that one turn went by, stored as one blob. With it another server gets a whole
/// conversation in one round trip, and with the very tokens that this one used: records under one
/// key may differ from server to server, if one of them had to do without the tiers.
using Snapshot = store::KeyMap<std::shared_ptr<const TranscriptNode>>;

/// Any number of threads may use it at once. Only the functions that say so wait for a tier.
class TranscriptStore {
 public:
  /// `store` may be null. A stored record with a token id from `vocabulary` up is damaged.
  TranscriptStore(Store* store, std::string model, std::size_t vocabulary, std::size_t memory,
                  std::optional<std::chrono::milliseconds> max_age = {});

  bool has_tiers() const { return store_ != nullptr; }

  /// Null if it is not in memory.
  std::shared_ptr<const TranscriptNode> held(const Key& key) { return cache_.find(key); }
  /// Waits for the tiers if need be. Null if there is none; then `loss` is set if one is known to
  /// be lost.
  std::shared_ptr<const TranscriptNode> find(const Key& key, Loss& loss);
  /// Waits for each tier's sound copy, and gives the slowest tier's first.
  std::vector<std::shared_ptr<const Snapshot>> find_snapshots(const Key& key);

  /// These replace any with the same key. The first does so only in memory.
  void hold(const FiledNode& filed);
  void put(const FiledNode& filed, const std::string& owner);
  void put_snapshot(const Key& key, std::span<const FiledNode> records, const std::string& owner);
  /// Tells the store that these are in use.
  void touch(std::span<const FiledNode> used);
  /// Gives the store back some of these, if it is known to lack them.
  void restore(std::span<const FiledNode> used, const std::string& owner);
  /// Waits until the tiers have what was put, or are behind.
  void await_writes() const;

 private:
  void write(const FiledNode& filed, const std::string& owner);

  Store* store_;
  bool has_durable_tier_;
  std::string model_;
  std::size_t vocabulary_;
  store::RecordCache<TranscriptNode> cache_;
};

}  // namespace reprise::transcript
