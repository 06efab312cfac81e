// Where the built-in policies want resume points.
#pragma once

#include <cstdint>
#include <reprise/policy.hpp>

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

class EditBoundRules : public sdk::Rules {
 public:
  void choose(std::span<const reprise_place* const> places,
              std::span<std::uint8_t> wanted) const noexcept override {
    for (std::size_t i = 0; i < places.size(); ++i) wanted[i] = is_worth_a_point(*places[i]);
  }
};

}  // namespace reprise::policies
