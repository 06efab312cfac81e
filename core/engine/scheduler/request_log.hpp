// What the console says of each request.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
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

/// One request on the console: its progress every 3 s of a long prefill, and one line at its end.
class RequestLog {
 public:
  /// The console must outlive the log. The number of a request in the background is 0.
  RequestLog(const Console& console, std::uint64_t number);

  std::uint64_t number() const { return number_; }
  /// Notes that the request has left the queue.
  void admitted() { admission_ = console_.now(); }
  /// Notes that what was cached has been restored, and `uncomputed` prompt tokens remain.
  void started(std::size_t uncomputed);
  /// Notes that a step has left `uncomputed` prompt tokens, and prints the progress if that is due.
  void prefilled_down_to(std::size_t uncomputed);
  void preempted(std::size_t tokens) const;
  /// Prints the request's line. A warning is spelled out only if it is not in `told`, and added.
  void ended(const ReplyEnd& end, Console::Time time, ToldWarnings& told) const;
  void failed(std::string_view message) const;

 private:
  std::string name() const;

  const Console& console_;
  std::uint64_t number_;
  Console::Time arrival_;
  std::optional<Console::Time> admission_;
  std::optional<Console::Time> start_;
  std::optional<Console::Time> prompt_end_;
  std::size_t to_prefill_ = 0;
  Console::Time last_progress_;
  std::size_t uncomputed_at_progress_ = 0;
};

}  // namespace reprise
