// From the messages that clients send to ones that the template takes, each in its place.
#pragma once

#include <string>
#include <vector>

#include "core/chat/transcript/habits.hpp"

namespace reprise::transcript {

/// Removes, from system messages, the lines that a client changes with every request for its
/// vendor's accounts. Returns whether there were any.
bool drop_billing_lines(std::vector<Message>& messages);

struct Staged {
  std::vector<Message> messages;
  /// For each message that was given: the one of these that holds it. Never falling.
  std::vector<std::size_t> places;
  std::vector<std::string> warnings;
};

/// Joins the items of one reply, and reshapes what the template would refuse, move or drop. Results
/// must be in the order of their calls.
Staged stage(const std::vector<Message>& messages, const Habits& habits);

}  // namespace reprise::transcript
