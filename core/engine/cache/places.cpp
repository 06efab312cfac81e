#include "core/engine/cache/places.hpp"

#include <map>

namespace reprise::cache {
namespace {

constexpr std::uint32_t kWithinMessage = 1024;

std::span<const std::uint32_t> message_starts(const PromptView& prompt) {
  return prompt.boundaries.empty() ? prompt.boundaries
                                   : prompt.boundaries.first(prompt.boundaries.size() - 1);
}

std::uint32_t last_user_message(const PromptView& prompt) {
  if (prompt.conversation == nullptr) return 0;
  const std::vector<Message>& messages = prompt.conversation->messages;
  for (std::size_t index = std::min(messages.size(), prompt.boundaries.size()); index-- > 0;) {
    if (messages[index].role == Role::user) return prompt.boundaries[index];
  }
  return 0;
}

/// Where several kinds of place coincide, the one that is written last here stands.
std::map<std::uint32_t, Place::Kind> kinds_of_place(const PromptView& prompt,
                                                    std::span<const std::uint32_t> branches) {
  std::map<std::uint32_t, Place::Kind> kinds;
  for (std::uint32_t at = kWithinMessage; at < prompt.input_end(); at += kWithinMessage) {
    kinds[at] = Place::Kind::within_message;
  }
  for (const std::uint32_t start : message_starts(prompt))
    kinds[start] = Place::Kind::message_start;
  for (const std::uint32_t branch : branches) {
    // A place shortly before it serves as well, and may have a point already.
    const auto near = kinds.lower_bound(branch - std::min(branch, kFewTokens));
    kinds[near != kinds.end() && near->first < branch ? near->first : branch] = Place::Kind::branch;
  }
  kinds[last_user_message(prompt)] = Place::Kind::last_user_message;
  kinds[system_end(prompt)] = Place::Kind::system_end;
  kinds.erase(0);
  kinds.erase(kinds.lower_bound(prompt.input_end()), kinds.end());
  return kinds;
}

}  // namespace

std::uint32_t system_end(const PromptView& prompt) {
  if (prompt.conversation == nullptr) return 0;
  const std::size_t first =
      prompt.conversation->messages.size() - dialogue(*prompt.conversation).size();
  return first < prompt.boundaries.size() ? std::min(prompt.boundaries[first], prompt.input_end())
                                          : 0;
}

std::vector<std::uint32_t> optional_points(const PromptView& prompt,
                                           std::span<const std::uint32_t> branches,
                                           const Policy& policy) {
  const std::span<const std::uint32_t> starts = message_starts(prompt);
  std::vector<Place> places;
  for (const auto& [position, kind] : kinds_of_place(prompt, branches)) {
    const auto later = starts.end() - std::ranges::upper_bound(starts, position);
    places.push_back({kind, position, static_cast<std::uint32_t>(later)});
  }
  const std::vector<bool> chosen = policy.choose(places);
  std::vector<std::uint32_t> points;
  for (std::size_t index = 0; index < places.size(); ++index) {
    if (chosen.at(index)) points.push_back(places[index].position);
  }
  return points;
}

}  // namespace reprise::cache
