// Tools as part of the messages' text, for a template that would drop them.
#pragma once

#include "core/text/chat/dialect.hpp"
#include "core/text/chat/script.hpp"

namespace reprise::chat {

/// Moves the tools to the end of the system prompt, or ahead of the first message from the user if
/// the template shows none. `default_system` opens a system prompt that has to be added.
void inline_tools(Script& script, const Dialect& dialect, const jinja::Text& default_system);

/// Moves each call into its message, as <tool_call>{"name": ..., "arguments": ...}</tool_call>.
void inline_calls(Script& script);

/// Turns each run of results into one message from the user, of <tool_response> blocks.
void inline_results(Script& script, const Dialect& dialect);

}  // namespace reprise::chat
