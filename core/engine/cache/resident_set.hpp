// The sequences whose KV is in the backend's memory: those of running requests, which are leased,
// and those that finished requests have left for later ones.
#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/engine/cache/context.hpp"
#include "core/engine/cache/conversations.hpp"
#include "core/engine/cache/report.hpp"
#include "core/engine/cache/window_pages.hpp"

namespace reprise::cache {

class WriteBack;

/// What the tiers still lack of one sequence. A restore tells it which pages they have, the planner
/// adds resume points, and WriteBack works it off.
class WriteBacklog {
 public:
  /// Says for each page whether the store has been given it. It has none of those beyond the end.
  const std::vector<bool>& stored_pages() const { return stored_; }
  /// Replaces that list. If `is_suspect`, a blob of the sequence was damaged, so what the tiers
  /// have under the keys of the unsaved ones is to be replaced, and not trusted.
  void set_stored_pages(std::vector<bool> stored, bool is_suspect);
  /// Empties that list, until the restore that is about to begin sets it.
  void forget_stored_pages() { stored_.clear(); }
  /// Notes that a tier has just given the page with this index, which is now the sequence's last.
  void note_restored(std::uint32_t page);
  /// Returns the first of `pages` pages that the store lacks, if there is one.
  std::optional<std::uint32_t> first_unsaved_page(std::size_t pages);
  void note_saved(std::uint32_t page) { stored_[page] = true; }
  bool is_suspect() const { return is_suspect_; }

  /// Returns the resume points to write: for each position, whether it is one of the newest two.
  const std::map<std::uint32_t, bool>& points() const { return points_; }
  void add_point(std::uint32_t position, bool is_newest) { points_[position] = is_newest; }
  void remove_point(std::uint32_t position) { points_.erase(position); }
  void clear_points() { points_.clear(); }
  /// Returns when the points are to be written, or kNever.
  double due_at() const { return due_at_; }
  /// Makes them due at `time`, unless they are due before.
  void make_due_by(double time) { due_at_ = std::min(due_at_, time); }

  /// Takes on the points of a sequence that is a prefix of this one.
  void merge(WriteBacklog& shorter);
  /// Forgets all beyond `length` tokens.
  void truncate(std::uint32_t length);
  /// Notes that nothing is due any more. The suspicion lasts if the sequence `may_grow`.
  void note_persisted(bool may_grow);

 private:
  std::vector<bool> stored_;
  std::uint32_t stored_run_ = 0;  ///< So many of the first pages need not be looked at again.
  bool is_suspect_ = false;
  std::map<std::uint32_t, bool> points_;
  double due_at_ = kNever;
};

/// A sequence in the backend's memory, with its tokens and their keys. Only its ResidentSet makes
/// it, ends it, and says who holds it. Its tokens may change only while it is leased.
class ResidentSequence {
 public:
  ResidentSequence(std::unique_ptr<Sequence> backend, PageChain chain, WindowPages windows)
      : backend_(std::move(backend)), chain_(std::move(chain)), windows_(std::move(windows)) {}

  /// Whoever adds tokens to the backend's sequence must then call `append` with them.
  Sequence& backend() const { return *backend_; }
  const PageChain& chain() const { return chain_; }
  std::uint32_t length() const { return chain_.length(); }
  void append(std::span<const Token> tokens, bool were_stepped) {
    chain_.append(tokens);
    windows_.append(tokens.size(), were_stepped);
    cut_page_.reset();
  }
  /// Keeps the first `length` tokens, drops the recurrent state, and gives unused room back.
  void truncate(std::uint32_t length);

  bool is_leased() const { return is_leased_; }
  /// Returns false if its request asked that nothing of it be kept, written or shared.
  bool is_cacheable() const { return is_cacheable_; }
  /// If it has just been cut within a whole page, returns the key that this page had.
  const std::optional<Key>& cut_page() const { return cut_page_; }
  WindowPages& windows() { return windows_; }
  WriteBacklog& backlog() { return backlog_; }
  /// Returns how the writes of the latest turn that leased it have gone.
  const std::shared_ptr<WriteStatus>& write_status() const { return write_status_; }
  /// Returns the summary of the last turn that ended in it, or null.
  const std::shared_ptr<ConversationSummary>& summary() const { return summary_; }
  void set_summary(std::shared_ptr<ConversationSummary> summary) { summary_ = std::move(summary); }

 private:
  friend class ResidentSet;

  bool is_written() const { return write_status_->pending == 0 && !write_status_->fault; }
  bool is_open_to(const Partition& partition) const {
    return is_cacheable_ && chain_.partition() == partition;
  }

  std::unique_ptr<Sequence> backend_;
  PageChain chain_;
  WindowPages windows_;
  std::optional<Key> cut_page_;
  WriteBacklog backlog_;
  std::shared_ptr<WriteStatus> write_status_;
  std::shared_ptr<ConversationSummary> summary_;
  bool is_leased_ = true;
  bool is_cacheable_ = true;
  std::uint32_t uses_ = 0;
  double last_used_ = 0;
};

/// Owns every sequence of a Runner. Finished ones hold only KV, and stay while the pool and the
/// budget have room; the policy says which goes first. None is evicted before the store has been
/// given what it lacks of it, so a call that needs room may have to be made again later.
class ResidentSet {
 public:
  /// The references must outlive it.
  ResidentSet(Context& context, WriteBack& write_back)
      : context_(context), write_back_(write_back) {}

  /// Returns the most leading tokens of the prompt, up to its limit, that a sequence holds with
  /// their window.
  std::uint32_t longest(const PromptView& prompt) const;
  /// Returns whether a sequence that is open to the partition starts with these tokens, and holds
  /// their window.
  bool holds(const Partition& partition, std::span<const Token> tokens) const;

  /// Leases a sequence with the longest start of the prompt to the turn whose writes
  /// `write_status` follows. Returns null if it must wait for room. A finished sequence is taken
  /// over, rather than forked, if the prompt extends it, or if `parent`, the turn that the prompt
  /// follows, ended in it.
  ResidentSequence* lease(const PromptView& prompt, const ConversationSummary* parent,
                          std::shared_ptr<WriteStatus> write_status);
  /// Evicts finished sequences until a leased one has room for `count` more tokens. Returns false
  /// if it must wait, for the tiers or for leased sequences to give way.
  bool reserve(ResidentSequence& sequence, std::uint32_t count);
  /// Does the same for its window pages, after dropping those that it has passed.
  bool reserve_window(ResidentSequence& sequence, std::uint32_t count);
  /// Gives a leased sequence a window page, from `count` tokens, and evicts for that likewise.
  bool import_window(ResidentSequence& sequence, std::uint32_t page, std::uint32_t count,
                     std::span<const std::byte> bytes);
  /// Evicts one finished sequence, for a backend that lacks memory. Returns whether it could.
  bool make_way();
  /// Returns whether, since the last call, the backend lacked room with nothing left to evict.
  bool take_exhaustion() { return std::exchange(is_exhausted_, false); }
  /// Ends a lease. The sequence may be gone afterwards, if it is empty or another covers it.
  void release(ResidentSequence& sequence);
  /// Destroys a sequence, and writes nothing more of it.
  void drop(ResidentSequence& sequence);

  /// Evicts down to the budget, and until what is wanted of the pool can be lent. A conversation
  /// that is too large alone keeps its start. Returns false if it must wait.
  bool trim();
  /// Drops the finished sequences that were last used before `time`. Returns the earliest use of
  /// the rest, or kNever.
  double expire(double time);
  /// Returns the evictions since the last call.
  std::vector<Eviction> take_evictions() { return std::exchange(evictions_, {}); }

  std::list<ResidentSequence>& sequences() { return sequences_; }
  /// These count the finished sequences and their tokens. Equal pages count once, since forks
  /// share them.
  std::size_t finished() const { return finished_; }
  std::uint64_t tokens() const { return pages_.size() * kPageTokens + tail_tokens_; }
  std::uint64_t window_tokens();

 private:
  enum class Outcome { done, must_wait, nothing_left };
  /// How many of a prompt's tokens a sequence holds, and how many of those with their window.
  struct Offer {
    std::uint32_t shared = 0;
    std::uint32_t usable = 0;
    bool operator==(const Offer&) const = default;
  };

  static Offer offer(const ResidentSequence& sequence, const PromptView& prompt);
  ResidentSequence* find_or_fork(const PromptView& prompt, const ConversationSummary* parent);
  ResidentSequence* fork(ResidentSequence& source, std::uint32_t length);
  ResidentSequence* take_over(ResidentSequence& source, std::uint32_t length);
  bool keep_to_soft_limit(std::uint32_t more, const ResidentSequence* spared);
  bool note(Outcome outcome);
  void evict(ResidentSequence& victim, std::uint32_t staying, const char* cause);
  bool make_room_to_lend();
  Outcome evict_one(const ResidentSequence* spared, const char* cause);
  template <class Take>
  bool take_window_room(Take take);
  Outcome free_window_pages();
  Outcome drop_spare(ResidentSequence& sequence, WindowPages::Keep keep, std::size_t most_saved,
                     bool even_unsaved = false);
  std::vector<ResidentSequence*> by_rank();
  void set_leased(ResidentSequence& sequence, bool leased);

  Context& context_;
  WriteBack& write_back_;
  std::list<ResidentSequence> sequences_;
  std::size_t finished_ = 0;
  std::map<Key, std::uint32_t> pages_;  ///< This counts the finished sequences that hold each page.
  std::uint64_t tail_tokens_ = 0;       ///< These are their tokens after their last whole pages.
  std::optional<std::uint64_t> window_tokens_;  ///< This is counted again after a change.
  std::vector<Eviction> evictions_;
  std::uint64_t soft_tokens_ = context_.options.soft_pool_tokens;
  bool is_exhausted_ = false;
};

}  // namespace reprise::cache
