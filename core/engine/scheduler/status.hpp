// What /health and /metrics say about the requests.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace reprise {

struct LiveRequest {
  std::uint64_t number = 0;  ///< As on the console.
  const char* phase = "";    ///< "waiting", "restoring", "reading" or "writing".
  std::size_t prompt = 0;
  std::size_t done = 0;  ///< Of the prompt's tokens: those that were reused or have been read.
  std::size_t reply = 0;
  std::string owner;  ///< Only that owner is told of it.
};

struct EngineStatus {
  std::uint32_t running = 0;
  std::uint32_t waiting = 0;           ///< Those that were preempted too.
  std::vector<LiveRequest> live = {};  ///< The running ones, and the first that wait.

  /// Since the start.
  std::uint64_t finished = 0;
  std::uint64_t cancelled = 0;
  std::uint64_t failed = 0;
  std::uint64_t preempt = 0;  ///< Times that a request left the pool for lack of room.
  std::uint64_t reply_tokens = 0;
  std::uint64_t drafted = 0;
  std::uint64_t accepted = 0;
  double step_seconds = 0;  ///< Spent in the backend.
};

}  // namespace reprise
