#include "core/engine/scheduler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <stdexcept>
#include <utility>

#include "core/cache/places.hpp"
#include "core/cache/prefix.hpp"

namespace reprise {
namespace {

/// While replies are being written, prompts get this fraction of a step, as each step delays them.
constexpr std::size_t kChunkDivisor = 8;

std::size_t divide_up(std::size_t amount, std::size_t parts) {
  return (amount + parts - 1) / parts;
}

/// So every running job is sure of a token, a row and a recurrent state in every step.
std::uint32_t most_slots(const Capacity& capacity) {
  const std::uint32_t most = std::min(capacity.step_tokens, capacity.step_outputs);
  return capacity.state_bytes > 0 ? std::min(most, capacity.state_slots) : most;
}

/// Runs `work`; if it throws, `job` alone fails.
template <class Work>
void on_behalf_of(Job& job, Work work) {
  try {
    work();
  } catch (const std::exception& error) {
    job.fail(error.what());
  }
}

}  // namespace

Scheduler::Scheduler(Runner& runner, cache::Cache& cache, TokenText text, Options options)
    : runner_(runner),
      cache_(cache),
      context_{runner.capacity(), std::move(text), std::move(options.end_tokens),
               std::move(options.console)},
      slots_(std::min(options.slots, most_slots(context_.capacity))) {
  if (slots_ == 0) throw std::invalid_argument("the scheduler needs at least one slot");
  if (slots_ < options.slots) {
    context_.console.write(log::Level::warning,
                           fmt::format("server.slots is {}, but a step of this backend serves {}",
                                       options.slots, slots_));
  }
  context_.text.size = std::min<std::size_t>(context_.text.size, context_.capacity.vocabulary);
}

void Scheduler::add(Submission submission) {
  waiting_.emplace_back(std::move(submission), context_, ++added_);
}

bool Scheduler::step() {
  for (auto* jobs : {&running_, &waiting_}) {
    for (Job& job : *jobs) {
      if (job.cancel_requested()) job.cancel();
    }
  }
  sweep();
  for (Job& job : running_) prepare(job);
  admit();
  const bool stepped = run(plan());
  cache_.maintain();
  const std::size_t before = running_.size();
  sweep();
  return stepped || running_.size() < before;
}

void Scheduler::cancel_all() {
  for (Job& job : running_) job.cancel();
  for (Job& job : waiting_) job.cancel();
  sweep(false);
}

void Scheduler::sweep(bool may_hold) {
  for (auto* jobs : {&running_, &waiting_}) {
    for (auto next = jobs->begin(); next != jobs->end();) {
      const auto job = next++;
      if (job->done()) ending_.splice(ending_.end(), *jobs, job);
    }
  }
  publish();  // A client that hears of its end finds itself counted.
  ending_.remove_if([may_hold](Job& job) { return job.deliver(may_hold); });
}

void Scheduler::publish() {
  const std::lock_guard lock(status_mutex_);
  status_ = context_.counts;
  status_.running = running_.size();
  status_.waiting = waiting_.size();
}

EngineStatus Scheduler::status() const {
  const std::lock_guard lock(status_mutex_);
  return status_;
}

/// A restore may wait for the tiers only while that delays nobody.
void Scheduler::prepare(Job& job) {
  if (job.ready()) return;
  on_behalf_of(job, [&] { job.prepare(std::ranges::none_of(running_, &Job::ready)); });
}

void Scheduler::admit() {
  for (auto next = waiting_.begin(); next != waiting_.end() && running_.size() < slots_;) {
    const auto job = next++;
    // Smaller requests may not pass one that lacks room, or it could wait for ever.
    if (!fits(*job)) return;
    if (awaits_prefix(*job)) continue;
    on_behalf_of(*job, [&] {
      job->start(cache_);
      running_.splice(running_.end(), waiting_, job);
      prepare(*job);
    });
  }
}

bool Scheduler::fits(const Job& job) const {
  const std::size_t grain = context_.capacity.token_grain;
  std::uint64_t grains = divide_up(job.worst_case(), grain);
  for (const Job& other : running_) grains += divide_up(other.worst_case(), grain);
  return running_.empty() || grains * grain <= context_.capacity.pool_tokens;
}

/// Whether a running job is about to read a good part of this one's prompt.
bool Scheduler::awaits_prefix(const Job& job) {
  const cache::Prompt prompt = job.prompt();
  const auto wanted = prompt.tokens.first(prompt.limit());
  Job* reader = nullptr;
  std::size_t coming = cache::kFewTokens - 1;
  for (Job& other : running_) {
    if (other.done() || !other.prompt().keep || (other.ready() && !other.reading())) continue;
    const std::size_t common = common_prefix(wanted, other.prompt().tokens);
    if (common <= coming) continue;
    coming = common;
    reader = &other;
  }
  if (reader == nullptr || coming <= cache_.resident(prompt)) return false;
  if (reader->ready()) reader->lease().share_up_to(coming);
  return true;
}

std::vector<Scheduler::Share> Scheduler::plan() {
  std::vector<Share> shares;
  std::vector<Job*> readers;
  for (Job& job : running_) {
    if (job.done() || !job.ready()) continue;
    if (job.reading()) {
      readers.push_back(&job);
    } else {
      shares.push_back({&job, 1, 1});
    }
  }
  const Capacity& capacity = context_.capacity;
  std::size_t tokens = capacity.step_tokens - shares.size();
  std::size_t rows = capacity.step_outputs - shares.size();
  if (!shares.empty()) {
    tokens = std::min(tokens, std::max(capacity.step_tokens / kChunkDivisor, readers.size()));
  }

  // Equal parts, so that a long prompt holds up no short one. What the short leave goes to the
  // long.
  std::ranges::stable_sort(readers, {}, [](const Job* job) { return job->unread().size(); });
  std::size_t left = readers.size();
  for (Job* job : readers) {
    std::size_t count = std::min<std::size_t>(
        {job->unread().size(), job->lease().stride(), divide_up(tokens, left)});
    const std::size_t row_limit = rows - (left - 1);
    if (job->rows_for(count) > row_limit) count = row_limit;
    shares.push_back({job, count, job->rows_for(count)});
    tokens -= count;
    rows -= shares.back().rows;
    --left;
  }
  return shares;
}

bool Scheduler::run(std::vector<Share> shares) {
  std::erase_if(shares, [](const Share& share) {
    bool has_room = false;
    on_behalf_of(*share.job, [&] { has_room = share.job->lease().reserve(share.tokens); });
    return !has_room;
  });
  if (shares.empty()) return false;

  std::vector<Feed> feeds;
  try {
    std::size_t rows = 0;
    for (const Share& share : shares) rows += share.rows;
    const std::size_t width = context_.capacity.vocabulary;
    if (logits_.size() < rows * width) logits_ = std::vector<float>(rows * width);
    std::span<float> free = logits_;
    for (const Share& share : shares) {
      feeds.push_back({&share.job->lease().sequence(), share.job->unread().first(share.tokens),
                       free.first(share.rows * width)});
      free = free.subspan(share.rows * width);
    }
    const auto start = std::chrono::steady_clock::now();
    runner_.step(feeds);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    context_.counts.step_seconds += took.count();
  } catch (const std::exception& error) {
    for (const Share& share : shares) share.job->fail(error.what());
    return true;
  }
  for (std::size_t index = 0; index < shares.size(); ++index) {
    Job& job = *shares[index].job;
    on_behalf_of(job, [&] { job.absorb(feeds[index].tokens.size(), feeds[index].logits); });
  }
  return true;
}

}  // namespace reprise
