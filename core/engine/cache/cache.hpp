// The KV cache: all that is kept of earlier requests, resident and in the tiers. With it a
// conversation that grows by appending costs only its new tokens.
//
//   lease           one request's passage through the cache; start here
//   prompt          what the cache is told of a request; explainer and report are what it tells
//   page_chain      tokens and the keys of their state; blobs are what those keys name
//   resident_set    the sequences in the backend's memory
//   window_pages    what those keep of the layers that have a window
//   resume_points   where a turn can be resumed, and which such points are kept
//   restore         finding the best place to resume from, and getting there
//   write_back      writing to the tiers
//   conversations   a summary of each conversation's latest turn
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "core/engine/cache/restore.hpp"
#include "core/engine/cache/write_back.hpp"

namespace reprise::cache {

/// The cache has no thread. Its owner calls `maintain` between steps, and in idle time as
/// `seconds_until_due` says. Only `status` may be called from another thread than that one, and
/// only `close` waits for the tiers.
///
/// Nothing is evicted before the tiers have been given it. So while the store's queue is full,
/// pages stay in their sequence, memory.cache may be passed (by up to two recurrent states a slot),
/// and only a request that needs the room pauses. The one exception is the window pages of
/// earlier places, which go unsaved if their pool is full while every tier is behind.
class Cache {
 public:
  /// The runner must outlive the cache.
  Cache(Runner& runner, CacheOptions options, Clock clock = std::chrono::steady_clock::now);

  /// Returns how far along the prompt it could resume from what is resident.
  std::uint32_t resident(const PromptView& prompt) const;
  /// Returns whether the prompt goes on with, or edits, a conversation whose last turn was served
  /// here and is still resident. Such a turn goes on without the tiers if they are slow.
  bool is_resident_turn(const PromptView& prompt) const;

  /// Writes what is new or due, drops what is too old, and evicts down to the budgets, as far as it
  /// can without waiting.
  void maintain();
  /// Returns when `maintain` has more to do: in 0 seconds while writes are under way, or kNever.
  double seconds_until_due() const;
  /// Writes all that is only resident, and waits for it. No lease may be left.
  void close();

  /// These two are ResidentSet's, for a backend that runs out of memory before its pool is full.
  void make_way() { resident_set_.make_way(); }
  bool take_exhaustion() { return resident_set_.take_exhaustion(); }

  /// Returns the counts as of the last `maintain`, with the recent events of `owner` alone.
  CacheStatus status(std::string_view owner = kDefaultOwner) const;

  // The rest are the stages of a Lease, in their order. Requests use a Lease, and not these.

  /// Brings the prompt's match up to date.
  void match_conversation(const PromptView& prompt, ConversationMatch& match) const {
    conversations_.refresh(match, prompt);
  }
  /// Returns how many seconds the prompt waits for the tiers before it goes on from what is
  /// resident. That is kNever unless it is a resident turn.
  double search_timeout(const PromptView& prompt, const ConversationMatch& match) const;
  /// Leases the sequence that has most of the prompt, or returns null if that must wait for room.
  /// The caller must give it to `release`, `drop` or `discard`.
  ResidentSequence* acquire(const PromptView& prompt, const ConversationMatch& match,
                            std::shared_ptr<WriteStatus> write_status);
  /// Starts to restore the prompt, whose keys are `chain`. Both must outlive the result.
  std::unique_ptr<Restore> start_restore(ResidentSequence& sequence, const PromptView& prompt,
                                         const PageChain& chain, double timeout);
  /// Takes in the summaries that a restore has fetched, and brings the match up to date.
  void learn_summaries(Restored& restored, const PromptView& prompt, ConversationMatch& match);
  /// Asks the explainer why no more of the prompt was restored.
  std::optional<Miss> explain(const PromptView& prompt, const PageChain& chain,
                              const ConversationMatch& match, const Restored& restored) const;
  /// Keeps the point that a tier gave, and plans the turn's own. The cache had the KV of the first
  /// `known` tokens. The prompt must outlive the result.
  std::unique_ptr<ResumePointPlanner> plan_resume_points(ResidentSequence& sequence,
                                                         const PromptView& prompt,
                                                         const ConversationMatch& match,
                                                         const Restored& restored,
                                                         std::uint32_t known);
  /// Makes room for `count` more tokens. Returns false if that must wait for the tiers.
  bool reserve(ResidentSequence& sequence, const PromptView& prompt, std::uint32_t count);
  /// Asks the explainer about a turn that went on from `reused` before the tiers gave `answer`.
  std::optional<Miss> explain_late_answer(const PromptView& prompt, std::uint32_t reused,
                                          const Search::Answer& answer) const;
  /// Remembers a finished turn, and queues its summary for the tiers.
  void publish(ResidentSequence& sequence, ResumePointPlanner& planner,
               const std::shared_ptr<ConversationSummary>& summary);
  /// Ends a lease, and keeps the sequence for later requests.
  void release(ResidentSequence& sequence) { resident_set_.release(sequence); }
  /// Ends a lease, and destroys the sequence.
  void drop(ResidentSequence& sequence) { resident_set_.drop(sequence); }
  /// Drops the sequence, and removes the turn's points and its pages from `start` on everywhere.
  void discard(ResidentSequence& sequence, const ResumePointPlanner& planner, std::uint32_t start);
  /// Returns whether a prompt could resume at `position` of `chain` from memory alone.
  bool can_resume_at(const PageChain& chain, std::uint32_t position) const;
  /// Returns whether `maintain` left something unwritten, for want of room in the store's queue.
  bool is_behind() const { return is_behind_; }
  /// Adds a finished request to the status.
  void count(const Report& report, const std::string& owner);
  const Context& context() const { return context_; }

 private:
  double expire(double now);
  bool trim_resume_points(bool all);

  Context context_;
  ConversationIndex conversations_;
  ResumePointCache resident_points_;
  WriteBack write_back_;
  ResidentSet resident_set_;
  bool is_behind_ = false;
  bool is_closing_ = false;
  bool has_peers_ = false;  ///< Another server has gone on with one of our conversations.
  double next_due_ = kNever;

  mutable std::mutex status_mutex_;
  CacheStatus status_;  ///< Guarded by status_mutex_. Its lists are empty.
  /// Guarded by status_mutex_. These are the lists, by owner.
  std::map<std::string, CacheStatus, std::less<>> recent_;
};

}  // namespace reprise::cache
