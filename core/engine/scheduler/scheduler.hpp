// Continuous batching: which requests run, which wait, and which are preempted.
//
// A request starts when a slot is free and the pool can hold its prompt beside the tokens of the
// running requests. Nothing is reserved for its reply: it takes room as its tokens arrive, from
// finished sequences. When there are none left, the request that came last is preempted. It is
// committed like a cancelled one, so that making room needs no mechanism beside the cache, and it
// waits again in its place of arrival. Its client sees only a pause.
//
// Later requests that fit pass one that does not, for as long as earlier ones would keep it out
// anyway. After that none passes, so it waits at most for those that are running then. None passes
// one that was preempted.
//
// A backend may refuse room, or a step, that the pool's size allows: a device's pool grows into
// memory that others take too. Finished sequences go first then as well, and next the requests that
// came last, each of which closes a slot until a request ends. One that is refused alone fails.
//
// A request that shares kFewTokens or more with a prompt that is being prefilled waits for that
// prefix. Requests that wait for a slow tier give their slots to those that need no tier.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <vector>

#include "core/engine/cache/cache.hpp"
#include "core/engine/model/runner.hpp"
#include "core/engine/scheduler/batch.hpp"

namespace reprise {

/// The scheduler has no thread. One thread must make all calls, but for those to `status`.
class Scheduler {
 public:
  struct Options {
    std::uint32_t slots = 1;
    std::vector<Token> end_tokens;
    Console console;
    Drafter* drafter = nullptr;
    PictureEncoder* encoder = nullptr;
  };

  /// The runner, its cache and what the options point to must outlive the scheduler.
  Scheduler(Runner& runner, cache::Cache& cache, TokenText text, Options options);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  /// Queues a request. One in the background is cancelled if this is the turn that it prepared for.
  void add(Submission submission);
  /// Ends cancelled requests, admits waiting ones, calls Runner::step at most once, and maintains
  /// the cache. A failure ends the requests that it touched, and is not thrown. Returns false if it
  /// only waited for the tiers, or is idle.
  bool step();
  /// Ends every request as cancelled.
  void cancel_all();

  bool idle() const {
    return waiting_.empty() && running_.empty() && ending_.empty() && background_.empty();
  }
  /// Returns the state as of the last step's end. Any thread may call it.
  EngineStatus status() const;

 private:
  void end_cancelled();
  void preempt_to_fit();
  void preempt_newest();
  void relieve(bool stepped);
  void admit();
  void bypass_stalled();
  void start(std::list<Job>& queue, std::list<Job>::iterator job);
  bool fits(const Job& job, std::uint64_t before = UINT64_MAX) const;
  bool is_answer_near() const;
  void prepare(Job& job);
  bool awaits_prefix(const Job& job);
  void retire(std::list<Job>& jobs);
  void sweep(bool may_hold = true);
  void publish();

  cache::Cache& cache_;
  JobContext context_;
  std::size_t slots_;
  std::size_t open_slots_ = slots_;
  Batcher batcher_;
  std::uint64_t added_ = 0;
  Console::Time last_start_;
  Console::Time last_end_;
  std::list<Job> waiting_;     ///< They are admitted in order of arrival.
  std::list<Job> background_;  ///< They wait for all others.
  std::list<Job> running_;
  std::list<Job> ending_;  ///< They hold no slot, and have only their last event to send.

  mutable std::mutex status_mutex_;
  EngineStatus status_;  ///< Guarded by status_mutex_.
};

}  // namespace reprise
