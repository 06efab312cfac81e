// The records form a tree. A record is filed under all the tokens before it and its first turn's
// messages, so it fits wherever it is found, and an edit starts a branch without copying anything.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/text/history/records.hpp"

namespace reprise::history {

/// A way from the root down the tree, turn by turn. It writes nothing until `save`.
class Trail {
 public:
  Trail(Records& records, const Key& root) : records_(&records), path_(root) {}

  /// The next turn as it was recorded for these messages, or null.
  const Turn* peek(const Key& messages);
  /// Goes on with the turn that `peek` has just given.
  void follow();
  /// Goes on with new turns, which become one record.
  void extend(std::vector<Turn> turns);

  /// The reply that was sampled here and has this form.
  std::optional<Turn> find_reply(const Key& form);

  /// Texts lie beside the tree, under keys of the caller's. Empty if there are none.
  std::vector<std::string> find_texts(const Key& key);
  /// Has `save` file them, or keep them in use if they are filed already.
  void keep_texts(const Key& key, std::vector<std::string> texts);

  /// Files what was added, and then a reply at the end under each of its forms.
  Written save(const std::vector<Key>& forms, const Turn& reply);

  /// Why a record that it looked for is gone; empty if none is known to be.
  const std::string& loss() const { return loss_; }

 private:
  Key key_for(std::string_view purpose, const Key& name) const;
  std::optional<Key> parent() const;
  void pass(const Turn& turn);

  Records* records_;
  Key path_;  ///< Covers every token so far.
  FiledRecord current_;
  std::size_t next_ = 0;  ///< In current_'s turns.
  FiledRecord branch_;    ///< What `peek` found, if not in current_.
  std::vector<FiledRecord> used_;
  std::vector<FiledRecord> added_;
  std::string loss_;
};

}  // namespace reprise::history
