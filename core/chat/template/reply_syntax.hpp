// How a template spells a reply, found by rendering small conversations.
#pragma once

#include "core/chat/reply/syntax.hpp"
#include "core/chat/template/chat_template.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"

namespace reprise::chat {

CallSyntax discover_call_syntax(const ChatTemplate& chat_template);
ThinkSyntax discover_think_syntax(const ChatTemplate& chat_template);
/// Both, with the markers' control tokens.
ReplySyntax discover_reply_syntax(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

/// The control token with which the template closes the assistant's turn, if it has one.
std::optional<Token> discover_end_token(const ChatTemplate& chat_template,
                                        const Tokenizer& tokenizer, const ReplySyntax& syntax);

/// Whether the switch changes nothing but the reply's header.
bool switches_only_the_header(const ChatTemplate& chat_template, const ThinkSyntax& think);

/// Where a prompt that ends with the reply's header leaves the model.
ThinkSyntax::Start start_after(const PromptText& prompt, const ThinkSyntax& think);

}  // namespace reprise::chat
