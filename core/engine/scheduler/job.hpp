// One request inside the engine.
#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/engine/cache/lease.hpp"
#include "core/engine/scheduler/detokenizer.hpp"
#include "core/engine/scheduler/engine.hpp"
#include "core/engine/scheduler/prompt_pictures.hpp"
#include "core/engine/scheduler/request_log.hpp"
#include "core/engine/scheduler/sampler.hpp"

namespace reprise {

/// A request that check_request has passed, and the ways to reach its client.
struct Submission {
  Request request;
  ReplySink sink;
  CancelFlag cancelled;
  /// The scheduler sees it only after the step that is under way, which may take seconds.
  Console::Time arrival = std::chrono::steady_clock::now();
  /// The keys of its conversation are derived here, on the thread that submits it.
  std::vector<Key> keys =
      cache::summary_keys(request.prompt, request.outline.get(), request.partition);
};

/// What the jobs of one scheduler share.
struct JobContext {
  Capacity capacity;
  TokenText text;  ///< Its size is at most the capacity's vocabulary.
  std::vector<Token> end_tokens;
  Console console;
  PictureEncoder* encoder = nullptr;
  Drafter* drafter = nullptr;
  Sampler sampler;
  EngineStatus counts;
  ToldWarnings told;
};

/// One request, from the queue to its last event. It waits, is started, restores its prefix from
/// the cache until it is ready, prefills the rest of its prompt, and decodes until it is done; it
/// may be preempted and started again on the way. It turns logits into the reply's events.
class Job {
 public:
  /// The context must outlive the job. `number` names it on the console.
  Job(Submission submission, JobContext& context, std::uint64_t number);

  cache::PromptView prompt() const;
  /// Returns the prompt and then the reply so far.
  std::span<const Token> tokens() const { return tokens_; }
  /// Returns how much of the pool its sequence needs for its tokens, or has been given.
  std::size_t pool_tokens() const { return std::max(tokens_.size(), reserved_); }
  bool background() const { return request_.background; }
  bool cancel_requested() const { return *cancelled_; }
  LiveRequest progress() const;
  /// Returns its place in the order of arrival, or 0 if it is in the background.
  std::uint64_t number() const { return log_.number(); }
  /// The seconds of steps that it has had beyond its share, which the Batcher keeps.
  double lead() const { return lead_; }
  void set_lead(double seconds) { lead_ = seconds; }
  /// Returns whether it needs no more steps.
  bool done() const { return last_event_.has_value(); }

  /// Takes a lease on the cache. Call `prepare` after that until the job is ready.
  void start(cache::Cache& cache);
  /// Restores more of its prefix, waiting a few milliseconds for the tiers if `may_wait`.
  void prepare(bool may_wait);
  bool ready() const { return lease_ && lease_->ready(); }
  /// Leaves its work to the cache, which may move it to a tier, until it is started again.
  void preempt();
  bool was_preempted() const { return preempted_at_.has_value(); }
  /// Returns whether a slow tier keeps it from getting ready.
  bool stalled() const;
  /// Gives up the slot of a job that is stalled, until it is started again.
  void yield_slot();
  /// Returns whether it could go on without the tiers. The cache is asked only once, since its
  /// answer is costly.
  bool is_resident_turn(const cache::Cache& cache);

  // From here to `process_output`, the job must be ready.

  cache::Lease& lease() { return *lease_; }
  /// Returns whether it is still in its prompt, or in what was lost while it was preempted.
  bool is_prefilling() const {
    return lease_->length() < prompt_length_ || uncomputed().size() > 1;
  }
  /// Returns the tokens that the model has yet to see: the rest of the prompt, or the last drawn.
  std::span<const Token> uncomputed() const { return std::span(tokens_).subspan(lease_->length()); }
  /// Returns how many of those the next step may take, which is none while a picture is encoded.
  std::size_t max_chunk();
  /// Returns whether the next step must take all of those, or none.
  bool is_chunk_whole() const { return pictures_.is_chunk_whole(lease_->length()); }
  /// Adds to the next step's feed what the prompt's pictures call for, and room for shortlists.
  void complete(Feed& feed);
  /// Returns how many rows of logits it wants from a step over `count` uncomputed tokens.
  std::size_t rows_for(std::size_t count) const;
  /// Returns how many drafts could still become part of the reply.
  std::size_t room_for_drafts() const { return longest() - tokens_.size() - 1; }
  /// Returns a request to the drafter for up to `depth` tokens.
  Draft open_draft(std::size_t depth);
  /// Takes the drafter's answer, if it was asked: reports its fault, and applies the constraint.
  Draft& amend(Draft& draft);
  /// Makes room for `count` more tokens, or returns false if that must wait for the tiers.
  [[nodiscard]] bool reserve(std::size_t count);
  /// Takes the result of a step: it samples, verifies drafts and sends events. It may end the job.
  void process_output(const Feed& feed);

  /// Runs `work`; if it throws, the job fails.
  template <class Work>
  void attempt(Work work) {
    try {
      work();
    } catch (const std::exception& error) {
      fail(error.what());
    }
  }

  /// These two end the job, and commit its work to the cache.
  void cancel() { end(ReplyEnd::Reason::cancelled); }
  void fail(const std::string& message);
  /// Sends the last event of a job that is done, unless that should wait to learn whether the
  /// conversation was written. Returns true if it was sent, and must then not be called again.
  bool deliver(bool may_hold);

 private:
  bool needs_all_logits() const {
    return request_.score_prompt && tokens_.size() == prompt_length_;
  }
  std::size_t longest() const { return prompt_length_ + reply_cap_; }
  std::size_t rows_of(const Feed& feed) const {
    return feed.logits.size() / context_.capacity.vocabulary;
  }
  LogitRow row_of(const Feed& feed, std::size_t index) const {
    return {feed, index, context_.capacity.vocabulary, context_.text.size};
  }
  void note_drafter_fault(const std::string& fault);
  void score_prompt(std::size_t first, const Feed& feed);
  void verify_drafts(const Feed& feed);
  std::optional<ReplyEnd::Reason> write_token(LogitRow row);
  Token draw(LogitRow& row);
  void finish_text(ReplyEnd::Reason reason);
  void send_text(std::string text, std::size_t tokens);
  void end(ReplyEnd::Reason reason);
  void commit_work(std::size_t shown);

  JobContext& context_;
  Request request_;  ///< Its prompt has moved to tokens_, and its report to report_.
  std::vector<Key> keys_;
  ReplySink sink_;
  CancelFlag cancelled_;
  std::vector<Token> tokens_;
  std::size_t prompt_length_;
  std::size_t reply_cap_;
  std::size_t reserved_ = 0;
  double lead_ = 0;
  std::optional<std::uint32_t> preempted_at_;  ///< It had got so far when last preempted.
  std::optional<bool> is_resident_turn_;
  /// The tiers had answered so many searches when it last yielded its slot.
  std::optional<std::uint64_t> yielded_at_;
  PromptPictures pictures_;
  Shortlists shortlists_;
  Detokenizer detokenizer_;
  PromptScores prompt_scores_;
  std::vector<ScoredToken> scores_;  ///< The reply's first scores_sent_ have been sent.
  std::size_t scores_sent_ = 0;
  Report report_;
  RequestLog log_;
  std::unique_ptr<cache::Lease> lease_;
  std::optional<ReplyEvent> last_event_;
  Console::Time ended_;
};

}  // namespace reprise
