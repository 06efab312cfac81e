// Puts requests in flight on the ledger. Each call throws ApiError: 413 for one that could never
// fit, and 429 for one that does not fit now.
//
// A request is charged before it allocates. It draws on the requests' own share, then on what the
// plan left over, and then borrows from the KV pool: free tokens first, then those of finished
// conversations, which go to the tiers. Once the engine has a request, it has the room to finish,
// but for log-probabilities that are not streamed and a stream that its client does not read.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "core/chat/constraint/grammars.hpp"
#include "core/chat/conversation.hpp"
#include "core/chat/service/service_memory.hpp"
#include "core/engine/scheduler/request.hpp"

namespace reprise {

/// At most a third of the requests' room is for their bodies, and the rest for working on them, so
/// that those that were let in can be worked on. Any thread may call it, and it must outlive its
/// charges.
class RequestMemory {
 public:
  /// Charges a request from before its body is read until it is answered. It never waits.
  Ledger::Charge to_hold(Ledger& ledger, std::uint64_t body_bytes);

  /// After `to_hold` has found no room just now: has finished conversations make way while the
  /// result lasts. Null if it is other requests that have the room.
  std::shared_ptr<void> make_way(Ledger& ledger, std::uint64_t body_bytes);

  /// Charges it for parsing, rendering and tokenizing too. It waits a while for others to finish
  /// those.
  Ledger::Charge to_work(Ledger& ledger, std::string_view body);

 private:
  /// The bytes are in the counter until the result ends. It releases the lock.
  std::shared_ptr<void> count(std::uint64_t bytes, std::uint64_t& counter,
                              std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable freed_;
  std::uint64_t holding_ = 0;
  std::uint64_t working_ = 0;
};

/// Does what RequestMemory::to_hold does, on a ledger that is for bodies alone.
Ledger::Charge hold_body(Ledger& bodies, std::uint64_t body_bytes);

/// Charges what a request takes that its body did not foretell. It is for the thread that prepares
/// the request, while the charge of RequestMemory::to_work lasts, and its calls may wait a while.
/// What it has charged ends with it, but for the result of `to_answer`.
class ExtraMemory {
 public:
  /// `memory` must outlive it.
  ExtraMemory(const ServiceMemory& memory, std::string_view body);
  ExtraMemory(const ExtraMemory&) = delete;
  ExtraMemory& operator=(const ExtraMemory&) = delete;

  /// Call it before a conversation is rendered, which may have messages from earlier requests.
  void to_render(const Conversation& conversation);
  /// Call it before so many bytes are allocated. `remedy` is such as "simplify its schemas".
  void add(std::uint64_t bytes, std::string_view remedy);
  /// Gives the function for OutputOptions::make_room. It must not be called once this has ended.
  std::function<void(std::uint64_t)> for_schemas();
  /// Call it before the engine is given the request; keep it until the request is answered. With
  /// it, the request needs nothing else that could be refused, but for log-probabilities.
  Ledger::Charge to_answer(const Request& request, const OutputOptions& output_options = {},
                           const Conversation& rendered = {});
  /// Charges more that stays until the request is answered, for as long as the result lasts.
  Ledger::Charge to_keep(std::uint64_t bytes, std::string_view remedy);

 private:
  Ledger::Charge await(std::uint64_t bytes, Ledger::Span span, std::string_view remedy,
                       Ledger::Timeout timeout);

  const ServiceMemory& memory_;
  std::uint64_t body_bytes_;
  std::uint64_t brief_;    ///< The brief charges of the request so far.
  std::uint64_t lasting_;  ///< Its lasting charges so far.
  std::vector<Ledger::Charge> charges_;
};

/// Charges the log-probabilities that one reply gathers, and the JSON that they become.
class ScoreMemory {
 public:
  explicit ScoreMemory(std::shared_ptr<Ledger> ledger) : ledger_(std::move(ledger)) {}

  void add(std::span<const ScoredToken> scores);

 private:
  std::shared_ptr<Ledger> ledger_;
  std::vector<Ledger::Charge> charges_;
  std::uint64_t needed_ = 0;
  std::uint64_t charged_ = 0;
};

}  // namespace reprise
