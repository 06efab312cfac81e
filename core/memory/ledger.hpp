// The memory of a running server: what the plan set aside, and what is drawn on it.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/base/error.hpp"
#include "core/memory/plan.hpp"

namespace reprise {

/// The message has the sum and the ways out. Nothing was charged.
class OverLimit : public Error {
 public:
  using Error::Error;
};

/// Any thread may call it. Make it with std::make_shared: its charges keep it alive.
class Ledger : public std::enable_shared_from_this<Ledger> {
 public:
  /// The bytes go back when its last copy ends.
  using Charge = std::shared_ptr<void>;

  explicit Ledger(std::uint64_t limit, bool allow_over_limit = false);

  /// Of two with one name the first counts: the second has seen less free memory.
  void add_device(const Device& device);
  /// Adds the devices, and what was charged so far beyond the fixed bytes of its owner's consumer.
  void add_to(MemoryNeeds& needs) const;
  /// Sets aside the terms of a plan that was made after `add_to`.
  void adopt(const MemoryNeeds& needs, const MemoryPlan& plan);

  /// Call it before allocating. It draws on what the plan set aside for `owner` on that device,
  /// and then on what the plan left over. Throws OverLimit.
  [[nodiscard]] Charge charge(const std::string& owner, const std::string& device,
                              std::uint64_t bytes);
  /// The most that `owner` could hold in the host's memory, if it gave all back first.
  std::uint64_t most_for(const std::string& owner) const;

  /// The host's first, then each device's.
  std::vector<Account> accounts() const;

 private:
  std::string known(const std::string& device) const;
  Term& term_of(const std::string& owner, const std::string& device);

  mutable std::mutex mutex_;
  std::uint64_t limit_;
  bool allow_over_limit_;
  std::uint64_t allowed_ = 0;  ///< The total of a plan that was allowed over the limit.
  std::vector<Device> devices_;
  std::vector<Term> terms_;
};

}  // namespace reprise
