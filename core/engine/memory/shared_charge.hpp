#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "core/engine/memory/ledger.hpp"

namespace reprise {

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
