#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/engine/cache/cache.hpp"
#include "core/engine/cache/restore.hpp"
#include "core/engine/cache/resume_points.hpp"

namespace reprise::cache {

/// One request's passage through the cache: `prepare` until it is ready; `reserve` and `advance`
/// around each step; then `commit`. Meanwhile its sequence is never evicted, and other prompts may
/// resume from it. No function waits for the tiers unless it says so.
class Lease {
 public:
  /// The cache, the report, and the prompt's conversation, boundaries and pictures must outlive the
  /// lease. The pool must be able to hold the prompt beside the other leases.
  Lease(Cache& cache, const PromptView& prompt, Report& report);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  /// Without `commit`, gives the sequence up.
  ~Lease();

  /// Restores more of the prompt's start, waiting a few milliseconds if `may_wait`. On becoming
  /// ready it sets the report's `reused`, `source` and `miss`; or, for a request that was set
  /// aside, only the `miss`, if something was lost meanwhile.
  void prepare(bool may_wait);
  bool ready() const { return ready_; }
  /// For how many seconds the tiers have given it nothing; 0 unless it waits for them.
  double stalled_seconds() const { return restore_ ? restore_->stalled_seconds() : 0; }
  /// How many searches of any lease the tiers have answered.
  std::uint64_t searches_answered() const { return context_.searches_answered; }

  /// These are for a lease that is ready.
  Sequence& backend() { return *sequence_->backend; }
  std::uint32_t length() const { return sequence_->chain.length(); }
  /// The most tokens that the next step may take, so that it ends at a resume point.
  std::uint32_t max_chunk() const;
  /// Asks for a resume point at or shortly before `position`, for a prompt that parts there.
  void share_up_to(std::uint32_t position);
  /// Makes room for `count` more tokens; false if that must wait for the tiers. The room lapses at
  /// any lease's next `prepare`.
  [[nodiscard]] bool reserve(std::uint32_t count);
  /// Notes that a step has appended `tokens` to the sequence.
  void advance(std::span<const Token> tokens);

  /// Leaves the work done to later requests, ready or not. The client was given `reply`, the whole
  /// text of the tokens up to position `shown`. The lease is then ready no more.
  void commit(std::uint32_t shown, std::string_view reply);
  /// Before `commit`, if ready, for state that cannot be trusted: takes back what it gave to the
  /// cache.
  void discard();
  /// After `commit`: whether all that it had to write by now has been written, has failed, or is
  /// left only to tiers that are not worth waiting for.
  bool is_saved();
  /// Once, last: adds a warning to the report if the conversation is not kept, and counts it
  /// if it was a client's.
  void close(bool for_client);

 private:
  void become_ready(Restored restored);
  void learn_summaries(Restored& restored);
  void take_late_answer();
  void warn_if_at_risk();
  void warn_if_not_kept(const PageChain& kept, std::uint32_t end);

  Cache& cache_;
  Context& context_;
  Report& report_;
  const PageChain chain_;  ///< The prompt's.
  PromptView prompt_;
  std::shared_ptr<WriteStatus> write_status_ = std::make_shared<WriteStatus>();

  ResidentSequence* sequence_ = nullptr;
  std::uint32_t resident_ = 0;  ///< Tokens that the sequence began with,
  std::uint32_t reused_ = 0;    ///< and that it had when it became ready.
  std::optional<Restore> restore_;
  std::unique_ptr<Search> late_;  ///< If it became ready without the tiers' answer.
  bool ready_ = false;
  std::optional<ResumePointPlanner>
      planner_;  ///< From then until `commit`, unless nothing is to be kept.
  bool wrote_ = false;
  bool was_awaited_ = false;  ///< Someone has asked whether it is settled.
  std::optional<std::string> unkept_;
};

}  // namespace reprise::cache
