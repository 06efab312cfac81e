// Which messages count as the echo of a reply. Both sides are reduced to the same normal form, so
// a further spelling (of tool calls, say) is one more rule here.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/key.hpp"
#include "core/text/conversation.hpp"
#include "core/text/tokenizer/tokenizer.hpp"

namespace reprise::history {

std::string_view trim(std::string_view text);

/// The forms in which a reply may come back. `header` is the prompt's end, which may have opened a
/// think block.
std::vector<Key> reply_forms(std::string_view header, std::string_view text);

/// The forms that a message may be meant as, the closest first. It echoes a reply that has one.
std::vector<Key> echo_forms(const Message& message);

/// The bytes that follow `tokens` in a reply's `text`, as when a stop string starts within a token.
std::string bytes_after(const Tokenizer& tokenizer, std::span<const Token> tokens,
                        std::string_view text);

}  // namespace reprise::history
