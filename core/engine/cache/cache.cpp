#include "core/engine/cache/cache.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <thread>
#include <utility>

#include "core/engine/cache/explainer.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::cache {
namespace {

/// Bounds the pause between two steps when a sequence's writes have fallen behind.
constexpr std::size_t kPagesAtOnce = 16;
constexpr std::chrono::microseconds kPauseForRoom(500);
/// A prompt that may have been read elsewhere gives a distant tier the time to say so.
constexpr double kDistantSearchSeconds = 0.5;
constexpr std::size_t kRecentEvents = 16;
constexpr std::size_t kRecentRequests = 32;

template <class Event>
void note_recent(std::vector<Event>& events, Event event, std::size_t most = kRecentEvents) {
  events.insert(events.begin(), std::move(event));
  if (events.size() > most) events.pop_back();
}

}  // namespace

Cache::Cache(Runner& runner, CacheOptions options, Clock clock)
    : context_(runner, std::move(options), std::move(clock)),
      conversations_(context_.options.identity, context_.options.summary_bytes),
      resident_points_(context_),
      write_back_(context_, resident_points_, conversations_),
      resident_set_(context_, write_back_) {}

std::uint32_t Cache::resident(const PromptView& prompt) const {
  const std::uint32_t longest = resident_set_.longest(prompt);
  if (!context_.hybrid()) return longest;
  const PageChain chain(context_.root, prompt.tokens.first(longest), prompt.pictures,
                        prompt.partition);
  const auto points = resident_points_.along(chain, longest);
  return points.empty() ? 0 : points.rbegin()->first;
}

bool Cache::is_resident_turn(const PromptView& prompt) const {
  return search_timeout(prompt, conversations_.closest(prompt)) != kNever;
}

double Cache::search_timeout(const PromptView& prompt, const ConversationMatch& match) const {
  const PromptOutline* const outline = prompt.outline.get();
  const ConversationSummary* const summary = match.summary.get();
  if (summary == nullptr || !summary->was_served_here()) return kNever;
  if (outline != nullptr && summary->outline && outline->has_later_replies(*summary)) return kNever;
  const bool is_next = match.follows || match.continued;
  if (!is_next && (outline == nullptr || !outline->has_replies)) return kNever;
  const std::uint32_t most = std::min(match.common, prompt.limit());
  if (resident(prompt) < (context_.hybrid() ? summary->last_resume_point(most) : most)) {
    return kNever;
  }
  // A raw prompt does not show whether it holds another server's turn, and an edit may return to a
  // branch that only a tier has.
  return is_next && outline != nullptr ? kQuickSearchSeconds : kDistantSearchSeconds;
}

ResidentSequence* Cache::acquire(const PromptView& prompt, const ConversationMatch& match,
                                 std::shared_ptr<WriteStatus> write_status) {
  return resident_set_.lease(prompt, match.follows ? match.summary.get() : nullptr,
                             std::move(write_status));
}

std::unique_ptr<Restore> Cache::start_restore(ResidentSequence& sequence, const PromptView& prompt,
                                              const PageChain& chain, double timeout) {
  // A resident turn is in a hurry, and needs only news of its own branch.
  const std::span<const Key> keys = timeout == kNever ? prompt.keys : prompt.keys.last(1);
  Search::Query query{.limit = prompt.limit(),
                      .summaries = std::vector<Key>(keys.begin(), keys.end()),
                      .outline = prompt.outline};
  if (prompt.cacheable) query.user = sequence.write_status()->turn;
  return std::make_unique<Restore>(context_, resident_set_, sequence, chain,
                                   resident_points_.along(chain, prompt.limit()), std::move(query),
                                   timeout);
}

void Cache::learn_summaries(Restored& restored, const PromptView& prompt,
                            ConversationMatch& match) {
  Loss& loss = restored.summary_loss;
  const bool is_lost = !conversations_.knows(prompt.keys.front()) &&
                       (restored.summaries.empty() || loss.kind == Loss::Kind::damaged);
  conversations_.refresh(match, prompt);
  if (conversations_.learn(std::move(restored.summaries), prompt, match, context_.now())) {
    has_peers_ = true;
  }
  conversations_.refresh(match, prompt);
  if (!is_lost || loss.kind == Loss::Kind::unknown) return;
  loss.detail.insert(0, "the record of its last turn was lost: ");
  if (loss.kind == Loss::Kind::damaged) restored.warnings.push_back(loss.detail);
}

std::optional<Miss> Cache::explain(const PromptView& prompt, const PageChain& chain,
                                   const ConversationMatch& match, const Restored& restored) const {
  if (context_.options.explainer == nullptr) return std::nullopt;
  ReuseFacts facts{.prompt = prompt,
                   .match = match,
                   .model = context_.options.identity,
                   .is_hybrid = context_.hybrid(),
                   .reused = restored.position,
                   .unusable = restored.fault,
                   .summary_loss = restored.summary_loss,
                   .slowest_tier = context_.tiers.empty() ? nullptr : &context_.tiers.back(),
                   .tiers_were_late = restored.late != nullptr,
                   .has_peers = has_peers_};
  if (match.summary) {
    const std::uint32_t most = std::min(match.common, prompt.limit());
    facts.expected =
        std::max(context_.hybrid() ? 0 : page_start(most), match.summary->last_resume_point(most));
  }
  const bool has_pages = restored.reach >= page_start(facts.expected);
  facts.lacks_window = has_pages && restored.window_gap;
  if (facts.reused < facts.expected && context_.store != nullptr) {
    Key key = has_pages ? chain.point(facts.expected) : chain.pages()[restored.reach / kPageTokens];
    if (has_pages && restored.window_gap) key = window_key(chain.pages()[*restored.window_gap]);
    facts.missing = context_.store->loss(key);
  }
  return context_.options.explainer->explain(facts);
}

std::unique_ptr<ResumePointPlanner> Cache::plan_resume_points(ResidentSequence& sequence,
                                                              const PromptView& prompt,
                                                              const ConversationMatch& match,
                                                              const Restored& restored,
                                                              std::uint32_t known) {
  if (context_.hybrid() && restored.point && resident_points_.has_room(restored.point->size)) {
    resident_points_.add(
        {point_info(context_, sequence.chain(), sequence.length()), *restored.point},
        sequence.write_status());
  }
  return std::make_unique<ResumePointPlanner>(context_, resident_points_, sequence, prompt, match,
                                              known);
}

bool Cache::reserve(ResidentSequence& sequence, const PromptView& prompt, std::uint32_t count) {
  // Prefill makes points faster than a slow tier takes them. Decoding makes none until its end.
  const bool makes_points = sequence.length() < prompt.input_end() && prompt.cacheable;
  if (makes_points && !resident_points_.has_room(0)) return false;
  return resident_set_.reserve(sequence, count) && resident_set_.reserve_window(sequence, count);
}

std::optional<Miss> Cache::explain_late_answer(const PromptView& prompt, std::uint32_t reused,
                                               const Search::Answer& answer) const {
  if (context_.options.explainer == nullptr) return std::nullopt;
  const std::span<const Token> wanted = prompt.tokens.first(prompt.limit());
  std::uint32_t available = 0;
  for (const ConversationSummary& summary : answer.summaries) {
    if (!conversations_.is_ours(summary)) continue;
    available = std::max(available, summary.last_resume_point(summary.common(wanted)));
  }
  return context_.options.explainer->explain_late_answer(reused, available);
}

void Cache::publish(ResidentSequence& sequence, ResumePointPlanner& planner,
                    const std::shared_ptr<ConversationSummary>& summary) {
  summary->known_since = context_.now();
  planner.publish(summary, conversations_);
  write_back_.save_summary(*summary, sequence.write_status());
}

void Cache::discard(ResidentSequence& sequence, const ResumePointPlanner& planner,
                    std::uint32_t start) {
  const PageChain& chain = sequence.chain();
  std::vector<Key> keys = planner.made();
  const auto pages = chain.pages().subspan(start / kPageTokens);
  if (context_.window() > 0) std::ranges::transform(pages, std::back_inserter(keys), window_key);
  keys.insert(keys.end(), pages.rbegin(), pages.rend());
  for (const Key& key : keys) {
    resident_points_.drop(key);
    if (context_.store != nullptr) context_.store->remove(key);
  }
  // Or the next turn would be told that more memory would have helped.
  conversations_.forget(chain.partition(), chain.tokens());
  resident_set_.drop(sequence);
}

bool Cache::can_resume_at(const PageChain& chain, std::uint32_t position) const {
  return resident_set_.holds(chain.partition(), chain.tokens().first(position)) &&
         (!context_.hybrid() || resident_points_.find(chain.point(position)) != nullptr);
}

void Cache::maintain() {
  bool done = write_back_.poll();
  bool pages_done = true;
  const double now = context_.now();
  next_due_ = expire(now);
  for (ResidentSequence& sequence : resident_set_.sequences()) {
    if (!write_back_.save_pages(sequence, kPagesAtOnce)) {
      pages_done = false;
    } else if (is_closing_ || sequence.backlog().due_at() <= now) {
      done = write_back_.persist(sequence) && done;
    }
    next_due_ = std::min(next_due_, sequence.backlog().due_at());
  }
  // What is evicted goes to the store after the pages that it depends on.
  const bool trimmed =
      pages_done && resident_set_.trim() && trim_resume_points(is_closing_ && done);
  is_behind_ = !done || !trimmed;

  const std::lock_guard lock(status_mutex_);
  status_.sequences = resident_set_.finished();
  status_.tokens = resident_set_.tokens();
  status_.window_bytes = resident_set_.window_tokens() * context_.window_bytes_of(1);
  status_.states = resident_points_.size();
  status_.state_bytes = resident_points_.bytes();
  for (Eviction& eviction : resident_set_.take_evictions()) {
    ++status_.evictions;
    std::vector<Eviction>& recent = recent_[eviction.owner].recent_evictions;
    note_recent(recent, std::move(eviction));
  }
}

/// Returns when the next thing will be too old.
double Cache::expire(double now) {
  if (!context_.options.max_age) return kNever;
  const double age = std::chrono::duration<double>(*context_.options.max_age).count();
  return age + std::min({resident_points_.expire(now - age), conversations_.expire(now - age),
                         resident_set_.expire(now - age)});
}

bool Cache::trim_resume_points(bool all) {
  while (resident_points_.size() > 0 && (all || !resident_points_.has_room(0))) {
    const ResumePointCache::Point& victim = resident_points_.victim();
    if (!write_back_.save_point(victim)) return false;
    resident_points_.drop(Key(victim.blob.info.key));
  }
  return true;
}

double Cache::seconds_until_due() const {
  return is_behind_ || !write_back_.idle() ? 0 : std::max(0.0, next_due_ - context_.now());
}

void Cache::close() {
  if (context_.store == nullptr) return;
  Store& store = *context_.store;
  is_closing_ = true;
  // The fast tiers get everything first, as a supervisor may not wait for the slow ones.
  for (maintain(); is_behind_; maintain()) std::this_thread::sleep_for(kPauseForRoom);
  store.await(store.mark());
  if (const WriteProgress progress = store.progress(store.mark()); progress.is_delayed) {
    log::info(fmt::format("waiting for the writes to {}; {}", join(progress.behind, " and "),
                          progress.is_at_risk
                              ? "to stop now would lose them"
                              : "a faster tier has them all, so a second signal loses nothing"));
  }
  do {
    store.flush();
    maintain();
  } while (!write_back_.idle());
  store.flush();
}

CacheStatus Cache::status(std::string_view owner) const {
  const std::lock_guard lock(status_mutex_);
  CacheStatus status = status_;
  if (const auto recent = recent_.find(owner); recent != recent_.end()) {
    status.recent_misses = recent->second.recent_misses;
    status.recent_requests = recent->second.recent_requests;
    status.recent_evictions = recent->second.recent_evictions;
  }
  return status;
}

void Cache::count(const Report& report, const std::string& owner) {
  const std::lock_guard lock(status_mutex_);
  status_.reused += report.reused;
  status_.read += report.read;
  note_recent(recent_[owner].recent_requests,
              {report.miss ? report.miss->reason : "", report.reused, report.read,
               report.miss ? report.miss->detail : "", report.timings},
              kRecentRequests);
  if (!report.miss) return;
  MissTotal& total = status_.misses[report.miss->reason];
  ++total.requests;
  total.read += report.read;
  note_recent(recent_[owner].recent_misses, *report.miss);
}

}  // namespace reprise::cache
