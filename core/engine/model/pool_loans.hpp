// The part of a backend's pool that is lent, so that its memory can serve something else.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <utility>

namespace reprise {

/// It stands between a borrower, who lends and wants, and the engine, which does without what is
/// withheld and frees what is wanted. All counts are tokens, in whole grains, and are totals. Any
/// thread may call, and no call waits for a step.
class PoolLoans {
 public:
  /// Calls the backend's `withhold`, and returns false if sequences leave too few tokens.
  using Withhold = std::function<bool(std::uint64_t tokens)>;

  explicit PoolLoans(Withhold withhold) : withhold_(std::move(withhold)) {}

  /// Sets how many tokens are lent. It returns false, and changes nothing, if sequences leave too
  /// few. Lending fewer than before never fails.
  bool lend(std::uint64_t tokens) {
    const std::lock_guard lock(mutex_);
    if (tokens > withheld_ && !hold(tokens)) return false;
    lent_ = tokens;
    settle();
    return true;
  }

  /// Has so many tokens withheld as soon as they are free, ready to be lent. Wanting 0 ends that.
  void want(std::uint64_t tokens) {
    const std::lock_guard lock(mutex_);
    wanted_ = tokens;
    settle();
  }

  /// Withholds what is wanted if that is free by now. Returns it if it is not, and else 0.
  std::uint64_t unmet_want() {
    const std::lock_guard lock(mutex_);
    settle();
    return wanted_ > withheld_ ? wanted_ : 0;
  }

  std::uint64_t withheld() const { return withheld_; }
  /// Returns whether any were withheld at some time since the last call.
  bool was_lent() {
    const std::lock_guard lock(mutex_);
    return std::exchange(was_lent_, withheld_ > 0);
  }

 private:
  bool hold(std::uint64_t tokens) {
    if (tokens != withheld_ && !withhold_(tokens)) return false;
    withheld_ = tokens;
    was_lent_ = was_lent_ || tokens > 0;
    return true;
  }

  void settle() {
    if (!hold(std::max(lent_, wanted_))) hold(lent_);
  }

  Withhold withhold_;
  std::mutex mutex_;
  std::uint64_t lent_ = 0;
  std::uint64_t wanted_ = 0;
  bool was_lent_ = false;
  std::atomic<std::uint64_t> withheld_ = 0;
};

}  // namespace reprise
