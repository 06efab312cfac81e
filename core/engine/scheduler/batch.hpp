#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "core/engine/scheduler/draft_depth.hpp"
#include "core/engine/scheduler/job.hpp"

namespace reprise {

/// Makes one step of the model out of the running jobs: a token of each reply, drafts to check
/// beside it, and a chunk of each prompt.
class Batcher {
 public:
  /// The references must outlive it. `drafter` may be null.
  Batcher(Runner& runner, Drafter* drafter, JobContext& context);

  /// False if no job could take part. A failure ends the jobs that it touched, and is not thrown.
  bool step(std::list<Job>& jobs);

 private:
  /// One job's part in a step.
  struct ScheduledJob {
    Job* job = nullptr;
    std::size_t tokens = 0;  ///< Of those that are uncomputed.
    std::size_t rows = 0;
    const Draft* draft = nullptr;
    std::size_t verified = 0;  ///< Leading tokens of the draft, which follow; each has a row too.
  };

  std::vector<ScheduledJob> plan(std::list<Job>& jobs) const;
  void propose(std::span<ScheduledJob> decodes);
  void add_drafts(std::vector<ScheduledJob>& batch, const std::list<Job>& jobs);
  std::vector<Feed> run(std::span<const ScheduledJob> batch);

  Runner& runner_;
  Drafter* drafter_;
  JobContext& context_;
  DraftDepth depth_;
  std::vector<Draft> drafts_;  ///< Of the step under way, as are these two.
  std::vector<Token> tokens_;
  std::vector<float> logits_;
};

/// What `jobs` may take of the pool in their next step, in tokens. Pages that they share count for
/// each, since a backend need not share them.
std::uint64_t pool_demand(const std::list<Job>& jobs, const Capacity& capacity);

}  // namespace reprise
