// Makes what a template would drop a part of the messages' text. Tools get the Hermes format.
#pragma once

#include "core/chat/template/dialect.hpp"
#include "core/chat/template/script.hpp"

namespace reprise::chat {

/// Moves the tools to the end of the system prompt, or ahead of the first message from the user if
/// the template shows none. `default_system` opens a system prompt that has to be added.
void inline_tools(Script& script, const Dialect& dialect, const jinja::Text& default_system);

/// Moves each call into its message, as <tool_call>{"name": ..., "arguments": ...}</tool_call>.
void inline_calls(Script& script);

/// Turns each run of results into one message from the user, of <tool_response> blocks.
void inline_results(Script& script, const Dialect& dialect);

/// Moves each reply's reasoning into a think block at the start of its content.
void inline_reasoning(Script& script);

/// Puts a speaker's name before the text, for the roles whose names the template does not show.
void inline_names(Script& script, const Dialect& dialect);

/// For a template that takes either beside calls: a reply's text joins its reasoning.
void join_text_to_reasoning(Script& script);

}  // namespace reprise::chat
