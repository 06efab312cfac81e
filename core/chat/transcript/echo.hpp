// Which messages count as the echo of a reply. Both sides are reduced to the same normal forms.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/chat/reply/parser.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/lib/base/key.hpp"

namespace reprise::transcript {

std::string_view trim(std::string_view text);

/// The forms in which a reply without calls may come back.
std::vector<Key> text_forms(std::string_view text, const ThinkSyntax& think);
/// Those of a reply that has started calls. `tools` are the definitions that it was written for.
std::vector<Key> call_forms(const ParsedReply& reply, std::span<const std::string> tools);

/// The forms that a message may be meant as, the closest first. It echoes a reply that has one.
std::vector<Key> echo_forms(const Message& message, const ThinkSyntax& think,
                            std::span<const std::string> tools);

/// The bytes that follow `tokens` in a reply's `text`, as when a stop string starts within a token.
/// `markers` are the control tokens that have shown their text.
std::string bytes_after(const Tokenizer& tokenizer, std::span<const Token> markers,
                        std::span<const Token> tokens, std::string_view text);

}  // namespace reprise::transcript
