#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "core/engine/cache/context.hpp"
#include "core/engine/cache/conversation_summary.hpp"
#include "core/engine/cache/write_status.hpp"

namespace reprise::cache {

/// A sequence in the backend's memory, and what the tiers still lack of it.
struct ResidentSequence {
  std::unique_ptr<Sequence> sequence;
  PageChain chain;
  bool leased = true;
  bool keep = true;  ///< As PromptView::keep.
  std::uint32_t uses = 0;
  double last_used = 0;
  std::shared_ptr<ConversationSummary> record;  ///< Of the last turn that ended in it; may be null.
  std::shared_ptr<WriteStatus> write_status;

  /// Which pages the store has been given. Those beyond the vector's end it has not.
  std::vector<bool> stored;
  std::uint32_t stored_run = 0;  ///< So many of the first are known to be set.
  bool suspect = false;          ///< A blob was damaged, so later ones are replaced, not trusted.
  /// Resume points to write by `due_at`: for each position, whether it is one of the newest two.
  std::map<std::uint32_t, bool> due;
  double due_at = kNever;

  /// Whether a prompt in `partition` may resume from it.
  bool is_open_to(const Partition& partition) const {
    return keep && chain.partition() == partition;
  }

  /// Also drops the recurrent state, and gives unused room back.
  void truncate(std::uint32_t length) {
    sequence->truncate(length);
    chain.truncate(length);
    stored.resize(std::min(stored.size(), chain.pages().size()));
    stored_run = std::min(stored_run, length / kPageTokens);
    due.erase(due.upper_bound(length), due.end());
  }
};

}  // namespace reprise::cache
