#include "core/server/http/slow_work.hpp"

#include <system_error>
#include <utility>

namespace reprise {

SlowWork::~SlowWork() {
  std::unique_lock lock(mutex_);
  ended_.wait(lock, [this] { return threads_.empty(); });
  lock.unlock();
  if (last_ended_.joinable()) last_ended_.join();
}

void SlowWork::run(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(task));
  if (threads_.size() >= most_threads_) return;
  const auto thread = threads_.emplace(threads_.end());
  try {
    *thread = std::thread(&SlowWork::work, this, thread);
  } catch (const std::system_error&) {
    threads_.erase(thread);
    if (!threads_.empty()) return;
    waiting_.pop_back();
    throw;
  }
}

void SlowWork::work(Threads::iterator self) {
  std::unique_lock lock(mutex_);
  while (!waiting_.empty()) {
    std::function<void()> task = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    task();
    task = nullptr;  // What it holds may take a while to free, or start another task.
    lock.lock();
  }
  std::thread before = std::exchange(last_ended_, std::move(*self));
  threads_.erase(self);
  ended_.notify_all();
  lock.unlock();
  if (before.joinable()) before.join();
}

}  // namespace reprise
