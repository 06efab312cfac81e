// Which messages count as the echo of a reply. Both sides are reduced to the same normal forms.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/chat/reply/parser.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/lib/base/key.hpp"

namespace reprise::transcript {

/// Unlike reprise::trim, it takes off all of Unicode's white space, as clients do. Stored keys
/// depend on that.
std::string_view trim(std::string_view text);

/// The forms in which a reply without calls may come back.
std::vector<Key> text_forms(std::string_view text, const ThinkSyntax& think);
/// Those of a reply that has started calls, or whose text does not tell its parts (see
/// ReplySyntax::is_plain_text). `tools` are the definitions that it was written for.
std::vector<Key> call_forms(const ParsedReply& reply, std::span<const std::string> tools);

/// The forms that a message may be meant as, the closest first. It echoes a reply that has one.
std::vector<Key> echo_forms(const Message& message, const ThinkSyntax& think,
                            std::span<const std::string> tools);

/// `closer` is the template's own text at the end of a message with calls. Returns the part of it
/// that follows all that the model writes itself, or nothing if that cannot be told.
std::optional<std::string> closer_after_calls(const std::string& closer, const ReplySyntax& syntax,
                                              const Tokenizer& tokenizer);

/// The bytes that follow `tokens` in a reply's `text`, as when a stop string starts within a token.
/// `markers` are the control tokens that have shown their text.
std::string bytes_after(const Tokenizer& tokenizer, std::span<const Token> markers,
                        std::span<const Token> tokens, std::string_view text);

}  // namespace reprise::transcript
