#include "core/engine/scheduler/job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <utility>

namespace reprise {
namespace {

/// The longest that a reply's last event waits for the tiers. Later faults go to the log.
constexpr auto kLongestHold = std::chrono::seconds(2);
constexpr double kLongestStallSeconds = 2;

}  // namespace

Job::Job(Submission submission, JobContext& context, std::uint64_t number)
    : context_(context),
      request_(std::move(submission.request)),
      keys_(std::move(submission.keys)),
      sink_(std::move(submission.sink)),
      cancelled_(std::move(submission.cancelled)),
      tokens_(std::move(request_.prompt)),
      prompt_length_(tokens_.size()),
      reply_cap_(context.capacity.context - prompt_length_),
      pictures_(request_.pictures, context.encoder),
      detokenizer_(request_.stop, request_.stop_scope.get(), request_.keeps_stop),
      report_(std::move(request_.report)),
      log_(context.console, number, submission.arrival, report_.timings) {
  request_.score_prompt = request_.score_prompt && request_.logprobs;
  if (request_.max_tokens.value_or(1) > reply_cap_) {
    report_.warnings.push_back(
        fmt::format("max_tokens was lowered to {}, which is all that the prompt leaves of the "
                    "context of {} tokens",
                    reply_cap_, context.capacity.context));
  } else if (request_.max_tokens) {
    reply_cap_ = *request_.max_tokens;
  }
}

cache::PromptView Job::prompt() const {
  return {.tokens = tokens_,
          .keys = keys_,
          .outline = request_.outline,
          .boundaries = request_.boundaries,
          .pictures = request_.pictures,
          .partition = request_.partition,
          .needs_all_logits = needs_all_logits(),
          .cacheable = request_.cacheable,
          .is_background = request_.background,
          .generated = static_cast<std::uint32_t>(tokens_.size() - prompt_length_),
          .preempted_at = preempted_at_};
}

LiveRequest Job::progress() const {
  const char* phase = !lease_           ? "waiting"
                      : !ready()        ? "restoring"
                      : is_prefilling() ? "reading"
                                        : "writing";
  return {log_.number(),
          phase,
          prompt_length_,
          ready() ? std::min<std::size_t>(lease_->length(), prompt_length_) : 0,
          tokens_.size() - prompt_length_,
          request_.partition.owner()};
}

void Job::start(cache::Cache& cache) {
  log_.enter(&Timings::restore);
  lease_ = std::make_unique<cache::Lease>(cache, prompt(), report_);
}

void Job::prepare(bool may_wait) {
  lease_->prepare(may_wait);
  if (!ready()) return;
  log_.enter(is_prefilling() ? &Timings::prefill : &Timings::decode);
  if (!preempted_at_) log_.started(uncomputed().size());
}

void Job::preempt() {
  if (ready()) preempted_at_ = lease_->length();
  prompt_scores_ = {};
  reserved_ = 0;
  ++context_.counts.preemptions;
  log_.preempted(tokens_.size());
  commit_work(tokens_.size());
}

bool Job::is_resident_turn(const cache::Cache& cache) {
  if (!is_resident_turn_) is_resident_turn_ = cache.is_resident_turn(prompt());
  return *is_resident_turn_;
}

/// Tiers that have answered since it yielded are slow, but not stuck. If it kept yielding for
/// them, it would never be restored on a busy server.
bool Job::stalled() const {
  if (!lease_) return false;
  const bool are_alive = yielded_at_ && lease_->searches_answered() > *yielded_at_;
  return lease_->stalled_seconds() >
         (are_alive ? kLongestStallSeconds : cache::kQuickSearchSeconds);
}

void Job::yield_slot() {
  yielded_at_ = lease_->searches_answered();
  is_resident_turn_ = false;
  commit_work(tokens_.size());
  lease_.reset();
}

Draft Job::open_draft(std::size_t depth) {
  const auto most = static_cast<std::uint32_t>(std::min(depth, room_for_drafts()));
  return {&lease_->backend(), tokens_, most, request_.partition.scoped({})};
}

Draft& Job::amend(Draft& draft) {
  if (!draft.fault.empty()) note_drafter_fault(draft.fault);
  if (!request_.constraint) return draft;
  draft.most = std::min<std::size_t>(context_.capacity.draft_tokens, room_for_drafts());
  try {
    request_.constraint->amend(draft.tokens, draft.probabilities, draft.most);
  } catch (const std::exception& error) {
    note_drafter_fault(error.what());
    draft.tokens.clear();
  }
  return draft;
}

void Job::note_drafter_fault(const std::string& fault) {
  const std::string warning = "the drafter failed, which costs only speed: " + fault;
  if (std::ranges::count(report_.warnings, warning) == 0) report_.warnings.push_back(warning);
}

bool Job::reserve(std::size_t count) {
  reserved_ = std::max(reserved_, lease_->length() + count);
  return lease_->reserve(count, prompt_length_ + detokenizer_.tokens_shown());
}

std::size_t Job::max_chunk() {
  if (is_chunk_whole()) return pictures_.max_chunk(lease_->length());
  return std::min<std::size_t>(
      {uncomputed().size(), lease_->max_chunk(), pictures_.max_chunk(lease_->length())});
}

std::size_t Job::rows_for(std::size_t count) const {
  if (needs_all_logits()) return count;
  return count == uncomputed().size() && reply_cap_ > 0 ? 1 : 0;
}

void Job::complete(Feed& feed) {
  pictures_.complete(feed, lease_->length());
  if (request_.sampling.temperature > 0) shortlists_.temperature = request_.sampling.temperature;
  if (context_.capacity.shortlist > 0 && !feed.logits.empty()) feed.shortlists = &shortlists_;
}

void Job::process_output(const Feed& feed) {
  const std::size_t first = lease_->length();
  const std::size_t count = feed.tokens.size() - feed.draft_count;
  const bool was_prefilling = is_prefilling();
  try {
    if (feed.draft_count > 0) return verify_drafts(feed);
    lease_->advance(feed.tokens);
    if (was_prefilling) {
      // A reply that is read again ends in its newest token, which is fed for the first time.
      report_.read += count - (tokens_.size() > prompt_length_ && uncomputed().empty() ? 1 : 0);
      if (first < prompt_length_) log_.prefilled_down_to(uncomputed().size());
      if (needs_all_logits()) score_prompt(first, feed);
    }
    if (!is_prefilling()) log_.enter(&Timings::decode);
    if (!uncomputed().empty()) return;
    if (reply_cap_ == 0) return end(ReplyEnd::Reason::length);
    if (const auto reason = write_token(row_of(feed, rows_of(feed) - 1))) finish_text(*reason);
  } catch (const NonFiniteLogits&) {
    lease_->discard();  // Whatever made them so may be in the sequence too.
    throw;
  }
}

/// The feed has a row for each token from `first` on, and each row scores the token after it.
void Job::score_prompt(std::size_t first, const Feed& feed) {
  for (std::size_t at = 0; at < rows_of(feed) && first + at + 1 < prompt_length_; ++at) {
    prompt_scores_.tokens.push_back(
        row_of(feed, at).score(tokens_[first + at + 1], request_.logprobs.value_or(0)));
  }
  if (uncomputed().empty()) sink_(std::move(prompt_scores_));
}

Token Job::draw(LogitRow& row) {
  Constraint* const constraint = request_.constraint.get();
  const auto among = [&](std::span<const std::uint64_t> allowed) {
    return context_.sampler.draw(row, request_.sampling, tokens_, prompt_length_, allowed);
  };
  if (constraint == nullptr) return among({});
  const std::span<const std::uint64_t> allowed = constraint->allowed();
  const std::span<const std::uint64_t> fallback = constraint->fallback();
  Token token = among(fallback.empty() ? allowed : std::span<const std::uint64_t>());
  if (!fallback.empty() && !has_token(allowed, token)) token = among(fallback);
  constraint->accept(token);
  return token;
}

/// Draws a token from each row for as long as the drafts are what was drawn, so the reply and the
/// sequence come out as they would have a token at a time.
void Job::verify_drafts(const Feed& feed) {
  std::uint32_t accepted = 0;
  const auto keep_accepted = [&] {
    feed.sequence->accept_drafts(accepted);
    lease_->advance(feed.tokens.first(1 + accepted));
  };
  std::optional<ReplyEnd::Reason> reason;
  try {
    for (;; ++accepted) {
      reason = write_token(row_of(feed, accepted));
      if (reason || accepted == feed.draft_count || tokens_.back() != feed.tokens[1 + accepted])
        break;
    }
  } catch (const std::exception&) {
    keep_accepted();
    throw;
  }
  keep_accepted();
  report_.drafted += feed.draft_count;
  report_.accepted += accepted;
  context_.counts.drafted += feed.draft_count;
  context_.counts.accepted += accepted;
  if (reason) finish_text(*reason);
}

/// Returns why the reply ends here, if it does.
std::optional<ReplyEnd::Reason> Job::write_token(LogitRow row) {
  const Token token = draw(row);
  tokens_.push_back(token);
  ++context_.counts.reply_tokens;
  const bool ends = std::ranges::count(context_.end_tokens, token) > 0;
  const bool stops =
      (ends && !request_.ignore_eos) || std::ranges::count(request_.stop_tokens, token) > 0;
  if (request_.logprobs && (!stops || request_.score_end)) {
    scores_.push_back(row.score(token, *request_.logprobs));
  }
  if (stops) return ReplyEnd::Reason::end_token;

  std::string text = detokenizer_.write(
      token, ends ? std::string_view() : context_.text.shown(token, request_.shown_controls));
  send_text(std::move(text), detokenizer_.tokens_begun());
  if (detokenizer_.stopped() || tokens_.size() == longest()) return ReplyEnd::Reason::length;
  return std::nullopt;
}

/// Ends for `reason`, unless the text has met a stop string.
void Job::finish_text(ReplyEnd::Reason reason) {
  std::string rest = detokenizer_.finish(reason != ReplyEnd::Reason::end_token);
  send_text(std::move(rest), detokenizer_.stopped() ? detokenizer_.tokens_begun() : scores_.size());
  end(detokenizer_.stopped() ? ReplyEnd::Reason::stop_string : reason);
}

/// Sends `text`, with the scores that have not gone yet of the reply's first `tokens`.
void Job::send_text(std::string text, std::size_t tokens) {
  ReplyText event{.text = std::move(text), .tokens = detokenizer_.take_tokens()};
  for (; scores_sent_ < std::min(tokens, scores_.size()); ++scores_sent_) {
    event.scores.push_back(std::move(scores_[scores_sent_]));
  }
  if (!event.text.empty() || !event.scores.empty()) sink_(std::move(event));
}

void Job::end(ReplyEnd::Reason reason) {
  ReplyEnd event{reason, static_cast<std::uint32_t>(prompt_length_),
                 static_cast<std::uint32_t>(tokens_.size() - prompt_length_)};
  const auto reply = std::span(tokens_).subspan(prompt_length_);
  const auto given =
      reason == ReplyEnd::Reason::end_token ? reply : reply.first(detokenizer_.tokens_shown());
  event.tokens.assign(given.begin(), given.end());
  report_.timings.reused = report_.reused;
  report_.timings.read = report_.read;
  report_.timings.written = event.reply_tokens;
  event.stop = detokenizer_.stop();
  report_.ending =
      reason == ReplyEnd::Reason::length ? REPRISE_ENDED_LENGTH : REPRISE_ENDED_CANCELLED;
  if (reason == ReplyEnd::Reason::end_token || reason == ReplyEnd::Reason::stop_string) {
    const auto shown = reply.first(detokenizer_.tokens_shown());
    const bool calls = request_.calls_tool && request_.calls_tool(shown);
    report_.ending = calls ? REPRISE_ENDED_TOOL_CALL : REPRISE_ENDED_TURN;
  }
  last_event_ = std::move(event);
  EngineStatus& counts = context_.counts;
  if (!background()) ++(reason == ReplyEnd::Reason::cancelled ? counts.cancelled : counts.finished);
  try {
    if (context_.drafter != nullptr && request_.cacheable && ready() && !background()) {
      const auto seen = tokens().first(std::min<std::size_t>(lease_->length() + 1, tokens_.size()));
      context_.drafter->remember(request_.partition.scoped({}), seen,
                                 std::min<std::size_t>(report_.reused, seen.size()));
    }
  } catch (const std::exception& error) {
    note_drafter_fault(error.what());
  }
  commit_work(prompt_length_ + detokenizer_.tokens_shown());
}

void Job::fail(const std::string& message) {
  log_.failed(message);
  last_event_ = ReplyFailure{message};
  report_.ending = REPRISE_ENDED_FAILED;
  if (!background()) ++context_.counts.failed;
  commit_work(prompt_length_ + detokenizer_.tokens_shown());
}

bool Job::deliver(bool may_hold) {
  if (!last_event_) return false;
  auto* const end = std::get_if<ReplyEnd>(&*last_event_);
  const bool awaited =
      end != nullptr && !cancel_requested() && context_.console.now() - ended_ < kLongestHold;
  if (may_hold && awaited && lease_ && !lease_->is_saved()) return false;
  if (lease_) lease_->close(!background());
  if (end != nullptr) {
    end->report = std::move(report_);
    log_.ended(*end, context_.told);
  }
  sink_(std::move(*last_event_));
  return true;
}

void Job::commit_work(std::size_t shown) {
  ended_ = context_.console.now();
  log_.enter(&Timings::queue);  // Only a job that is started again adds to that.
  pictures_.release();
  if (!lease_) return;
  try {
    lease_->commit(shown, detokenizer_.text(), last_event_.has_value());
  } catch (const std::exception& error) {
    // The reply is right all the same.
    report_.warnings.push_back(
        fmt::format("this conversation could not be kept: {}", error.what()));
  }
}

}  // namespace reprise
