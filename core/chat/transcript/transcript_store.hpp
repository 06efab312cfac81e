// Keeps the nodes of the transcript tree, in memory and in the cache tiers. There they are blobs of
// the kind `record`, which outlive a restart and are evicted last. They hold the conversation's
// text and its tools.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/chat/record_store.hpp"
#include "core/chat/transcript/segment.hpp"

namespace reprise::transcript {

/// The version of a node's format. It is part of every key too, so releases with different formats
/// never meet each other's nodes.
inline constexpr std::uint32_t kRecordVersion = 2;

/// A node has either segments, which follow each other, or texts, such as tool definitions.
struct TranscriptNode {
  std::vector<Segment> segments;
  std::vector<std::string> texts;

  std::size_t size_in_memory() const;
  std::uint32_t token_count() const;
  Payload encode() const;
};

struct KeyedNode {
  Key key{};
  std::optional<Key> parent;  ///< The node through which it is reached.
  std::shared_ptr<const TranscriptNode> node;
};

/// All the nodes that one turn went by, stored as one blob. With it another server gets a whole
/// conversation in one round trip, and with the very tokens that this one used: nodes under one key
/// may differ from server to server, if one of them had to do without the tiers. A snapshot is
/// keyed by the conversation's first 1, 2, 4, 8... messages, so each turn replaces the last, and
/// together they take about twice the room of the nodes.
using Snapshot = KeyMap<std::shared_ptr<const TranscriptNode>>;

/// Any number of threads may use it at once. Only the functions that say so wait for a tier.
class TranscriptStore {
 public:
  /// `store` may be null. A stored node with a token id from `vocabulary` up counts as damaged.
  /// `memory` and `max_age` limit the nodes that stay in memory.
  TranscriptStore(Store* store, std::string model, std::size_t vocabulary, std::size_t memory,
                  std::optional<std::chrono::milliseconds> max_age = {});

  bool has_tiers() const { return nodes_.tiers() != nullptr; }

  /// Returns null if the node is not in memory.
  std::shared_ptr<const TranscriptNode> find_in_memory(const Key& key) {
    return nodes_.find_in_memory(key);
  }
  /// Waits for the tiers if the node is not in memory. If there is none, it returns null, and sets
  /// `loss` if the reason is known.
  std::shared_ptr<const TranscriptNode> find(const Key& key, Loss& loss);
  /// Waits for every tier, and returns each sound copy, the slowest tier's first.
  std::vector<std::shared_ptr<const Snapshot>> find_snapshots(const Key& key);

  /// Replaces any node with that key, in memory alone.
  void hold(const KeyedNode& keyed) { nodes_.hold(keyed.key, keyed.node); }
  /// Replaces any node with that key, in memory and in the tiers.
  void put(const KeyedNode& keyed, const std::string& owner) {
    nodes_.put(keyed.key, keyed.node, owner, keyed.parent);
  }
  /// Replaces any snapshot with that key. It does nothing unless a tier is durable.
  void put_snapshot(const Key& key, std::span<const KeyedNode> path, const std::string& owner);
  /// Tells the tiers that these nodes are in use.
  void touch(std::span<const KeyedNode> used);
  /// Writes again the first few of these nodes that the tiers are known to lack.
  void restore(std::span<const KeyedNode> used, const std::string& owner);
  /// Waits until each tier has what was put, or is behind.
  void await_writes() const;

 private:
  RecordStore<TranscriptNode> nodes_;
  bool has_durable_tier_;
  std::string model_;
  std::size_t vocabulary_;
};

}  // namespace reprise::transcript
