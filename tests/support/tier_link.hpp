#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "core/engine/store/tier.hpp"

namespace reprise::test {

/// One server's way to a tier, which a test can slow down, stall or cut.
class TierLink final : public Tier {
 public:
  explicit TierLink(std::shared_ptr<Tier> tier) : tier_(std::move(tier)) {}

  std::atomic<int> delay_microseconds = 0;
  std::atomic<bool> is_cut = false;
  std::atomic<int> calls = 0;  ///< Each would be a round trip.

  /// While it is stalled, every call blocks.
  void stall(bool stalled) {
    const std::lock_guard lock(mutex_);
    is_stalled_ = stalled;
    changed_.notify_all();
  }
  /// How many calls are blocked just now.
  int blocked() const { return blocked_; }

  Traits traits() const override { return tier_->traits(); }
  void put(const Key& key, std::span<const std::byte> head, std::span<const std::byte> body,
           double now) override {
    reach().put(key, head, body, now);
  }
  std::optional<Prefix> get(const Key& key, std::uint64_t limit) override {
    return reach().get(key, limit);
  }
  std::vector<std::optional<Prefix>> get_each(std::span<const Key> keys,
                                              std::uint64_t limit) override {
    return reach().get_each(keys, limit);
  }
  std::vector<bool> contains(std::span<const Key> keys) override { return reach().contains(keys); }
  void touch(std::span<const Key> keys, double now) override { reach().touch(keys, now); }
  void remove(const Key& key) override { reach().remove(key); }
  std::vector<Listed> list() override { return reach().list(); }

 private:
  Tier& reach() {
    ++calls;
    std::this_thread::sleep_for(std::chrono::microseconds(delay_microseconds));
    std::unique_lock lock(mutex_);
    if (is_stalled_) {
      ++blocked_;
      changed_.wait(lock, [&] { return !is_stalled_; });
      --blocked_;
    }
    if (is_cut) throw Error("Connection refused");
    return *tier_;
  }

  const std::shared_ptr<Tier> tier_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_stalled_ = false;
  std::atomic<int> blocked_ = 0;
};

/// Stalls a link while it lasts, so that a failed check leaves no thread blocked.
class Stall {
 public:
  explicit Stall(TierLink& link) : link_(link) { link_.stall(true); }
  Stall(const Stall&) = delete;
  ~Stall() { link_.stall(false); }

 private:
  TierLink& link_;
};

}  // namespace reprise::test
