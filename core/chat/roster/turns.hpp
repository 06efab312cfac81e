// Which model is loaded next, and which make way. Plain logic: no I/O, no clock, no lock.
//
// The model with the oldest waiting request goes first, and then serves all of its requests at
// once. If it does not fit, idle models make way, the one used least recently first. One that has
// just become idle lingers a moment, since requests come in runs. One that stays busy keeps its
// place for a turn, of twice the time that a swap there and back takes. Then it is closed to new
// requests, so that it drains. A later model passes the first only if that delays nobody.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/chat/roster/shares.hpp"

namespace reprise {

using TurnClock = std::chrono::steady_clock;

/// One model, as of one moment.
struct Standing {
  ModelSize size;
  std::optional<Room> held;                            ///< Its share, while it is loaded.
  std::size_t active = 0;                              ///< The requests that use it.
  bool closed = false;                                 ///< New requests wait for its next load.
  std::optional<TurnClock::time_point> waiting_since;  ///< That of its oldest request that waits.
  TurnClock::time_point loaded_at;
  TurnClock::time_point last_used;  ///< The clock's start if it never was.
  TurnClock::duration load_time{};  ///< Of its last load.
};

/// What to do now. Models go by their index.
struct Move {
  std::vector<std::size_t> unload;  ///< First these, which are idle.
  std::optional<std::size_t> load;  ///< Then this one, into `share`.
  Room share;
  std::vector<std::size_t> closed;  ///< All that are to be closed from now on.
  /// When to ask again if nothing changes.
  TurnClock::time_point again = TurnClock::time_point::max();
};

/// `room` is what the models have together, and holds each one's need.
Move next_move(std::span<const Standing> models, const Room& room,
               std::optional<TurnClock::duration> idle_unload, TurnClock::time_point now);

}  // namespace reprise
