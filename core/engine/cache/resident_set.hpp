#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>
#include "core/engine/cache/context.hpp"
#include "core/engine/cache/conversations.hpp"
#include "core/engine/cache/report.hpp"

namespace reprise::cache {

/// A sequence in the backend's memory, and what the tiers still lack of it.
struct ResidentSequence {
  std::unique_ptr<Sequence> backend;
  PageChain chain;
  bool leased = true;
  bool cacheable = true;  ///< As PromptView::keep.
  std::uint32_t uses = 0;
  double last_used = 0;
  std::shared_ptr<ConversationSummary>
      summary;  ///< Of the last turn that ended in it; may be null.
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
    return cacheable && chain.partition() == partition;
  }

  /// Also drops the recurrent state, and gives unused room back.
  void truncate(std::uint32_t length) {
    backend->truncate(length);
    chain.truncate(length);
    stored.resize(std::min(stored.size(), chain.pages().size()));
    stored_run = std::min(stored_run, length / kPageTokens);
    due.erase(due.upper_bound(length), due.end());
  }
};

class WriteBack;

/// Owns every sequence of a Runner. Finished ones hold only KV, and stay while the pool and the
/// budget have room. None goes before the store has what it lacks of it, so a call that needs room
/// may have to be made again later.
class ResidentSet {
 public:
  /// The references must outlive it.
  ResidentSet(Context& context, WriteBack& write_back)
      : context_(context), write_back_(write_back) {}

  /// The most leading tokens of the prompt, up to its limit, that a sequence holds.
  std::uint32_t longest(const PromptView& prompt) const;
  bool holds(const Partition& partition, std::span<const Token> tokens) const;
  /// A leased sequence with the `longest` start; null if it must wait. The sequence of `parent`,
  /// the turn that the prompt follows, is taken over rather than forked.
  ResidentSequence* lease(const PromptView& prompt, const ConversationSummary* parent);
  /// False if it must wait. Throws if leased sequences fill a pool that cannot be lent.
  bool reserve(ResidentSequence& sequence, std::uint32_t count);
  /// Ends a lease. The sequence may be gone afterwards.
  void release(ResidentSequence& sequence);
  void drop(ResidentSequence& sequence);
  /// Evicts down to the budget, and until what is wanted of the pool can be lent; false if it must
  /// wait.
  bool trim();

  /// Those since the last call.
  std::vector<Eviction> take_evictions() { return std::exchange(evictions_, {}); }

  std::list<ResidentSequence>& sequences() { return sequences_; }
  /// Of the finished sequences. Equal pages count once, since forks share them.
  std::size_t finished() const { return finished_; }
  std::uint64_t tokens() const { return pages_.size() * kPageTokens + tail_tokens_; }

 private:
  enum class Outcome { done, must_wait, nothing_left };

  ResidentSequence* fork(ResidentSequence& source, std::uint32_t length);
  ResidentSequence* take_over(ResidentSequence& source, std::uint32_t length);
  bool make_room_to_lend();
  Outcome evict_one(const ResidentSequence* spared, const char* cause);
  std::vector<ResidentSequence*> by_rank();
  void set_leased(ResidentSequence& sequence, bool leased);

  Context& context_;
  WriteBack& write_back_;
  std::list<ResidentSequence> sequences_;
  std::size_t finished_ = 0;
  std::map<Key, std::uint32_t> pages_;  ///< How many finished sequences hold each.
  std::uint64_t tail_tokens_ = 0;
  std::vector<Eviction> evictions_;
};

}  // namespace reprise::cache
