#include "core/lib/threads/work_queue.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <thread>
#include <vector>

namespace reprise {

/// Asio's thread_pool hangs in its constructor if the system refuses one of its later threads.
struct WorkQueue::Pool {
  ~Pool() {
    keeps_running.reset();
    for (std::thread& thread : threads) thread.join();
  }

  boost::asio::io_context tasks;
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> keeps_running{
      tasks.get_executor()};
  std::vector<std::thread> threads;
};

WorkQueue::WorkQueue(std::size_t threads) : pool_(std::make_unique<Pool>()) {
  while (pool_->threads.size() < threads) {
    pool_->threads.emplace_back([&tasks = pool_->tasks] { tasks.run(); });
  }
}

WorkQueue::~WorkQueue() = default;

void WorkQueue::enqueue(std::function<void()> task) {
  boost::asio::post(pool_->tasks, std::move(task));
}

}  // namespace reprise
