// Templates come with downloaded models and run on what clients send, so all their work is bounded.
#pragma once

#include <cstddef>
#include <utility>

#include "core/lib/jinja/fault.hpp"

namespace reprise::jinja {

inline constexpr std::size_t kMiB = 1 << 20;
inline constexpr std::size_t kMaxSourceBytes = kMiB;
inline constexpr std::size_t kMaxNameBytes = 256;
inline constexpr int kMaxSyntaxDepth = 64;        ///< Blocks and brackets inside each other.
inline constexpr int kMaxExpressionHeight = 256;  ///< Operators applied to each other's results.
/// Blocks and expressions, through all calls. They must fit in 512 KiB, a thread's stack on macOS.
inline constexpr int kMaxRunDepth = 512;
inline constexpr int kMaxValueDepth = 200;
inline constexpr std::size_t kMaxRange = 100'000;  ///< As in Jinja's sandbox.
inline constexpr std::size_t kMaxTextBytes = 64 * kMiB;
inline constexpr std::size_t kMaxHeldBytes = 512 * kMiB;
inline constexpr std::size_t kMaxSteps = 100'000'000;

/// While it lives, counts the steps and the memory that this thread spends on values. It must
/// outlive the values that are made meanwhile.
class Budget {
 public:
  explicit Budget(std::size_t max_steps = kMaxSteps)
      : max_steps_(max_steps), outer_(std::exchange(current_, this)) {}
  ~Budget() { current_ = outer_; }
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  /// A step is about the work of evaluating one node.
  static void spend(std::size_t steps = 1) {
    if (current_ == nullptr) return;
    current_->steps_ += steps;
    if (current_->steps_ > current_->max_steps_) {
      over_limit("the work", current_->max_steps_, "steps");
    }
  }

  /// For bytes that are copied or compared in bulk.
  static void spend_on_bytes(std::size_t bytes) { spend(1 + bytes / 64); }

 private:
  friend class Holding;

  static inline thread_local Budget* current_ = nullptr;
  std::size_t max_steps_;
  std::size_t steps_ = 0;
  std::size_t held_ = 0;
  Budget* outer_;
};

/// Memory that counts against the budget until its owner is destroyed.
class Holding {
 public:
  Holding() = default;
  Holding(Holding&& other) noexcept
      : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
  Holding& operator=(Holding&&) = delete;
  ~Holding() {
    if (budget_ != nullptr) budget_->held_ -= bytes_;
  }

  /// Call it before allocating.
  void add(std::size_t bytes) {
    if (budget_ == nullptr) return;
    if (bytes > kMaxHeldBytes - budget_->held_) {
      over_limit("the memory in use", kMaxHeldBytes / kMiB, "MiB");
    }
    budget_->held_ += bytes;
    bytes_ += bytes;
  }

 private:
  Budget* budget_ = Budget::current_;
  std::size_t bytes_ = 0;
};

/// Counts one level of a recursion for as long as it lives.
class Level {
 public:
  Level(int& depth, int limit, std::string_view what, int line = 0) : depth_(depth) {
    if (depth_ >= limit) over_limit(what, limit, "levels", line);
    ++depth_;
  }
  ~Level() { --depth_; }
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;

 private:
  int& depth_;
};

}  // namespace reprise::jinja
