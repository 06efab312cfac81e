#include "core/engine/cache/lease.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "core/engine/store/index.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::cache {

Lease::Lease(Cache& cache, const PromptView& prompt, Report& report)
    : cache_(cache),
      context_(cache.context()),
      report_(report),
      chain_(context_.root, prompt.tokens, prompt.pictures, prompt.partition),
      prompt_(prompt) {
  prompt_.tokens = chain_.tokens();
}

Lease::~Lease() {
  restore_.reset();
  if (sequence_ != nullptr) cache_.drop(*sequence_);
}

void Lease::prepare(bool may_wait) {
  if (!restore_) {
    cache_.match_conversation(prompt_, match_);
    const double timeout = cache_.search_timeout(prompt_, match_);
    write_status_->turn = next_turn();
    sequence_ = cache_.acquire(prompt_, match_, write_status_);
    if (sequence_ == nullptr) return;
    resident_ = length();
    restore_ = cache_.start_restore(*sequence_, prompt_, chain_, timeout);
  }
  if (!restore_->advance(may_wait)) return;
  become_ready(std::move(restore_->result()));
  restore_.reset();
}

/// A conversation is named after the first of its prompts that this process served.
Turn Lease::next_turn() const {
  static std::atomic<std::uint64_t> turns = 0;  // Several models may share a store.
  if (!match_.summary || !match_.summary->was_served_here()) {
    return {store::short_key(chain_.point(chain_.length())), ++turns};
  }
  const Turn last = match_.summary->write_status->turn;
  return prompt_.is_background || prompt_.preempted_at ? last : Turn{last.conversation, ++turns};
}

void Lease::become_ready(Restored restored) {
  cache_.learn_summaries(restored, prompt_, match_);
  const ConversationMatch match = std::exchange(match_, {});
  reused_ = length();
  if (!prompt_.preempted_at) {
    report_.reused = reused_;
    report_.source = restored.source;
    report_.miss = cache_.explain(prompt_, chain_, match, restored);
  } else if (reused_ < *prompt_.preempted_at) {
    report_.miss = cache_.explain(prompt_, chain_, match, restored);
    if (report_.miss) report_.warnings.push_back(report_.miss->detail);
  } else if (const auto known = std::min<std::uint32_t>(reused_, prompt_.given().size());
             known > *prompt_.preempted_at) {
    // Another request has read on in this prompt meanwhile.
    if (report_.reused == 0) report_.source = restored.source;
    report_.reused += known - *prompt_.preempted_at;
  }
  report_.warnings.insert(report_.warnings.end(), restored.warnings.begin(),
                          restored.warnings.end());
  late_ = std::move(restored.late);
  ready_ = true;
  if (!prompt_.cacheable) return sequence_->windows().set_places({});
  planner_ = cache_.plan_resume_points(*sequence_, prompt_, match, restored,
                                       std::max(resident_, restored.reach));
}

/// The turn went on without the tiers. By now they may have said that it need not have prefilled so
/// much.
void Lease::take_late_answer() {
  const std::unique_ptr<Search> search = std::move(late_);
  if (!search || report_.miss ||
      search->answer().wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    return;
  }
  report_.miss = cache_.explain_late_answer(prompt_, reused_, search->answer().get());
}

std::uint32_t Lease::max_chunk() const {
  return planner_ ? planner_->max_chunk() : std::numeric_limits<std::uint32_t>::max();
}

void Lease::share_up_to(std::uint32_t position) {
  if (planner_) planner_->share_up_to(position);
}

bool Lease::reserve(std::uint32_t count, std::uint32_t shown) {
  sequence_->windows().set_shown(shown);
  return cache_.reserve(*sequence_, prompt_, count);
}

void Lease::advance(std::span<const Token> tokens) {
  const std::uint32_t before = length();
  sequence_->append(tokens, true);
  if (planner_) planner_->note_step(before);
}

void Lease::commit(std::uint32_t shown, std::string_view reply, bool has_ended) {
  ready_ = false;
  restore_.reset();
  if (sequence_ == nullptr) return;
  take_late_answer();
  if (!prompt_.cacheable) return cache_.drop(*std::exchange(sequence_, nullptr));
  const std::uint32_t end = std::min(shown, length());
  report_.conversation = write_status_->turn.conversation;
  if (has_ended && context_.store != nullptr && !prompt_.is_background) {
    const Key last_page = page_before(sequence_->chain(), end).value_or(Key{});
    context_.store->end_turn(
        {write_status_->turn, prompt_.partition.owner(), last_page, end, report_.ending});
  }
  if (!planner_ || length() == reused_) {
    sequence_->truncate(end);
    return cache_.release(*std::exchange(sequence_, nullptr));
  }

  const std::uint32_t resumes_at = planner_->finish(end);
  sequence_->truncate(end);
  const PageChain kept = sequence_->chain();
  const auto summary = std::make_shared<ConversationSummary>(
      ConversationSummary::of(context_.options.identity, prompt_, kept.tokens(), reply));
  if (end < prompt_.input_end()) summary->unfinished = report_.miss;
  cache_.publish(*sequence_, *planner_, summary);
  cache_.release(*std::exchange(sequence_, nullptr));
  cache_.maintain();
  wrote_ = true;
  if (resumes_at > 0) warn_if_not_kept(kept, resumes_at);
}

void Lease::discard() {
  restore_.reset();
  late_.reset();
  if (planner_) {
    cache_.discard(*sequence_, *planner_, reused_);
  } else {
    cache_.drop(*sequence_);
  }
  sequence_ = nullptr;
}

/// Warns of what is known at once. Failed writes are known only later.
void Lease::warn_if_not_kept(const PageChain& kept, std::uint32_t end) {
  const std::size_t bytes =
      context_.bytes_of(page_start(end)) + context_.point_bytes(end) +
      context_.window_bytes_of(page_start(end) -
                               page_start(end - std::min(end, context_.window())));
  const bool resident = cache_.can_resume_at(kept, end);
  const std::string subject =
      fmt::format("this conversation ({} tokens, {})", end, format_size(bytes));
  if (context_.store == nullptr) {
    if (resident) return;
    unkept_ = subject +
              " does not fit in memory.cache and there is no tier, so its next turn reads it "
              "again; raise memory.cache, or add a tier to use.tiers";
    return;
  }
  const TierStatus& tier = *std::ranges::max_element(context_.tiers, {}, &TierStatus::capacity);
  if (bytes <= tier.capacity) return;
  unkept_ = fmt::format(
      "{} is too large for every tier, so {}; raise plugin.{}.size, which is {}", subject,
      resident ? "an eviction or a restart loses it" : "its next turn reads it again", tier.name,
      format_size(tier.capacity));
}

bool Lease::is_saved() {
  was_awaited_ = true;
  if (!wrote_ || (write_status_->pending == 0 && !cache_.is_behind())) return true;
  if (context_.store == nullptr) return false;
  const WriteProgress progress = context_.store->progress(write_status_->mark);
  if (cache_.is_behind()) return progress.behind.size() == context_.tiers.size();
  if (!progress.is_near) return progress.is_delayed;
  // Unless every turn is to be saved, all that there is to wait for is a warning.
  return context_.persist_every() > 0 &&
         (!progress.is_at_risk || context_.search_seconds > kQuickSearchSeconds);
}

/// With cache.persist_every of 0, a client takes an answered turn for saved.
void Lease::warn_if_at_risk() {
  if (!wrote_ || !was_awaited_ || context_.store == nullptr || context_.persist_every() > 0) return;
  const WriteProgress progress = context_.store->progress(write_status_->mark);
  if (!progress.is_at_risk && !cache_.is_behind()) return;
  unkept_ = fmt::format(
      "this turn is not saved yet, so a crash now would lose it in spite of cache.persist_every: "
      "writes to {} are behind; put a faster tier first in use.tiers",
      progress.behind.empty() ? "the tiers" : join(progress.behind, " and "));
}

void Lease::close(bool for_client) {
  if (!unkept_ && write_status_->fault) {
    unkept_ = "this conversation could not be written: " + *write_status_->fault;
  }
  if (!unkept_) warn_if_at_risk();
  if (unkept_) report_.warnings.push_back(*unkept_);
  write_status_->reply_sent = true;
  if (for_client) cache_.count(report_, prompt_.partition.owner());
}

}  // namespace reprise::cache
