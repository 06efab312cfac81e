// Transcripts form a tree. A node is keyed by a hash of all the tokens before it and of its first
// segment's messages, so it fits wherever it is found, and an edit starts a branch without copying
// anything. A sampled reply hangs from its place under each form in which it may be echoed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/chat/transcript/transcript_store.hpp"

namespace reprise::transcript {

/// Where a cursor looks for nodes: in the snapshot, in memory, and then in the tiers.
struct NodeSources {
  TranscriptStore* store = nullptr;
  std::shared_ptr<const Snapshot> snapshot;  ///< It may be null.
  bool fetches = false;                      ///< Whether to ask the tiers, and wait for them.
};

/// A path from the root down the tree, segment by segment. It writes nothing until `save`. It can
/// be copied, and only one thread may use each copy.
class TranscriptCursor {
 public:
  TranscriptCursor(NodeSources sources, const Key& root)
      : sources_(std::move(sources)), path_(root) {}

  /// After this, no call waits for a tier.
  void stop_fetching() { sources_.fetches = false; }

  /// Returns the segment that is known to come next for this hash of messages, or null.
  const Segment* peek(const Key& messages);
  /// Moves past the segment that `peek` has just returned.
  void follow();
  /// Moves past new segments, which become one node.
  void extend(std::vector<Segment> segments);

  /// Returns the reply that was last sampled here with this form, if there is one.
  std::optional<Segment> find_reply(const Key& form);

  /// Returns the texts under a key of the caller's, or none. Such nodes lie beside the tree.
  std::vector<std::string> find_texts(const Key& key);
  /// Makes `save` store these texts, or count them as used if they are stored already.
  void keep_texts(const Key& key, std::vector<std::string> texts);

  /// Stores the nodes that were added, a reply at the end of the path under each of its forms, and
  /// the whole path as one snapshot. The nodes that were followed count as used.
  void save(const std::vector<Key>& forms, const Segment& reply, const Key& snapshot,
            const std::string& owner);

  /// Returns why a node that it looked for is gone. The kind is `unknown` if none is known to be.
  const Loss& loss() const { return loss_; }

 private:
  std::shared_ptr<const TranscriptNode> find(const Key& key, Loss& loss) const;
  Key key_for(std::string_view purpose, const Key& name) const;
  std::optional<Key> parent() const;
  void pass(const Segment& segment);

  NodeSources sources_;
  Key path_;  ///< A hash of every token so far.
  KeyedNode current_;
  std::size_t next_ = 0;  ///< An index into current_'s segments.
  KeyedNode branch_;      ///< What `peek` found, if that is not in current_.
  std::vector<KeyedNode> used_;
  std::vector<KeyedNode> added_;
  Loss loss_;
};

}  // namespace reprise::transcript
