// One step of the model, and how the running jobs share the time of the steps.
//
// The turn goes to the job that has had the least time: this is start-time fair queueing, by the
// clock. In the turn of a job that decodes, the step has a token for each such job, and nothing
// else. In that of one that prefills, it has that job's chunk too, as large as StepPace says, and
// any other whose turn it is and that fits uncut. So a prompt is read in the same steps as alone,
// and loses only the time of the others' turns. A new job starts level with the step under way: it
// waits for that one, and then has about as long to itself.
//
// Drafts take only the rows and the room in the pool that are left. A draft is accepted only if it
// equals the token that the model itself draws there, so a reply has the same tokens and scores
// with any drafter, or none.
//
// A picture whose tokens see each other cannot be cut. In its turn a step takes all of such a run,
// in room that is set aside for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "core/engine/scheduler/draft_depth.hpp"
#include "core/engine/scheduler/job.hpp"
#include "core/engine/scheduler/step_pace.hpp"

namespace reprise {

/// Makes the batch of each step out of the running jobs, runs it, and gives each job its output.
class Batcher {
 public:
  /// The references must outlive it. `drafter` may be null.
  Batcher(Runner& runner, Drafter* drafter, JobContext& context);

  /// Runs one step, or returns false if no job could take part. A failure ends the jobs that it
  /// touched, and is not thrown. `is_answer_near` says that some request is about to hear from the
  /// tiers. Long prompts then give way to it, for at most as long as their last step took.
  bool step(std::list<Job>& jobs, bool is_answer_near);
  /// Returns whether the backend had no memory for the last step, which then ended no job.
  bool lacked_memory() const { return lacked_memory_; }

 private:
  /// One job's part in a step.
  struct ScheduledJob {
    Job* job = nullptr;
    std::size_t tokens = 0;  ///< It feeds so many of its uncomputed tokens.
    std::size_t rows = 0;
    Draft* draft = nullptr;
    std::size_t verified = 0;  ///< So many of the draft's tokens follow, each with a row too.
    bool is_cut = false;       ///< It would have fed more, had the step been larger.
  };

  std::vector<ScheduledJob> plan(std::list<Job>& jobs, bool may_cut) const;
  static void charge(std::list<Job>& jobs, std::span<const ScheduledJob> served, double seconds);
  void propose(std::span<ScheduledJob> decodes);
  void add_drafts(std::vector<ScheduledJob>& batch, const std::list<Job>& jobs);
  std::vector<Feed> run(std::span<const ScheduledJob> batch);

  Runner& runner_;
  Drafter* drafter_;
  JobContext& context_;
  DraftDepth depth_;
  std::size_t full_step_;  ///< This is the capacity's, less the room for a picture.
  StepPace pace_;
  Console::Time give_way_until_;
  bool lacked_memory_ = false;

  // These belong to the step that is under way.
  std::vector<Draft> drafts_;
  std::vector<Token> tokens_;
  std::vector<float> logits_;
};

/// Returns how many tokens of the pool `jobs` may take in their next step. Pages that they share
/// count for each, since a backend need not share them.
std::uint64_t pool_demand(const std::list<Job>& jobs, const Capacity& capacity);

}  // namespace reprise
