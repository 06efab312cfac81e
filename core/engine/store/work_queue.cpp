#include "core/engine/store/work_queue.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

namespace reprise::store {

struct WorkQueue::Pool : boost::asio::thread_pool {
  using thread_pool::thread_pool;
};

WorkQueue::WorkQueue(std::size_t threads) : pool_(std::make_unique<Pool>(threads)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): threads that cannot be joined leave no way on.
WorkQueue::~WorkQueue() { pool_->join(); }

void WorkQueue::enqueue(std::function<void()> task) { boost::asio::post(*pool_, std::move(task)); }

}  // namespace reprise::store
