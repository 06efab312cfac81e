// Rearranges the messages that a client sent into a sequence that the template takes, with nothing
// dropped or moved out of its place. A client sends its history with every turn, so a refusal would
// leave it stuck for good.
#pragma once

#include <string>
#include <vector>

#include "core/chat/template/template_traits.hpp"

namespace reprise::transcript {

/// Puts the results that answer a reply's calls just after that reply, in the order of the calls.
/// Most templates print no ids, so a model can tell which call a result answers only by its place.
/// A result is matched by its id; one without an id goes by its tool's name, or else answers the
/// first call that is left. The other messages up to the next reply follow in their own order.
void order_results(std::vector<Message>& messages);

struct NormalizedMessages {
  std::vector<Message> messages;
  /// For each original message, the index of the one that holds it now. They never decrease.
  std::vector<std::size_t> indices;
  std::vector<std::string> warnings;
};

/// The messages must have been through order_results. With any template:
///  - A reply that came as several messages, for its reasoning, text and calls, becomes one.
///  - A call without a result gets "This call gave no result." if a later one could pass for it.
///  - A result for a call of an earlier turn is introduced by that tool's name.
///
/// Where `order` says that the template needs it:
///  - System messages at the start are joined, with a paragraph for each.
///  - Any other system message stays in its place as the user's, between <system> tags.
///  - Parallel calls are separated, so that each stands before its result.
///  - Neighbours of one role are joined, and an empty message is added where one is missing.
///  - Every call gets a result, and a result without a call becomes the user's text.
///  - An empty reply becomes a space.
NormalizedMessages normalize_messages(const std::vector<Message>& messages,
                                      const chat::OrderTraits& order);

}  // namespace reprise::transcript
