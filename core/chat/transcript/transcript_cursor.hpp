// The records form a tree. A record is filed under all the tokens before it and its first turn's
// messages, so it fits wherever it is found, and an edit starts a branch without copying anything.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/chat/transcript/transcript_store.hpp"

namespace reprise::transcript {

/// Where records are looked for: in the snapshot, in memory, and then in the tiers.
struct Sources {
  TranscriptStore* records = nullptr;
  std::shared_ptr<const Snapshot> snapshot;  ///< May be null.
  bool asks_tiers = false;
};

/// A way from the root down the tree, turn by turn. It writes nothing until `save`.
class TranscriptCursor {
 public:
  TranscriptCursor(Sources sources, const Key& root) : sources_(std::move(sources)), path_(root) {}

  /// From now on no call waits for a tier.
  void stop_asking() { sources_.asks_tiers = false; }

  /// The next turn as it was recorded for these messages, or null.
  const Segment* peek(const Key& messages);
  /// Goes on with the turn that `peek` has just given.
  void follow();
  /// Goes on with new turns, which become one record.
  void extend(std::vector<Segment> turns);

  /// The reply that was sampled here and has this form.
  std::optional<Segment> find_reply(const Key& form);

  /// Texts lie beside the tree, under keys of the caller's. Empty if there are none.
  std::vector<std::string> find_texts(const Key& key);
  /// Has `save` file them, or keep them in use if they are filed already.
  void keep_texts(const Key& key, std::vector<std::string> texts);

  /// Files what was added, and then a reply at the end under each of its forms; and all the way
  /// there as a snapshot.
  void save(const std::vector<Key>& forms, const Segment& reply, const Key& snapshot,
            const std::string& owner);

  /// Why a record that it looked for is gone; unknown if none is known to be.
  const Loss& loss() const { return loss_; }

 private:
  std::shared_ptr<const TranscriptNode> find(const Key& key, Loss& loss) const;
  Key key_for(std::string_view purpose, const Key& name) const;
  std::optional<Key> parent() const;
  void pass(const Segment& turn);

  Sources sources_;
  Key path_;  ///< Covers every token so far.
  FiledNode current_;
  std::size_t next_ = 0;  ///< In current_'s turns.
  FiledNode branch_;      ///< What `peek` found, if not in current_.
  std::vector<FiledNode> used_;
  std::vector<FiledNode> added_;
  Loss loss_;
};

}  // namespace reprise::transcript
