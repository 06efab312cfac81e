#include "core/engine/cache/cache.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <thread>
#include <utility>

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
  const auto resident_points = resident_points_.along(chain, longest);
  return resident_points.empty() ? 0 : resident_points.rbegin()->first;
}

bool Cache::is_resident_turn(const PromptView& prompt) const {
  return search_timeout(prompt, conversations_.closest(prompt)) != kNever;
}

/// How many seconds the prompt waits for the tiers before it goes on from what is resident.
double Cache::search_timeout(const PromptView& prompt,
                             const ConversationIndex::Match& match) const {
  if (!match.summary || !match.summary->write_status || has_later_replies(prompt, *match.summary))
    return kNever;
  const bool is_next = match.follows || match.continued;
  const std::uint32_t most = std::min(match.common, prompt.limit());
  if ((!is_next && !last_reply(prompt)) ||
      resident(prompt) < (context_.hybrid() ? match.summary->last_resume_point(most) : most)) {
    return kNever;
  }
  // A raw prompt does not show whether it holds another server's turn, and an edit may return to a
  // branch that only a tier has.
  return is_next && prompt.conversation != nullptr ? kQuickSearchSeconds : kDistantSearchSeconds;
}

void Cache::maintain() {
  bool done = write_back_.poll();
  bool pages_done = true;
  const double now = context_.now();
  next_due_ = expire(now);
  for (ResidentSequence& sequence : resident_set_.sequences()) {
    if (!write_back_.save_pages(sequence, kPagesAtOnce)) {
      pages_done = false;
    } else if (closing_ || sequence.due_at <= now) {
      done = write_back_.persist(sequence) && done;
    }
    next_due_ = std::min(next_due_, sequence.due_at);
  }
  // What is evicted goes to the store after the pages that it depends on.
  const bool trimmed = pages_done && resident_set_.trim() && trim_resume_points(closing_ && done);
  behind_ = !done || !trimmed;

  const std::lock_guard lock(status_mutex_);
  status_.sequences = resident_set_.finished();
  status_.tokens = resident_set_.tokens();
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
  double earliest = std::min(resident_points_.expire(now - age), conversations_.expire(now - age));
  for (auto next = resident_set_.sequences().begin(); next != resident_set_.sequences().end();) {
    ResidentSequence& sequence = *next++;
    if (sequence.leased) continue;
    if (sequence.last_used < now - age) {
      resident_set_.drop(sequence);
    } else {
      earliest = std::min(earliest, sequence.last_used);
    }
  }
  return earliest + age;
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
  return behind_ || !write_back_.idle() ? 0 : std::max(0.0, next_due_ - context_.now());
}

void Cache::close() {
  if (context_.store == nullptr) return;
  Store& store = *context_.store;
  closing_ = true;
  // The fast tiers get everything first, as a supervisor may not wait for the slow ones.
  for (maintain(); behind_; maintain()) std::this_thread::sleep_for(kPauseForRoom);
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
               report.miss ? report.miss->detail : ""},
              kRecentRequests);
  if (!report.miss) return;
  MissTotal& total = status_.misses[report.miss->reason];
  ++total.requests;
  total.read += report.read;
  note_recent(recent_[owner].recent_misses, *report.miss);
}

}  // namespace reprise::cache
