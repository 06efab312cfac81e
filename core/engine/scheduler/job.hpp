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
};

/// What the jobs of one scheduler share.
struct JobContext {
  Capacity capacity;
  TokenText text;  ///< Its size is at most the capacity's vocabulary.
  std::vector<Token> end_tokens;
  Console console;
  PictureEncoder* encoder = nullptr;
  Sampler sampler;
  EngineStatus counts;
  ToldWarnings told;
};

/// One request, from the queue to its last event: it turns logits into the reply's events.
class Job {
 public:
  /// The context must outlive the job. `number` names it on the console.
  Job(Submission submission, JobContext& context, std::uint64_t number);

  cache::PromptView prompt() const;
  /// The prompt, then the reply so far.
  std::span<const Token> tokens() const { return tokens_; }
  /// The room that its sequence needs for those, or has been given.
  std::size_t pool_tokens() const { return std::max(tokens_.size(), reserved_); }
  bool background() const { return request_.background; }
  bool cancel_requested() const { return *cancelled_; }
  LiveRequest progress() const;
  /// It needs no more steps.
  bool done() const { return last_event_.has_value(); }

  /// Begins to resume from the cache, and goes on until it is ready; see Lease::prepare.
  void start(cache::Cache& cache);
  void prepare(bool may_wait);
  bool ready() const { return lease_ && lease_->ready(); }
  /// Leaves its work to the cache, which may move it to a tier, until it is started again.
  void preempt();
  /// Whether a slow tier keeps it from getting ready.
  bool stalled() const;
  /// For a job that is stalled: gives up its place, until it is started again.
  void yield_slot();
  /// As Cache::is_resident_turn said when it was first asked, since that answer is costly.
  bool is_resident_turn(const cache::Cache& cache);

  /// What follows, up to `process_output`, is for a job that is ready.
  cache::Lease& lease() { return *lease_; }
  /// It is still in its prompt, or in what was lost while it was preempted.
  bool is_prefilling() const {
    return lease_->length() < prompt_length_ || uncomputed().size() > 1;
  }
  /// The tokens that the model has yet to see: the rest of the prompt, or the last one drawn.
  std::span<const Token> uncomputed() const { return std::span(tokens_).subspan(lease_->length()); }
  /// How many of those the next step may take: none while a picture is being encoded.
  std::size_t max_chunk();
  /// Adds to the next step's feed what the prompt's pictures call for.
  void complete(Feed& feed) { pictures_.complete(feed, lease_->length()); }
  /// The rows of logits that it wants from a step over `count` uncomputed tokens.
  std::size_t rows_for(std::size_t count) const;
  /// How many drafts could still become part of the reply.
  std::size_t room_for_drafts() const { return longest() - tokens_.size() - 1; }
  void note_drafter_fault(const std::string& fault);
  /// As Lease::reserve.
  [[nodiscard]] bool reserve(std::size_t count);
  /// Takes the result of a step. It may end the job.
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

  /// Both end the job, and keep its work in the cache.
  void cancel() { end(ReplyEnd::Reason::cancelled); }
  void fail(const std::string& message);
  /// Sends the last event of a job that is done, unless that should wait to learn whether the
  /// conversation was written. True if it was sent; then call no more.
  bool deliver(bool may_hold);

 private:
  std::size_t longest() const { return prompt_length_ + reply_cap_; }
  void score_prompt(std::size_t first, std::span<const float> logits);
  void verify_drafts(const Feed& feed);
  std::optional<ReplyEnd::Reason> write_token(std::span<const float> logits);
  Token draw(std::span<const float> logits);
  void finish_text(ReplyEnd::Reason reason);
  void send_text(std::string text, std::size_t tokens);
  void end(ReplyEnd::Reason reason);
  void commit_work(std::size_t shown);

  JobContext& context_;
  Request request_;  ///< Its prompt has moved to tokens_.
  ReplySink sink_;
  CancelFlag cancelled_;
  std::vector<Token> tokens_;
  std::size_t prompt_length_;
  std::size_t reply_cap_;
  std::size_t reserved_ = 0;
  std::optional<std::uint32_t> preempted_at_;  ///< Where it had got to when it was last preempted.
  std::optional<bool> is_resident_turn_;
  std::optional<std::uint64_t> yielded_at_;  ///< Lease::answers, when it last did.
  PromptPictures pictures_;
  Detokenizer detokenizer_;
  PromptScores prompt_scores_;
  std::vector<ScoredToken> scores_;  ///< Of the reply's tokens; the first scores_sent_ are spent.
  std::size_t scores_sent_ = 0;
  Report report_;
  RequestLog log_;
  std::unique_ptr<cache::Lease> lease_;
  std::optional<ReplyEvent> last_event_;
  Console::Time ended_;
};

}  // namespace reprise
