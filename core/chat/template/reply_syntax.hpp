// How a template spells a reply, found by rendering small conversations and showing them to the
// reply formats. No model is known by its name.
#pragma once

#include "core/chat/reply/formats.hpp"
#include "core/chat/template/chat_template.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"

namespace reprise::chat {

reply::Trials render_reply_trials(const ChatTemplate& chat_template);

/// Completes what a plugin has said of reasoning. If it gave no markers, they are those around
/// reasoning in the template, or else the usual ones. The switch is the first of the plugin's
/// variable, enable_thinking and thinking that changes the prompt.
ThinkSyntax discover_think_syntax(const ChatTemplate& chat_template, ThinkSyntax think = {});

/// Gives the template the format that fits it and the vocabulary best, if any does. Throws as
/// reply::choose_format does.
void choose_reply_format(ChatTemplate& chat_template, const Tokenizer& tokenizer,
                         const ReplyFormats& formats);

/// Returns the syntax of the template's format, with the vocabulary's tokens for its markers. If it
/// has no format, that reads reasoning and no calls.
ReplySyntax discover_reply_syntax(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

/// The control token with which the template closes the assistant's turn, if it has one.
std::optional<Token> discover_end_token(const ChatTemplate& chat_template,
                                        const Tokenizer& tokenizer, const ReplySyntax& syntax);

/// Whether the switch changes nothing but the reply's header.
bool switches_only_the_header(const ChatTemplate& chat_template, const ThinkSyntax& think);

/// Where a prompt that ends with the reply's header leaves the model.
ThinkSyntax::Start start_after(const PromptText& prompt, const ThinkSyntax& think);

}  // namespace reprise::chat
