// A pool of threads for calls that may block. It keeps Asio, which is slow to compile, in one file.
#pragma once

#include <cstddef>
#include <functional>
#include <future>
#include <memory>
#include <type_traits>

namespace reprise {

/// Starts tasks in the order of posting. Any thread may post. The destructor finishes them all.
class WorkQueue {
 public:
  explicit WorkQueue(std::size_t threads);
  ~WorkQueue();

  /// The future gives the task's result or exception, and may keep what the task has captured.
  template <class Task>
  std::future<std::invoke_result_t<Task>> post(Task task) {
    auto packaged =
        std::make_shared<std::packaged_task<std::invoke_result_t<Task>()>>(std::move(task));
    auto result = packaged->get_future();
    enqueue([packaged = std::move(packaged)] { (*packaged)(); });
    return result;
  }

 private:
  struct Pool;

  void enqueue(std::function<void()> task);

  std::unique_ptr<Pool> pool_;
};

}  // namespace reprise
