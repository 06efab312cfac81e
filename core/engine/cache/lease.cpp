#include "core/engine/cache/lease.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "core/engine/cache/reasons.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::cache {

Lease::Lease(Cache& cache, const PromptView& prompt, Report& report)
    : cache_(cache),
      context_(cache.context_),
      report_(report),
      chain_(context_.root, prompt.tokens, prompt.pictures, prompt.partition),
      prompt_(prompt) {
  prompt_.tokens = chain_.tokens();
}

Lease::~Lease() {
  restore_.reset();
  if (sequence_ != nullptr) cache_.resident_set_.drop(*sequence_);
}

void Lease::prepare(bool may_wait) {
  if (!restore_) {
    const ConversationIndex::Match match = cache_.conversations_.closest(prompt_);
    const double timeout = cache_.search_timeout(prompt_, match);
    sequence_ = cache_.resident_set_.lease(prompt_, match.follows ? match.summary.get() : nullptr);
    if (sequence_ == nullptr) return;
    // Pages that the last turn failed to write have not gone missing.
    if (sequence_->write_status && sequence_->write_status->fault) sequence_->stored.clear();
    sequence_->chain.expect(prompt_.pictures);
    sequence_->cacheable = prompt_.cacheable;
    sequence_->write_status = write_status_;
    resident_ = length();
    Search::Query query{.limit = prompt_.limit(), .touch = prompt_.cacheable};
    query.summaries = summary_keys(prompt_);
    if (timeout != kNever) query.summaries = {query.summaries.back()};
    restore_.emplace(context_, cache_.resident_set_, *sequence_, chain_,
                     cache_.resident_points_.along(chain_, prompt_.limit()), std::move(query),
                     timeout);
  }
  if (!restore_->advance(may_wait)) return;
  become_ready(std::move(restore_->result()));
  restore_.reset();
}

void Lease::become_ready(Restored restored) {
  learn_summaries(restored);
  const ConversationIndex::Match match = cache_.conversations_.closest(prompt_);
  std::optional<Miss> miss = explain(context_, prompt_, chain_, match, restored);
  reused_ = length();
  late_ = std::move(restored.late);
  if (!prompt_.preempted_at) {
    report_.reused = reused_;
    report_.source = restored.source;
    report_.miss = std::move(miss);
  } else if (reused_ < *prompt_.preempted_at) {
    report_.warnings.push_back(fmt::format(
        "the request was set aside while memory.live was full, and {} tokens were read again{}",
        *prompt_.preempted_at - reused_, miss ? ": " + miss->detail : ""));
    report_.miss = Miss{miss && is_loss(*miss) ? miss->reason : "evicted", report_.warnings.back()};
  }
  report_.warnings.insert(report_.warnings.end(), restored.warnings.begin(),
                          restored.warnings.end());
  ready_ = true;
  if (!prompt_.cacheable) return;

  if (context_.hybrid() && restored.point &&
      cache_.resident_points_.has_room(restored.point->size)) {
    cache_.resident_points_.add({point_info(context_, chain_, length()), *restored.point},
                                write_status_);
  }
  planner_.emplace(context_, cache_.resident_points_, *sequence_, prompt_, match,
                   std::max(resident_, restored.reach));
}

void Lease::learn_summaries(Restored& restored) {
  const bool was_known = cache_.conversations_.knows(summary_keys(prompt_).front());
  const bool is_lost = !was_known && (restored.summaries.empty() ||
                                      restored.summary_loss.kind == Loss::Kind::damaged);
  if (cache_.conversations_.learn(std::move(restored.summaries), prompt_, context_.now())) {
    context_.has_peers = true;
  }
  if (!is_lost || restored.summary_loss.kind == Loss::Kind::unknown) return;
  restored.summary_loss.detail.insert(0, "the record of its last turn was lost: ");
  if (restored.summary_loss.kind == Loss::Kind::damaged) {
    restored.warnings.push_back(restored.summary_loss.detail);
  }
}

/// The turn went on without the tiers. By now they may have said that it need not have read so
/// much.
void Lease::take_late_answer() {
  const std::unique_ptr<Search> search = std::move(late_);
  if (!search || report_.miss ||
      search->answer().wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    return;
  }
  std::uint32_t known = 0;
  for (const ConversationSummary& summary : search->answer().get().summaries) {
    if (!cache_.conversations_.is_ours(summary)) continue;
    known = std::max(
        known, summary.last_resume_point(summary.common(prompt_.tokens.first(prompt_.limit()))));
  }
  if (known <= reused_ + kClosingTokens) return;
  report_.miss = Miss{"served_elsewhere",
                      fmt::format("another server had read {} more of its tokens, but the tiers "
                                  "were too slow to say so",
                                  known - reused_)};
}

std::uint32_t Lease::max_chunk() const {
  return planner_ ? planner_->max_chunk() : std::numeric_limits<std::uint32_t>::max();
}

void Lease::share_up_to(std::uint32_t position) {
  if (planner_) planner_->share_up_to(position);
}

bool Lease::reserve(std::uint32_t count) {
  // Reading makes states faster than a slow tier takes them. Decoding makes none until its end.
  if (length() < prompt_.input_end() && prompt_.cacheable && !cache_.resident_points_.has_room(0))
    return false;
  return cache_.resident_set_.reserve(*sequence_, count);
}

void Lease::advance(std::span<const Token> tokens) {
  const std::uint32_t before = length();
  sequence_->chain.append(tokens);
  if (planner_) planner_->note_prefill(before);
}

void Lease::commit(std::uint32_t shown, std::string_view reply) {
  ready_ = false;
  restore_.reset();
  if (sequence_ == nullptr) return;
  take_late_answer();
  if (!prompt_.cacheable) return cache_.resident_set_.drop(*std::exchange(sequence_, nullptr));
  const std::uint32_t end = std::min(shown, length());
  if (!planner_ || length() == reused_) {
    sequence_->truncate(end);
    return cache_.resident_set_.release(*std::exchange(sequence_, nullptr));
  }

  const std::uint32_t resumes_at = planner_->finish(end);
  sequence_->truncate(end);
  const PageChain kept = sequence_->chain;
  const auto summary = std::make_shared<ConversationSummary>(
      ConversationSummary::of(context_.options.identity, prompt_, kept.tokens(), reply));
  summary->known_since = context_.now();
  if (end < prompt_.input_end()) summary->unfinished = report_.miss;
  planner_->publish(summary, cache_.conversations_);
  cache_.write_back_.save_summary(*summary, write_status_);
  cache_.resident_set_.release(*std::exchange(sequence_, nullptr));
  cache_.maintain();
  wrote_ = true;
  if (resumes_at > 0) warn_if_not_kept(kept, resumes_at);
}

void Lease::discard() {
  restore_.reset();
  late_.reset();
  if (planner_) {
    std::vector<Key> keys = planner_->made();
    const auto pages = sequence_->chain.pages().subspan(reused_ / kPageTokens);
    keys.insert(keys.end(), pages.rbegin(), pages.rend());
    for (const Key& key : keys) {
      cache_.resident_points_.drop(key);
      if (context_.store != nullptr) context_.store->remove(key);
    }
    // Or the next turn would be told that more memory would have helped.
    cache_.conversations_.forget(prompt_.partition, sequence_->chain.tokens());
  }
  cache_.resident_set_.drop(*std::exchange(sequence_, nullptr));
}

/// For what is known at once. Failed writes are known only later.
void Lease::warn_if_not_kept(const PageChain& kept, std::uint32_t end) {
  const std::size_t bytes = context_.bytes_of(page_start(end)) + context_.point_bytes(end);
  const bool resident =
      cache_.resident_set_.holds(prompt_.partition, kept.tokens().first(end)) &&
      (!context_.hybrid() || cache_.resident_points_.find(kept.point(end)) != nullptr);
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
  if (!wrote_ || (write_status_->pending == 0 && !cache_.behind_)) return true;
  if (context_.store == nullptr) return false;
  const WriteProgress progress = context_.store->progress(write_status_->mark);
  if (cache_.behind_) return progress.behind.size() == context_.tiers.size();
  if (!progress.is_near) return progress.is_delayed;
  // Unless every turn is to be saved, all that there is to wait for is a warning.
  return context_.persist_every() > 0 &&
         (!progress.is_at_risk || context_.search_seconds > kQuickSearchSeconds);
}

/// With cache.persist_every of 0, a client takes an answered turn for saved.
void Lease::warn_if_at_risk() {
  if (!wrote_ || !was_awaited_ || context_.store == nullptr || context_.persist_every() > 0) return;
  const WriteProgress progress = context_.store->progress(write_status_->mark);
  if (!progress.is_at_risk && !cache_.behind_) return;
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
