#include "core/chat/compress/idle_work.hpp"

#include <chrono>
#include <utility>

namespace reprise::compress {
namespace {

/// Also the pause before each task, in which a client that has its next request ready sends it.
constexpr std::chrono::milliseconds kIdlePoll{50};
constexpr std::size_t kMostTasks = 16;

}  // namespace

IdleWork::IdleWork(std::function<bool()> idle, std::size_t memory)
    : idle_(std::move(idle)), memory_(memory), thread_([this] { run(); }) {}

void IdleWork::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void IdleWork::add(Task task, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  tasks_.push_front({std::move(task), bytes});
  std::size_t count = 0;
  for (std::size_t total = 0; count < tasks_.size() && count < kMostTasks; ++count) {
    total += tasks_[count].bytes;
    if (total > memory_) break;
  }
  tasks_.resize(count);
  wake_.notify_one();
}

void IdleWork::run() {
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [&] { return stopping_ || !tasks_.empty(); });
    if (wake_.wait_for(lock, kIdlePoll, [&] { return stopping_.load(); })) return;
    if (tasks_.empty() || !idle_()) continue;
    Waiting next = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    bool interrupted = false;
    next.task([&] { return interrupted = interrupted || stopping_ || !idle_(); });
    lock.lock();
    if (interrupted) tasks_.push_back(std::move(next));
  }
}

}  // namespace reprise::compress
