// The memory of a running server: what the plan set aside, and what is drawn on it.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>
#include "core/engine/memory/plan.hpp"
#include "core/lib/base/error.hpp"

namespace reprise {

/// The message has the sum and the ways out. Nothing was charged.
class OverLimit : public Error {
 public:
  using Error::Error;
};

/// The terms on which one payer may borrow the backend's pool. The functions get totals, are called
/// under the ledger's lock from any thread, and must not wait for the engine.
struct Credit {
  std::string borrower;
  /// The pool's own need: only charges that are brief may leave it less.
  std::uint64_t floor_bytes = 0;
  /// Makes sure that so many bytes are unused and stay so. False, and nothing changes, if they are
  /// not free. Fewer than before never fails.
  std::function<bool(std::uint64_t bytes)> lend;
  /// Asks that so many be freed, at the cost of what is only cached. 0 ends that.
  std::function<void(std::uint64_t bytes)> want;
};

/// Any thread may call it. Make it with std::make_shared: its charges keep it alive.
class Ledger : public std::enable_shared_from_this<Ledger> {
 public:
  /// The bytes go back when its last copy ends.
  using Charge = std::shared_ptr<void>;
  using Timeout = std::chrono::milliseconds;
  /// A brief charge ends whatever the engine does. A lasting one may wait for the engine, so it
  /// never takes what the engine needs to go on.
  enum class Span { brief, lasting };

  explicit Ledger(std::uint64_t limit, bool allow_over_limit = false);

  /// Of two with one name the first counts: the second has seen less free memory.
  void add_device(const Device& device);
  /// Adds the devices, and what was charged so far beyond the fixed bytes of its payer's consumer.
  void add_to(MemoryNeeds& needs) const;
  /// Sets aside the terms of a plan that was made after `add_to`.
  void adopt(const MemoryNeeds& needs, const MemoryPlan& plan);
  /// After `adopt`. A pool on a device is never lent. Once the credit is set to nothing, its
  /// functions are not called again.
  void set_credit(std::optional<Credit> credit);

  /// Call it before allocating. It draws on what the plan set aside for `payer` on that device,
  /// then on what the plan left over, and for the borrower then on what is free in the pool. It
  /// never waits. Throws OverLimit.
  [[nodiscard]] Charge charge(const std::string& payer, const std::string& device,
                              std::uint64_t bytes, Span span = Span::brief);
  /// Charges on the host as `charge` does, but waits for brief charges to end, and for the borrower
  /// has the pool freed meanwhile. It throws at once if that could not be enough beside the lasting
  /// charges and the brief ones of `held` bytes that the caller keeps while it waits.
  [[nodiscard]] Charge await(const std::string& payer, std::uint64_t bytes, Timeout timeout,
                             Span span = Span::brief, std::uint64_t held = 0);
  /// For a caller that cannot wait: has the pool freed for a lasting charge while the result lasts.
  /// Null if that could not be enough.
  [[nodiscard]] std::shared_ptr<void> want(const std::string& payer, std::uint64_t bytes);
  /// The most that `payer` could hold in the host's memory, if it gave all back first.
  std::uint64_t most_for(const std::string& payer, Span span = Span::brief) const;

  /// The host's first, then each device's. The pool's terms are less by what is lent.
  std::vector<Account> accounts() const;

 private:
  struct Draw {
    std::string payer;
    std::string device;
    std::uint64_t bytes = 0;
    Span span = Span::brief;
  };

  void give_back(const Draw& draw);

  // These need the mutex held.
  std::string known(const std::string& device) const;
  Term& term_of(const std::string& payer, const std::string& device);
  bool borrows(const std::string& payer) const { return credit_ && credit_->borrower == payer; }
  void check_span(const Draw& draw);
  std::uint64_t room_for(const std::string& payer, Span span) const;
  std::uint64_t lendable() const;
  std::uint64_t shortfall(std::uint64_t more = 0);
  void note_loan(std::uint64_t bytes);
  void press_wants();
  Charge take(const Draw& draw);

  mutable std::mutex mutex_;
  std::condition_variable freed_;
  std::uint64_t limit_;
  bool allow_over_limit_;
  std::uint64_t allowed_ = 0;  ///< The total of a plan that was allowed over the limit.
  std::vector<Device> devices_;
  std::vector<Term> terms_;

  std::optional<Credit> credit_;
  std::uint64_t lent_ = 0;
  std::uint64_t untrimmed_ = 0;         ///< Given back, and maybe still in the heap.
  std::multiset<std::uint64_t> wants_;  ///< The bytes of the borrower's charges that wait.
};

/// Lasting room that its holders use one at a time, so that it is charged once for them all. Any
/// thread may call it.
class SharedCharge {
 public:
  /// A charge of `bytes` at least: one that is held already, or else the one that `make` gives.
  template <class Make>
  Ledger::Charge at_least(std::uint64_t bytes, Make make) {
    {
      const std::lock_guard lock(mutex_);
      std::erase_if(held_, [](const auto& entry) { return entry.second.expired(); });
      if (const auto found = held_.lower_bound(bytes); found != held_.end()) {
        if (Ledger::Charge charge = found->second.lock()) return charge;
      }
    }
    Ledger::Charge charge = make();
    const std::lock_guard lock(mutex_);
    held_[bytes] = charge;
    return charge;
  }

 private:
  std::mutex mutex_;
  std::map<std::uint64_t, std::weak_ptr<void>> held_;
};

}  // namespace reprise
