// The progress of work on many bytes, such as a download or the loading of weights, for people.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

namespace reprise {

/// Shows one piece of work on standard error, unless the log hides information. On a terminal that
/// is a bar below the log's lines, which is erased at the end. Elsewhere it is a line of the log
/// for each tenth, or each minute, but at most one in five seconds. Any thread may call it.
class ByteProgress {
 public:
  using Clock = std::chrono::steady_clock;

  /// Work on fewer bytes than this comes and goes without a word.
  static constexpr std::uint64_t kSmallest = 1 << 20;

  /// `what` is such as "downloading". The `done` bytes do not count for the rate.
  ByteProgress(std::string what, std::uint64_t total, std::uint64_t done = 0);
  ByteProgress(const ByteProgress&) = delete;
  ByteProgress& operator=(const ByteProgress&) = delete;
  ~ByteProgress();

  /// Says how many bytes are done in all, which may be fewer than before.
  void update(std::uint64_t done, Clock::time_point now = Clock::now());
  /// Says that so many more are done.
  void add(std::uint64_t bytes);
  /// Logs how far the work is, and its rate.
  void report() const;

  /// A part of the work, whose bytes count once however often they are gone through.
  class Share {
   public:
    /// Adds `bytes` to the total of `whole`. It must come before the work starts.
    void join(const std::shared_ptr<ByteProgress>& whole, std::uint64_t bytes);
    /// Does nothing unless it has joined a whole that still lives.
    void add(std::uint64_t bytes);

   private:
    std::weak_ptr<ByteProgress> whole_;
    std::uint64_t size_ = 0;
    std::atomic<std::uint64_t> done_ = 0;
  };

  /// While one lives, the bar is off the screen, so that a line can be written in its place.
  class Hidden {
   public:
    Hidden();
    ~Hidden();

   private:
    std::lock_guard<std::mutex> lock_;
  };

 private:
  void show(Clock::time_point now);
  std::string figures(Clock::time_point now) const;

  const std::string what_;
  const bool is_bar_;
  const Clock::time_point start_ = Clock::now();

  mutable std::mutex mutex_;  ///< Guards all that follows.
  std::uint64_t total_;
  std::uint64_t first_;
  std::uint64_t done_;
  std::uint64_t shown_ = first_;
  Clock::time_point shown_at_ = start_;
};

}  // namespace reprise
