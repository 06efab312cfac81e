// A thread that works only while the server has nothing else to do.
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
  /// Its argument says whether it should return at once. If so, it is run again later.
  using Task = std::function<void(const std::function<bool()>& interrupted)>;

  IdleWork(std::function<bool()> idle, std::size_t memory);
  ~IdleWork() { stop(); }

  /// Interrupts the task that runs, and waits for it. No other will run.
  void stop();

  /// The newest runs first. The oldest are forgotten when they hold too many bytes between them.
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
