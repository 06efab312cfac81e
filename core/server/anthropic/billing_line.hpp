// Claude Code opens its system prompt with a line for its vendor's accounts, which differs in every
// request. In the prompt it would make each turn a cache miss from the first token. Proxies pass it
// on in the other protocols too, so every chat request is cleaned.
#pragma once

#include <string>
#include <vector>

#include "core/chat/conversation.hpp"

namespace reprise {

/// Removes from system messages each line that starts with "x-anthropic-billing-header:", and adds
/// a warning if there was one. In other roles such a line stays. Call it before anything renders,
/// hashes or compares the messages.
void drop_billing_lines(std::vector<Message>& messages, std::vector<std::string>& warnings);

}  // namespace reprise
