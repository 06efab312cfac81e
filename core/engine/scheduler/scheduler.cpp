#include "core/engine/scheduler/scheduler.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <iterator>
#include <stdexcept>
#include <utility>

#include "core/engine/cache/prompt.hpp"

namespace reprise {
namespace {

/// So every running job is sure of a token, a row and a recurrent state in every step.
std::uint32_t most_slots(const Capacity& capacity) {
  const std::uint32_t most = std::min(capacity.step_tokens, capacity.step_outputs);
  return capacity.state_bytes > 0 ? std::min(most, capacity.state_slots) : most;
}

/// Returns whether `next` is the turn that `ahead` was to prepare for, or a later one.
bool overtakes(const cache::PromptView& next, const cache::PromptView& ahead) {
  const std::size_t count = ahead.boundaries.size();
  const std::size_t last_part = count >= 2 ? ahead.boundaries[count - 2] : ahead.input_end();
  return next.partition == ahead.partition && common_prefix(next.tokens, ahead.tokens) >= last_part;
}

}  // namespace

Scheduler::Scheduler(Runner& runner, cache::Cache& cache, TokenText text, Options options)
    : cache_(cache),
      context_{runner.capacity(),          std::move(text), std::move(options.end_tokens),
               std::move(options.console), options.encoder, options.drafter},
      slots_(std::min(options.slots, most_slots(context_.capacity))),
      batcher_(runner, options.drafter, context_) {
  if (slots_ == 0) throw std::invalid_argument("the scheduler needs at least one slot");
  if (slots_ < options.slots) {
    context_.console.write(log::Level::warning,
                           fmt::format("server.slots is {}, but a step of this backend serves {}",
                                       options.slots, slots_));
  }
  context_.text.size = std::min<std::size_t>(context_.text.size, context_.capacity.vocabulary);
}

void Scheduler::add(Submission submission) {
  if (submission.request.background) {
    background_.emplace_back(std::move(submission), context_, 0);
    if (background_.size() > slots_) background_.front().cancel();
  } else {
    const Job& job = waiting_.emplace_back(std::move(submission), context_, ++added_);
    for (Job& ahead : background_) {
      if (overtakes(job.prompt(), ahead.prompt())) ahead.cancel();
    }
  }
  retire(background_);
}

bool Scheduler::step() {
  end_cancelled();
  sweep();
  preempt_to_fit();
  for (Job& job : running_) prepare(job);
  admit();
  const bool stepped = batcher_.step(running_, is_answer_near());
  cache_.maintain();
  const std::size_t before = running_.size();
  retire(running_);
  if (batcher_.lacked_memory()) cache_.make_way();
  if (cache_.take_exhaustion() && !running_.empty()) relieve(stepped);
  sweep();
  return stepped || running_.size() < before;
}

void Scheduler::end_cancelled() {
  for (auto* jobs : {&running_, &waiting_, &background_}) {
    for (Job& job : *jobs) {
      const bool in_the_way = jobs == &running_ && job.background() && !waiting_.empty();
      if (job.cancel_requested() || in_the_way) job.cancel();
    }
  }
}

void Scheduler::cancel_all() {
  for (auto* jobs : {&running_, &waiting_, &background_}) {
    for (Job& job : *jobs) job.cancel();
  }
  sweep(false);
}

void Scheduler::retire(std::list<Job>& jobs) {
  for (auto next = jobs.begin(); next != jobs.end();) {
    const auto job = next++;
    if (!job->done()) continue;
    ending_.splice(ending_.end(), jobs, job);
    last_end_ = context_.console.now();
    open_slots_ = std::min(open_slots_ + 1, slots_);
  }
}

void Scheduler::sweep(bool may_hold) {
  for (auto* jobs : {&running_, &waiting_, &background_}) retire(*jobs);
  publish();  // A client that hears of its end finds itself counted.
  ending_.remove_if([may_hold](Job& job) { return job.deliver(may_hold); });
}

void Scheduler::publish() {
  const std::lock_guard lock(status_mutex_);
  status_ = context_.counts;
  status_.running = running_.size() - std::ranges::count_if(running_, &Job::background);
  status_.waiting = waiting_.size();
  constexpr std::size_t kListedWaiting = 32;
  for (const auto* jobs : {&running_, &waiting_}) {
    for (const Job& job : *jobs) {
      if (status_.live.size() == slots_ + kListedWaiting) return;
      if (!job.background()) status_.live.push_back(job.progress());
    }
  }
}

EngineStatus Scheduler::status() const {
  const std::lock_guard lock(status_mutex_);
  return status_;
}

/// The tiers are heard only between steps. So a request would wait out a long step at its start, at
/// each batch of its pages and at its end, for answers that take a millisecond.
bool Scheduler::is_answer_near() const {
  const Console::Time now = context_.console.now();
  const std::chrono::duration<double> since_end = now - last_end_;
  if (!ending_.empty() && since_end.count() < cache::kQuickSearchSeconds) return true;
  // A restore that takes longer gains little by it, and the processor would stand idle.
  return now - last_start_ < std::chrono::milliseconds(500) &&
         std::ranges::any_of(running_, [](const Job& it) { return !it.ready() && !it.stalled(); });
}

/// A restore may wait for the tiers only while that delays nobody.
void Scheduler::prepare(Job& job) {
  if (job.ready()) return;
  job.attempt([&] { job.prepare(std::ranges::none_of(running_, &Job::ready)); });
}

/// The pool holds a whole context, but for brief loans, so the oldest job always goes on. One that
/// was preempted fits again only when another job or a loan has ended, so jobs do not take turns at
/// being restored.
void Scheduler::preempt_to_fit() {
  const Capacity& capacity = context_.capacity;
  while (running_.size() > 1 && pool_demand(running_, capacity) > capacity.usable_tokens())
    preempt_newest();
}

void Scheduler::preempt_newest() {
  const auto newest = std::ranges::max_element(running_, {}, &Job::number);
  newest->preempt();
  waiting_.splice(waiting_.begin(), running_, newest);
}

/// A job fails only if it was refused while alone, and not just the room for its drafts.
void Scheduler::relieve(bool stepped) {
  if (running_.size() > 1) {
    preempt_newest();
  } else if (open_slots_ == 1 && !stepped) {
    running_.front().fail(fmt::format(
        "the device is out of memory for this request of {} tokens; close other programs that use "
        "it, shorten the conversation, or hold keys and values in fewer bits (use.kv)",
        running_.front().tokens().size()));
  }
  open_slots_ = running_.size();
}

void Scheduler::admit() {
  waiting_.sort([](const Job& one, const Job& other) { return one.number() < other.number(); });
  for (auto next = waiting_.begin(); next != waiting_.end() && running_.size() < open_slots_;) {
    const auto job = next++;
    if (fits(*job)) {
      if (!awaits_prefix(*job)) start(waiting_, job);
    } else if (job->was_preempted() || fits(*job, job->number())) {
      break;  // Any more that passed it would evict its pages, or could keep it out for ever.
    }
  }
  bypass_stalled();
  // Those that wait for a slot or for room will want such a place too.
  if (context_.capacity.state_bytes > 0 || context_.capacity.window > 0) {
    for (const Job& job : waiting_) awaits_prefix(job);
  }
  if (running_.empty() && waiting_.empty() && !background_.empty()) {
    start(background_, background_.begin());
  }
}

/// Jobs that wait for a slow tier give their slots to those that need no tier.
void Scheduler::bypass_stalled() {
  const auto stalled = [this] { return std::ranges::find_if(running_, &Job::stalled); };
  for (auto next = waiting_.begin(); next != waiting_.end() && stalled() != running_.end();) {
    const auto job = next++;
    if (!job->is_resident_turn(cache_) || awaits_prefix(*job)) continue;
    const auto has_place = [&] { return running_.size() < open_slots_ && fits(*job); };
    for (auto other = stalled(); !has_place() && other != running_.end(); other = stalled()) {
      other->yield_slot();
      waiting_.splice(waiting_.begin(), running_, other);
    }
    if (has_place()) start(waiting_, job);
  }
}

void Scheduler::start(std::list<Job>& queue, std::list<Job>::iterator job) {
  job->attempt([&] {
    last_start_ = context_.console.now();
    job->start(cache_);
    running_.splice(running_.end(), queue, job);
    prepare(*job);
  });
}

/// Counts the running jobs whose numbers are below `before`, and nothing for the replies to come.
bool Scheduler::fits(const Job& job, std::uint64_t before) const {
  const Capacity& capacity = context_.capacity;
  std::uint64_t taken = 0;
  for (const Job& other : running_) {
    if (other.number() < before) taken += capacity.in_grains(other.pool_tokens());
  }
  return taken == 0 || taken + capacity.in_grains(job.pool_tokens()) <= capacity.usable_tokens();
}

/// Returns whether a running job is about to prefill a good part of this one's prompt. If so, it is
/// asked to leave a place to resume from.
bool Scheduler::awaits_prefix(const Job& job) {
  const cache::PromptView prompt = job.prompt();
  const auto wanted = prompt.tokens.first(prompt.limit());
  Job* leader = nullptr;
  std::size_t coming = cache::kFewTokens - 1;
  for (Job& other : running_) {
    if (other.done() || !other.prompt().cacheable || (other.ready() && !other.is_prefilling()))
      continue;
    if (other.prompt().partition != prompt.partition) continue;
    const std::size_t common = common_prefix(wanted, other.prompt().tokens);
    if (common <= coming) continue;
    coming = common;
    leader = &other;
  }
  if (leader == nullptr || (leader->ready() && leader->lease().length() >= coming) ||
      coming <= cache_.resident(prompt)) {
    return false;
  }
  if (leader->ready()) leader->lease().share_up_to(coming);
  return true;
}

}  // namespace reprise
