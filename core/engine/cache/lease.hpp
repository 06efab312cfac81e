// One request's passage through the cache.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/engine/cache/cache.hpp"

namespace reprise::cache {

/// A request calls `prepare` until its lease is ready, `reserve` and `advance` around each step,
/// then `commit`, and last `close`. Meanwhile its sequence is never evicted, and other prompts may
/// resume from it. It belongs to the engine's thread, and no function waits for the tiers unless it
/// says so.
class Lease {
 public:
  /// The cache, the report, and the prompt's keys, boundaries and pictures must outlive the lease.
  /// The pool must be able to hold the prompt beside the other leases.
  Lease(Cache& cache, const PromptView& prompt, Report& report);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  /// Destroys the sequence, unless it was committed.
  ~Lease();

  /// Restores more of the prompt's start, waiting a few milliseconds if `may_wait`. On becoming
  /// ready it sets the report's `reused`, `source` and `miss`. For a request that was preempted it
  /// sets only the `miss`, and that only if something was lost meanwhile.
  void prepare(bool may_wait);
  bool ready() const { return ready_; }
  /// Returns for how long the tiers have given it nothing, or 0 unless it waits for them.
  double stalled_seconds() const { return restore_ ? restore_->stalled_seconds() : 0; }
  /// Returns how many searches the tiers have answered, for any lease.
  std::uint64_t searches_answered() const { return context_.searches_answered; }

  // From here to `discard`, the lease must be ready.

  Sequence& backend() { return sequence_->backend(); }
  /// Returns how many tokens the model has seen.
  std::uint32_t length() const { return sequence_->length(); }
  /// Returns the most tokens that the next step may take, so that it ends at a resume point.
  std::uint32_t max_chunk() const;
  /// Asks for a resume point at or shortly before `position`, for a prompt that parts there.
  void share_up_to(std::uint32_t position);
  /// Makes room for `count` more tokens, or returns false if that must wait for the tiers. The room
  /// lapses at any lease's next `prepare`. So far the client has been given the tokens up to
  /// `shown`.
  [[nodiscard]] bool reserve(std::uint32_t count, std::uint32_t shown);
  /// Notes that a step has appended `tokens` to the sequence.
  void advance(std::span<const Token> tokens);
  /// Takes back all that it gave to the cache, because its state cannot be trusted. Only `commit`
  /// and what comes after that may follow.
  void discard();

  /// Leaves the work done to later requests, whether or not the lease is ready, which afterwards it
  /// is not. The client was given `reply`, the whole text of the tokens up to position `shown`.
  /// If the reply `has_ended`, the policy is told the report's `ending`.
  void commit(std::uint32_t shown, std::string_view reply, bool has_ended);
  /// Returns whether the reply's end need wait no longer: all that the commit had to write has been
  /// written, has failed, or is left only to tiers that are behind. Unless every turn is to be
  /// saved, it waits only for the first durable tier, and not at all while searches are slow.
  bool is_saved();
  /// Adds a warning to the report if the conversation is not kept, and counts the request if it was
  /// a client's. A write that fails later is logged, and named by the miss that it causes.
  void close(bool for_client);

 private:
  Turn next_turn() const;
  void become_ready(Restored restored);
  void take_late_answer();
  void warn_if_at_risk();
  void warn_if_not_kept(const PageChain& kept, std::uint32_t end);

  Cache& cache_;
  const Context& context_;
  Report& report_;
  const PageChain chain_;  ///< It has the prompt's tokens, which `prompt_` borrows.
  PromptView prompt_;
  std::shared_ptr<WriteStatus> write_status_ = std::make_shared<WriteStatus>();

  ResidentSequence* sequence_ = nullptr;
  std::uint32_t resident_ = 0;  ///< The sequence had so many tokens when it was leased.
  std::uint32_t reused_ = 0;    ///< It had so many when the lease became ready.
  ConversationMatch match_;     ///< This is kept only until the lease is ready.
  std::unique_ptr<Restore> restore_;
  std::unique_ptr<Search> late_;  ///< The lease became ready without this search's answer.
  std::unique_ptr<ResumePointPlanner> planner_;  ///< It has one once it is ready, if cacheable.
  bool ready_ = false;
  bool wrote_ = false;
  bool was_awaited_ = false;           ///< `is_saved` has been called.
  std::optional<std::string> unkept_;  ///< This is the warning for `close`.
};

}  // namespace reprise::cache
