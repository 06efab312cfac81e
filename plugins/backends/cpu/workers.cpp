#include "workers.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <optional>

namespace reprise::cpu {

struct Workers::Arena {
  std::optional<tbb::global_control> oversubscription;
  tbb::task_arena threads;
};

std::size_t Workers::available() { return tbb::info::default_concurrency(); }

Workers::Workers(std::size_t count) : count_(count), arena_(std::make_unique<Arena>()) {
  // TBB would quietly stop at the number of processors.
  if (count > available()) {
    arena_->oversubscription.emplace(tbb::global_control::max_allowed_parallelism, count);
  }
  arena_->threads.initialize(static_cast<int>(count));
}

Workers::~Workers() = default;

void Workers::enter(const std::function<void()>& body) { arena_->threads.execute(body); }

void Workers::for_each(std::size_t tasks,
                       const std::function<void(std::size_t, std::size_t)>& task) const {
  // Tasks last microseconds. One TBB task a thread, and a shared counter, cost less than stealing.
  alignas(64) std::atomic<std::size_t> next = 0;
  const auto drain = [&](std::size_t worker) {
    for (std::size_t i = 0; (i = next.fetch_add(1, std::memory_order_relaxed)) < tasks;) {
      task(i, worker);
    }
  };
  const std::size_t workers = std::min(tasks, count_);
  if (workers <= 1) return drain(0);
  tbb::parallel_for(std::size_t{0}, workers, drain, tbb::simple_partitioner());
}

}  // namespace reprise::cpu
