// What the policy knows of one turn, and of the items that this was the last to use.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <list>
#include <optional>
#include <tuple>

#include "waits.hpp"

namespace reprise::density {

/// The kinds of wait. The first three are followed by their like for a reply that a person answers.
enum Kind : std::uint8_t {
  kFirstTurn = 0,
  kLaterTurn = 2,
  kLeftBranch = 4,  ///< Its conversation has gone on without it.
  kSharedStart = 6,
  kSpareItems = 7,
  kRunningTurn = 8  ///< It is taken to end in a tool call.
};

/// A moving geometric mean of waits.
class Pace {
 public:
  double usual() const { return std::exp(logarithm_); }
  /// The mean is over about `span` waits. One pause says little of the next wait, so it counts as a
  /// few times the usual at most.
  void add(double seconds, double span) {
    logarithm_ += std::min(std::log1p(std::max(seconds, 0.0)) - logarithm_, 1.0) / span;
  }

 private:
  double logarithm_ = 3;  ///< 20 seconds, until waits have been seen.
};

struct Paces {
  Pace tool;   ///< From a reply's tool call to the next turn.
  Pace cycle;  ///< The same, but from that reply's start.
};

enum Part : std::uint8_t {
  kSpare,   ///< Window pages and optional resume points.
  kOwn,     ///< What the next turn needs.
  kShared,  ///< What another conversation was the last to use before.
  kParts
};

/// Items of one turn that wait alike.
struct Group {
  using Place = std::tuple<double, std::uint64_t, Part>;  ///< Its density and its turn's number.

  std::list<std::uint64_t> keys;  ///< In the order of their use, which is that of their depth.
  std::optional<Place> place;     ///< It has one unless it is empty.
};

struct Turn {
  bool is_empty() const {
    return std::ranges::all_of(groups, [](const Group& group) { return group.keys.empty(); });
  }
  bool is_left() const { return is_over && !is_latest; }
  double since() const { return is_over ? ended : active; }

  Wait wait(Part part) const {
    if (part == kShared) return {kSharedStart, since(), Pace().usual()};
    const double usual = (!is_over ? paces.cycle : awaits_person ? person : paces.tool).usual();
    // Until the host keeps the window pages that matter, they cannot be told from the others.
    if (part == kSpare && (!has_window || is_anchored || is_left())) {
      return {kSpareItems, since(), usual};
    }
    if (!is_over) return {kRunningTurn, since(), usual};
    const std::size_t kind = is_left() ? kLeftBranch : is_first ? kFirstTurn : kLaterTurn;
    return {kind + (awaits_person ? 1 : 0), since(), usual};
  }
  /// That of a running turn, should it call no tool.
  Wait wait_for_person() const {
    return {(is_first ? kFirstTurn : kLaterTurn) + 1U, active, person.usual()};
  }

  std::uint64_t number = 0;
  std::uint64_t conversation = 0;  ///< 0 for items of which no turn is known.
  double active = 0;               ///< When it last used or wrote an item before its end.
  double ended = 0;
  Paces paces;  ///< Those of its conversation.
  Pace person;  ///< That of all people, since one's last wait says little.
  bool is_first = false;
  bool is_latest = false;
  bool is_over = false;
  bool awaits_person = false;  ///< Its reply has ended, and called no tool.
  /// An earlier turn has called a tool. For a first turn: the last such of any conversation has.
  bool is_agent = false;
  /// Its model has a recurrent state or a window. Others in the same tier may not.
  bool needs_points = false;
  bool has_window = false;
  bool is_anchored = false;  ///< It has a resume point at its end.
  bool has_lost = false;     ///< One of its own items was evicted or declined.
  bool is_cut = false;       ///< Its pages are useless without the resume points that it has lost.
  std::uint32_t reach = 0;   ///< The end of its furthest page.
  std::uint32_t points = 0;  ///< The resume points among its own items.
  std::array<Group, kParts> groups{};
};

}  // namespace reprise::density
