#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <vector>

#include "core/cache/cache.hpp"
#include "core/engine/job.hpp"
#include "core/model/runner.hpp"

namespace reprise {

/// Continuous batching: decides which requests run, and what each gives to the next step. It has
/// no thread and no lock.
class Scheduler {
 public:
  struct Options {
    std::uint32_t slots = 1;
    std::vector<Token> end_tokens;
    Console console;
  };

  /// The runner and its cache must outlive the scheduler.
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

  bool idle() const { return waiting_.empty() && running_.empty() && ending_.empty(); }
  std::size_t running() const { return running_.size(); }
  /// Any thread. As of the last step's end.
  EngineStatus status() const;

 private:
  /// One job's part in a step.
  struct Share {
    Job* job = nullptr;
    std::size_t tokens = 0;
    std::size_t rows = 0;
  };

  void admit();
  bool fits(const Job& job) const;
  void prepare(Job& job);
  bool awaits_prefix(const Job& job);
  std::vector<Share> plan();
  bool run(std::vector<Share> shares);
  void sweep(bool may_hold = true);
  void publish();

  Runner& runner_;
  cache::Cache& cache_;
  JobContext context_;
  std::size_t slots_;
  std::uint64_t added_ = 0;
  std::list<Job> waiting_;  ///< In order of arrival.
  std::list<Job> running_;
  std::list<Job> ending_;  ///< Done, but for their last event. They hold no slot.
  std::vector<float> logits_;

  mutable std::mutex status_mutex_;
  EngineStatus status_;
};

}  // namespace reprise
