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

/// Continuous batching: decides which requests run, which wait, and which make way when
/// the pool is full. It has no thread.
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

  void add(Submission submission);
  /// Ends cancelled requests, admits waiting ones, calls Runner::step at most once, and maintains
  /// the cache. A failure ends the requests that it touched, and is not thrown. False if it only
  /// waited for the tiers, or is idle.
  bool step();
  /// Ends every request as cancelled.
  void cancel_all();

  bool idle() const {
    return waiting_.empty() && running_.empty() && ending_.empty() && background_.empty();
  }
  /// Any thread. As of the last step's end.
  EngineStatus status() const;

 private:
  void end_cancelled();
  void preempt_to_fit();
  void admit();
  void bypass_stalled();
  void start(std::list<Job>& queue, std::list<Job>::iterator job);
  bool fits(const Job& job) const;
  void prepare(Job& job);
  bool awaits_prefix(const Job& job);
  void retire(std::list<Job>& jobs);
  void sweep(bool may_hold = true);
  void publish();

  cache::Cache& cache_;
  JobContext context_;
  std::size_t slots_;
  Batcher batcher_;
  std::uint64_t added_ = 0;
  std::list<Job> waiting_;     ///< Those that were preempted, then the others in order of arrival.
  std::list<Job> background_;  ///< They wait for all others.
  std::list<Job> running_;     ///< The last one makes way first.
  std::list<Job> ending_;      ///< Done, but for their last event. They hold no slot.

  mutable std::mutex status_mutex_;
  EngineStatus status_;
};

}  // namespace reprise
