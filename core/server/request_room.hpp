// Puts requests in flight on the ledger. Each call throws ApiError: 413 for a body that could never
// fit, and 429 for one that does not fit now.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "core/engine/request.hpp"
#include "core/memory/ledger.hpp"

namespace reprise {

/// A third of the requests' share is for holding them and the rest for working on them, so that
/// those that were let in can always be worked on. Any thread may call it, and it must outlive its
/// charges.
class RequestRoom {
 public:
  /// For a request from before its body is read until it is answered. It never waits.
  Ledger::Charge to_hold(Ledger& ledger, std::uint64_t body_bytes);

  /// For parsing, rendering and tokenizing it, besides. It waits a while for others to finish that.
  Ledger::Charge to_work(Ledger& ledger, std::string_view body);

 private:
  /// With the mutex held.
  Ledger::Charge counted(Ledger& ledger, std::uint64_t bytes, std::uint64_t& counter);

  std::mutex mutex_;
  std::condition_variable freed_;
  std::uint64_t holding_ = 0;
  std::uint64_t working_ = 0;
};

/// For the log-probabilities that one reply gathers, and the JSON that they become.
class ScoreRoom {
 public:
  explicit ScoreRoom(std::shared_ptr<Ledger> ledger) : ledger_(std::move(ledger)) {}

  void add(std::span<const ScoredToken> scores);

 private:
  std::shared_ptr<Ledger> ledger_;
  std::vector<Ledger::Charge> charges_;
  std::uint64_t needed_ = 0;
  std::uint64_t charged_ = 0;
};

}  // namespace reprise
