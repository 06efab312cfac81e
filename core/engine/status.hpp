// What /health and /metrics say about the requests.
#pragma once

#include <cstdint>

namespace reprise {

struct EngineStatus {
  std::uint32_t running = 0;
  std::uint32_t waiting = 0;  ///< Those that were set aside too.

  /// Since the start.
  std::uint64_t finished = 0;
  std::uint64_t cancelled = 0;
  std::uint64_t failed = 0;
  std::uint64_t set_aside = 0;  ///< Times that a request left the pool for lack of room.
  std::uint64_t reply_tokens = 0;
  std::uint64_t drafted = 0;
  std::uint64_t accepted = 0;
  double step_seconds = 0;  ///< Spent in the backend.
};

}  // namespace reprise
