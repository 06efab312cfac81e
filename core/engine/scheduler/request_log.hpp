// The timing of each request, and what the console says of it.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "core/engine/scheduler/request.hpp"
#include "core/lib/base/log.hpp"

namespace reprise {

/// Where the time comes from and lines go. Tests replace both.
struct Console {
  using Time = std::chrono::steady_clock::time_point;
  std::function<Time()> now = [] { return std::chrono::steady_clock::now(); };
  std::function<void(log::Level, std::string_view)> write = log::write;
};

/// The warnings that the console has shown lately. Agents earn the same ones at every turn.
using ToldWarnings = std::set<std::size_t>;

/// Times one request, and shows it on the console: its progress every 3 s of a long prefill, and
/// one line at its end.
class RequestLog {
 public:
  using Phase = double Timings::*;

  /// The console and `timings` must outlive the log. The request has been in the queue since
  /// `arrival`. The number of one in the background is 0.
  RequestLog(const Console& console, std::uint64_t number, Console::Time arrival, Timings& timings);

  std::uint64_t number() const { return number_; }
  /// Adds the time since the last call to the phase that the request now leaves for `next`.
  void enter(Phase next);
  /// Notes that what was cached has been restored, and `uncomputed` prompt tokens remain.
  void started(std::size_t uncomputed);
  /// Notes that a step has left `uncomputed` prompt tokens, and prints the progress if that is due.
  void prefilled_down_to(std::size_t uncomputed);
  void preempted(std::size_t tokens) const;
  /// Prints the request's line. A warning is spelled out only if it is not in `told`, and added.
  void ended(const ReplyEnd& end, ToldWarnings& told) const;
  void failed(std::string_view message) const;

 private:
  std::string name() const;

  const Console& console_;
  std::uint64_t number_;
  Timings& timings_;
  Phase phase_ = &Timings::queue;
  Console::Time phase_start_;
  std::size_t to_prefill_ = 0;
  Console::Time last_progress_;
  std::size_t uncomputed_at_progress_ = 0;
};

}  // namespace reprise
