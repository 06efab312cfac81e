// A limit on what is written in an hour, to spare a disk.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>

namespace reprise {

/// Bounds the bytes that are written in any hour, counted by the minute. Any thread may call it.
class WriteBudget {
 public:
  explicit WriteBudget(std::optional<std::uint64_t> hourly) : hourly_(hourly) {}

  std::uint64_t hourly() const { return hourly_.value_or(UINT64_MAX); }

  bool allows(std::uint64_t bytes, double now) {
    const std::lock_guard lock(mutex_);
    // A clock that was set back must not lengthen the hour.
    for (Minute& minute : minutes_) minute.start = std::min(minute.start, now);
    for (; !minutes_.empty() && minutes_.front().start + 3660 <= now; minutes_.pop_front()) {
      spent_ -= minutes_.front().bytes;
    }
    return spent_ + bytes <= hourly();
  }

  void spend(std::uint64_t bytes, double now) {
    const std::lock_guard lock(mutex_);
    if (minutes_.empty() || minutes_.back().start + 60 <= now) minutes_.push_back({now, 0});
    minutes_.back().bytes += bytes;
    spent_ += bytes;
  }

 private:
  struct Minute {
    double start;
    std::uint64_t bytes;
  };

  std::optional<std::uint64_t> hourly_;
  std::mutex mutex_;
  std::deque<Minute> minutes_;
  std::uint64_t spent_ = 0;
};

}  // namespace reprise
