// One step of the model: a token for each job that decodes, drafts to verify beside it, and a chunk
// for each job that prefills.
//
// Decoding comes first. The prefills share what is left equally, and only a fraction of a step
// while any job decodes. Drafts take only the rows and the room in the pool that are left then. A
// draft is accepted only if it equals the token that the model itself draws there, so a reply has
// the same tokens and scores with any drafter, or none.
//
// A picture whose tokens see each other cannot be cut. A step takes one such run on top of the
// rest, in room that is set aside for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "core/engine/scheduler/draft_depth.hpp"
#include "core/engine/scheduler/job.hpp"

namespace reprise {

/// Makes the batch of each step out of the running jobs, runs it, and gives each job its output.
class Batcher {
 public:
  /// The references must outlive it. `drafter` may be null.
  Batcher(Runner& runner, Drafter* drafter, JobContext& context);

  /// Runs one step, or returns false if no job could take part. A failure ends the jobs that it
  /// touched, and is not thrown.
  bool step(std::list<Job>& jobs);

 private:
  /// One job's part in a step.
  struct ScheduledJob {
    Job* job = nullptr;
    std::size_t tokens = 0;  ///< It feeds so many of its uncomputed tokens.
    std::size_t rows = 0;
    const Draft* draft = nullptr;
    std::size_t verified = 0;  ///< So many of the draft's tokens follow, each with a row too.
  };

  std::vector<ScheduledJob> plan(std::list<Job>& jobs) const;
  void propose(std::span<ScheduledJob> decodes);
  void add_drafts(std::vector<ScheduledJob>& batch, const std::list<Job>& jobs);
  std::vector<Feed> run(std::span<const ScheduledJob> batch);

  Runner& runner_;
  Drafter* drafter_;
  JobContext& context_;
  DraftDepth depth_;

  // These belong to the step that is under way.
  std::vector<Draft> drafts_;
  std::vector<Token> tokens_;
  std::vector<float> logits_;
};

/// Returns how many tokens of the pool `jobs` may take in their next step. Pages that they share
/// count for each, since a backend need not share them.
std::uint64_t pool_demand(const std::list<Job>& jobs, const Capacity& capacity);

}  // namespace reprise
