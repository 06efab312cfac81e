// The caller describes a job, and then fills queues with the numbers of its tasks. A worker reads
// the description only after it has taken a number: from then on the job cannot end without it. So
// a worker may be any number of jobs late, and the caller never has to know who has seen one.
#include "thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <reprise/error.hpp>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include "arithmetic.hpp"
#include "kernels/kernels.hpp"

namespace reprise::cpu {
namespace {

using std::chrono::microseconds;

/// Some processors fetch cache lines in pairs, and Apple's are this long.
constexpr std::size_t kApart = 2 * kCacheLine;

struct Patience {
  microseconds spin;
  microseconds yield;  ///< Until then it lets other threads run; after that it sleeps.
};
/// Long enough to stay awake while a token is sampled.
constexpr Patience kForJob = {microseconds(50), microseconds(1000)};
/// The caller does not yield, which would cost it a time slice while others wait for its next job.
constexpr Patience kForTasks = {microseconds(200), microseconds(200)};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

class alignas(kApart) TaskQueue {
 public:
  /// The numbers are below 2^31.
  void fill(Range tasks) {
    word_.store(std::uint64_t{tasks.end} << 32 | tasks.first, std::memory_order_release);
  }

  std::optional<std::size_t> take() {
    // Looking first leaves an empty queue's line in every cache.
    if (!next_in(word_.load(std::memory_order_relaxed))) return {};
    return next_in(word_.fetch_add(1, std::memory_order_acquire));
  }

 private:
  static std::optional<std::size_t> next_in(std::uint64_t word) {
    const auto next = static_cast<std::uint32_t>(word);
    return next < word >> 32 ? std::optional<std::size_t>(next) : std::nullopt;
  }

  std::atomic<std::uint64_t> word_ = 0;
};

/// Sleep until a condition holds. That must be of atomics, in sequentially consistent order.
class alignas(kApart) Sleepers {
 public:
  template <class Condition>
  void sleep_until(Condition holds) {
    std::unique_lock lock(mutex_);
    woken_.wait(lock, [&] {
      any_.store(true);
      return holds();
    });
  }

  /// Call it when the condition has come to hold. It costs one load if nobody sleeps.
  void wake() {
    if (!any_.load()) return;
    {
      const std::lock_guard lock(mutex_);
      any_.store(false);
    }
    woken_.notify_all();
  }

 private:
  std::atomic<bool> any_ = false;
  std::mutex mutex_;
  std::condition_variable woken_;
};

struct Upcoming {
  std::span<const std::byte> weights = {};
  std::size_t fetched = 0;  ///< Of each stream.

  /// False when there is enough: half of the smallest second-level cache.
  bool fetch_more() {
    constexpr std::size_t kMostBytes = std::size_t{128} << 10;
    if (fetched >= std::min(weights.size(), kMostBytes) / kWeightStreams) return false;
    for (std::size_t stream = 0; stream < kWeightStreams; ++stream)
      __builtin_prefetch(&weights[weights.size() / kWeightStreams * stream + fetched], 0, 2);
    fetched += kCacheLine;
    return true;
  }
};

class ThreadPool final : public Workers {
 public:
  ThreadPool(std::size_t count, std::shared_ptr<const Numa> numa)
      : Workers(count, std::move(numa)), queues_(count), own_(count) {
    for (std::size_t worker = 0; worker < count; ++worker)
      own_[worker].victims = stealing_order(worker);
    try {
      for (std::size_t worker = 1; worker < count; ++worker)
        threads_.emplace_back([this, worker] { on_node(worker, [&] { serve(worker); }); });
    } catch (const std::system_error& error) {
      stop();
      throw sdk::Failure("the system refused " + std::to_string(count) + " threads (" +
                         error.what() + "); lower the backend's `threads`");
    }
  }

  ~ThreadPool() override { stop(); }

  void enter(Callback<> body) const override {
    const std::lock_guard turn(turn_);
    on_node(0, body);
  }

  void prefetch(std::size_t worker, std::span<const std::byte> memory) const override {
    own_[worker].upcoming = {memory};
  }

 private:
  /// What one worker alone uses.
  struct alignas(kApart) Own {
    std::vector<std::size_t> victims;
    Upcoming upcoming;
    std::uint64_t begun = 0;  ///< The number of the last job for which it has called `begin`.
  };

  /// The caller writes it between jobs. Workers watch `notice`, and get the rest in the same line.
  struct alignas(kApart) Current {
    /// Twice the job's number, plus one if its tasks are owned.
    std::atomic<std::uint64_t> notice = 0;
    std::uint64_t number = 0;
    Job job;
  };
  static constexpr std::uint64_t kStop = UINT64_MAX;

  void on_node(std::size_t worker, Callback<> body) const {
    if (numa() == nullptr) return body();
    numa()->run_on(node_of(worker), body);
  }

  void stop() {
    current_.notice.store(kStop);
    idle_.wake();
    for (std::thread& thread : threads_) thread.join();
  }

  void run(const Job& job) const override {
    if (job.tasks <= 1 || count() == 1) {
      attempt([&] { job.begin(0); });
      for (std::size_t i = 0; i < job.tasks; ++i) attempt([&] { job.task(i, 0); });
    } else {
      const std::uint64_t notice = announce(job);
      begin(0);
      work(0, notice);
      wait(0, kForTasks, caller_, [&] { return unfinished_.load() == 0; });
    }
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  std::uint64_t announce(const Job& job) const {
    current_.job = job;
    const std::uint64_t notice = 2 * ++current_.number + (job.is_owned ? 1 : 0);
    unfinished_.store(job.tasks, std::memory_order_relaxed);
    if (!job.is_owned) common_.fill({0, job.tasks});
    for (std::size_t worker = 0; job.is_owned && worker < count(); ++worker)
      queues_[worker].fill(share(job.tasks, {worker, worker + 1}));
    current_.notice.store(notice);
    idle_.wake();
    return notice;
  }

  void serve(std::size_t worker) const {
    for (std::uint64_t seen = 0;;) {
      wait(worker, kForJob, idle_, [&] { return current_.notice.load() != seen; });
      seen = current_.notice.load();
      if (seen == kStop) return;
      work(worker, seen);
    }
  }

  void work(std::size_t worker, std::uint64_t notice) const {
    if (notice % 2 == 0) return drain(common_, worker);
    for (const std::size_t owner : own_[worker].victims) {
      // In a later job it must start with its own tasks.
      if (current_.notice.load(std::memory_order_relaxed) != notice) return;
      drain(queues_[owner], worker);
    }
  }

  void drain(TaskQueue& queue, std::size_t worker) const {
    std::size_t done = 0;
    for (; const std::optional<std::size_t> index = queue.take(); ++done) {
      begin(worker);
      attempt([&] { current_.job.task(*index, worker); });
    }
    if (done > 0 && unfinished_.fetch_sub(done) == done) caller_.wake();
  }

  void begin(std::size_t worker) const {
    if (std::exchange(own_[worker].begun, current_.number) == current_.number) return;
    attempt([&] { current_.job.begin(worker); });
  }

  template <class Body>
  void attempt(Body body) const {
    try {
      body();
    } catch (...) {
      const std::lock_guard lock(failure_mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
  }

  template <class Condition>
  void wait(std::size_t worker, Patience patience, Sleepers& sleepers, Condition holds) const {
    // Decoding is bound by memory, which would otherwise stand still at every barrier.
    for (Upcoming& upcoming = own_[worker].upcoming; upcoming.fetch_more();) {
      if (holds()) return;
    }
    if (holds()) return;
    const auto start = std::chrono::steady_clock::now();
    for (auto now = start; now - start < patience.yield; now = std::chrono::steady_clock::now()) {
      if (now - start >= patience.spin) std::this_thread::yield();
      for (int spin = 0; spin < 32; ++spin) {
        if (holds()) return;
        relax();
      }
    }
    sleepers.sleep_until(holds);
  }

  mutable Current current_;
  mutable TaskQueue common_;
  mutable Sleepers idle_;
  mutable Sleepers caller_;
  alignas(kApart) mutable std::atomic<std::size_t> unfinished_ = 0;
  alignas(kApart) mutable std::vector<TaskQueue> queues_;
  mutable std::vector<Own> own_;
  mutable std::mutex turn_;
  mutable std::mutex failure_mutex_;
  mutable std::exception_ptr failure_;  ///< The caller reads it only when no task runs.
  std::vector<std::thread> threads_;
};

}  // namespace

std::shared_ptr<const Workers> make_thread_pool(std::size_t count,
                                                std::shared_ptr<const Numa> numa) {
  return std::make_shared<const ThreadPool>(count, std::move(numa));
}

}  // namespace reprise::cpu
