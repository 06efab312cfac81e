// A thread that works only while the server has nothing else to do. Unlike a thread pool it runs
// the newest task first, forgets old ones, and takes up again a task that a request has
// interrupted.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace reprise::compress {

class IdleWork {
 public:
  /// A task should return as soon as `interrupted` gives true, and is then run again later.
  using Task = std::function<void(const std::function<bool()>& interrupted)>;

  /// `idle` returns whether the server has nothing to do. The thread polls it while tasks wait.
  IdleWork(std::function<bool()> idle, std::size_t memory);
  ~IdleWork() { stop(); }

  /// Interrupts the task that runs, and waits for it. No other will run.
  void stop();

  /// Queues a task that holds `bytes`. The oldest are forgotten when there are more than 16, or
  /// they hold more than `memory` between them.
  void add(Task task, std::size_t bytes);

 private:
  struct Waiting {
    Task task;
    std::size_t bytes = 0;
  };

  void run();

  std::function<bool()> idle_;
  std::size_t memory_;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;  ///< Guards the tasks.
  std::condition_variable wake_;
  std::deque<Waiting> tasks_;
  std::thread thread_;
};

}  // namespace reprise::compress
