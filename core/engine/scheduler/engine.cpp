#include "core/engine/scheduler/engine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "core/engine/scheduler/request.hpp"
#include "core/engine/scheduler/scheduler.hpp"

namespace reprise {
namespace {

/// The store signals only through futures, so they are looked at this often while nothing else
/// runs.
constexpr double kPollSeconds = 0.0005;
constexpr double kLongestSleep = 3600;

bool is_last(const ReplyEvent& event) {
  return std::holds_alternative<ReplyEnd>(event) || std::holds_alternative<ReplyFailure>(event);
}

}  // namespace

class Engine::Impl {
 public:
  Impl(Runner& runner, TokenText text, Options options)
      : capacity_(runner.capacity()),
        slots_(options.slots),
        most_unfinished_(std::size_t{options.slots} + options.queue),
        cache_(runner, std::move(options.cache)),
        scheduler_(
            runner, cache_, std::move(text),
            {options.slots, std::move(options.end_tokens), {}, options.drafter, options.encoder}),
        thread_([this] { serve(); }) {}

  ~Impl() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_one();
    thread_.join();
  }

  CancelFlag submit(Request request, ReplySink sink) {
    check_request(request, capacity_);
    auto cancelled = std::make_shared<std::atomic<bool>>(false);
    Submission submission{std::move(request), std::move(sink), cancelled};
    const std::lock_guard lock(mutex_);
    if (!submission.request.background)
      submission.sink = count_in_queue(std::move(submission.sink), submission.request.is_admitted);
    inbox_.push_back(std::move(submission));
    wake_.notify_one();
    return cancelled;
  }

  bool has_free_slot() const { return unfinished_ < slots_; }
  CacheStatus status(std::string_view owner) const { return cache_.status(owner); }
  EngineStatus activity() const { return scheduler_.status(); }

  void wake() {
    woken_ = true;
    wake_.notify_one();
  }

 private:
  /// Requires mutex_. The place is free before the client hears of the end, so that its next
  /// request finds it.
  ReplySink count_in_queue(ReplySink sink, bool is_admitted) {
    if (unfinished_ >= most_unfinished_ && !is_admitted) {
      throw QueueFull(
          fmt::format("the queue is full, with {} requests running or waiting; try again later, or "
                      "raise server.queue",
                      most_unfinished_));
    }
    ++unfinished_;
    return [this, client = std::move(sink)](ReplyEvent event) {
      if (is_last(event)) --unfinished_;
      client(std::move(event));
    };
  }

  void serve() {
    bool busy = false;
    while (true) {
      const double pause = std::clamp(scheduler_.idle() ? cache_.seconds_until_due() : 0,
                                      kPollSeconds, kLongestSleep);
      std::unique_lock lock(mutex_);
      if (!busy) {
        wake_.wait_for(lock, std::chrono::duration<double>(pause),
                       [this] { return woken_.exchange(false) || stopping_ || !inbox_.empty(); });
      }
      std::vector<Submission> arrivals = std::exchange(inbox_, {});
      const bool stopping = stopping_;
      lock.unlock();

      if (stopping && arrivals.empty() && scheduler_.idle()) return cache_.close();
      for (Submission& submission : arrivals) scheduler_.add(std::move(submission));
      if (stopping) {
        scheduler_.cancel_all();
      } else {
        busy = scheduler_.step();
      }
    }
  }

  const Capacity capacity_;
  const std::size_t slots_;
  const std::size_t most_unfinished_;
  std::atomic<std::size_t> unfinished_ = 0;  ///< It rises only under mutex_.
  std::atomic<bool> woken_ = false;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Submission> inbox_;  ///< Guarded by mutex_.
  bool stopping_ = false;          ///< Guarded by mutex_.

  // These two belong to thread_, but for their `status` functions.
  cache::Cache cache_;
  Scheduler scheduler_;
  std::thread thread_;  ///< It comes last, so that it starts when the rest is ready.
};

Engine::Engine(Runner& runner, TokenText text, Options options)
    : impl_(std::make_unique<Impl>(runner, std::move(text), std::move(options))) {}

Engine::~Engine() = default;

CancelFlag Engine::submit(Request request, ReplySink sink) {
  return impl_->submit(std::move(request), std::move(sink));
}

bool Engine::has_free_slot() const { return impl_->has_free_slot(); }

CacheStatus Engine::status(std::string_view owner) const { return impl_->status(owner); }

EngineStatus Engine::activity() const { return impl_->activity(); }

void Engine::wake() { impl_->wake(); }

}  // namespace reprise
