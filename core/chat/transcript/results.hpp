// Most templates print no ids, so a model can tell which call a result answers only by its place.
#pragma once

#include <vector>

#include "core/chat/conversation.hpp"

namespace reprise::transcript {

/// Puts the results that answer a reply's calls just after that reply, in the order of the calls,
/// by id. One without an id goes by its tool's name, or else answers the first call that is left.
/// The other messages up to the next reply follow in their own order.
void order_results(std::vector<Message>& messages);

}  // namespace reprise::transcript
