// Threads for work that may wait. Asio's pool has a fixed size, and keeps the stacks of idle
// threads.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

namespace reprise {

/// Gives each task a thread of its own, so that one which waits or takes long holds up no other.
/// A thread ends with its work, and gives its stack back. Any thread may call.
class SlowWork {
 public:
  /// Beyond `most_threads` at once, tasks wait for their turn.
  explicit SlowWork(std::size_t most_threads) : most_threads_(most_threads) {}
  /// Waits for all tasks.
  ~SlowWork();

  /// It does not wait, and `task` must not throw. Throws std::system_error if there is no thread
  /// and the system gives none.
  void run(std::function<void()> task);

 private:
  using Threads = std::list<std::thread>;

  void work(Threads::iterator self);

  const std::size_t most_threads_;
  std::mutex mutex_;
  std::condition_variable ended_;
  std::deque<std::function<void()>> waiting_;
  Threads threads_;
  std::thread last_ended_;  ///< The next to end joins it.
};

}  // namespace reprise
