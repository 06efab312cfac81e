// Where the built-in policies want resume points.
#pragma once

#include <reprise/policy.h>

#include <cstdint>

namespace reprise::policies {

/// The last eight messages, and one more because the reply may count among them.
inline constexpr std::uint32_t kRecentMessages = 9;
/// Before those, an edit goes back to a multiple of this. The grid is absolute, so that a growing
/// conversation never wants a place that was passed over: by then its state is gone.
inline constexpr std::uint32_t kGridTokens = 2048;

inline bool is_worth_a_point(const reprise_place& place) {
  if (place.position % kGridTokens == 0) return true;
  switch (place.kind) {
    case REPRISE_PLACE_MESSAGE_START:
      return place.later_messages < kRecentMessages;
    case REPRISE_PLACE_SYSTEM_END:
    case REPRISE_PLACE_LAST_USER_MESSAGE:
    case REPRISE_PLACE_BRANCH:
      return true;
    default:
      return false;
  }
}

}  // namespace reprise::policies
