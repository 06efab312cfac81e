#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "core/engine/cache/status.hpp"
#include "core/engine/cache/write_back.hpp"

namespace reprise::cache {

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
  /// A leased entry with the `longest` start; null if it must wait. The sequence of `parent`, the
  /// turn that the prompt follows, is taken over rather than forked.
  ResidentSequence* lease(const PromptView& prompt, const ConversationSummary* parent);
  /// False if it must wait. Throws if leased entries fill a pool that cannot be lent.
  bool reserve(ResidentSequence& entry, std::uint32_t count);
  /// Ends a lease. The entry may be gone afterwards.
  void release(ResidentSequence& entry);
  void drop(ResidentSequence& entry);
  /// Evicts down to the budget, and until what is wanted of the pool can be lent; false if it must
  /// wait.
  bool trim();

  /// Those since the last call.
  std::vector<Eviction> take_evictions() { return std::exchange(evictions_, {}); }

  std::list<ResidentSequence>& entries() { return entries_; }
  /// Of the finished entries. Equal pages count once, since forks share them.
  std::size_t sequences() const { return sequences_; }
  std::uint64_t tokens() const { return pages_.size() * kPageTokens + tail_tokens_; }

 private:
  enum class Outcome { done, must_wait, nothing_left };

  ResidentSequence* fork(ResidentSequence& source, std::uint32_t length);
  ResidentSequence* take_over(ResidentSequence& source, std::uint32_t length);
  bool make_room_to_lend();
  Outcome evict_one(const ResidentSequence* spared, const char* cause);
  std::vector<ResidentSequence*> by_rank();
  void set_leased(ResidentSequence& entry, bool leased);

  Context& context_;
  WriteBack& write_back_;
  std::list<ResidentSequence> entries_;
  std::size_t sequences_ = 0;
  std::map<Key, std::uint32_t> pages_;  ///< How many finished entries hold each.
  std::uint64_t tail_tokens_ = 0;
  std::vector<Eviction> evictions_;
};

}  // namespace reprise::cache
