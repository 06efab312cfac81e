// Rewrites of a template's input, each for templates that would drop or refuse some part of it.
// Most move that part into the text of the messages. Tools, calls and results then take the Hermes
// format. ChatTemplate applies those that the template's FieldTraits call for.
#pragma once

#include "core/chat/template/template_input.hpp"
#include "core/chat/template/template_traits.hpp"

namespace reprise::chat {

/// Moves the tools to the end of the system prompt, between <tools> tags. A system prompt that has
/// to be added starts with `default_system`. If the template shows no system prompt, the tools open
/// the user's first message.
void inline_tools(TemplateInput& input, const FieldTraits& fields,
                  const jinja::Text& default_system);

/// Moves each call into its message, as <tool_call>{"name": ..., "arguments": ...}</tool_call>.
void inline_calls(TemplateInput& input);

/// Turns each run of results into one user message of <tool_response> blocks. A user message that
/// follows joins it, unless the template shows two in a row.
void inline_results(TemplateInput& input, const FieldTraits& fields);

/// Moves each reply's reasoning into a think block at the start of its content.
void inline_reasoning(TemplateInput& input);

/// Puts a speaker's name before the text, as "ann: ", in the roles whose names the template hides.
void inline_names(TemplateInput& input, const FieldTraits& fields);

/// Appends the text of each reply that has both calls and reasoning to its reasoning, for a
/// template that takes only one of the two beside calls. With `always`, the text of any reply that
/// has calls becomes reasoning, for a template that would drop it or put it after the results.
void join_text_to_reasoning(TemplateInput& input, bool always);

/// Gives each tool that lacks them an empty description, and parameters with no properties.
void complete_tools(TemplateInput& input);

/// A template may refuse a reply that spells its control tokens, to catch a caller that passes on
/// raw output. Here that spelling is only text. The first of these hides each "<|" in the replies
/// from the template, and returns whether there was any. The second puts them back in the prompt.
bool mask_spelled_tokens(TemplateInput& input);
void unmask_spelled_tokens(PromptText& prompt);

/// Makes all arguments dicts, for a template that would fail on a string or drop it. Empty ones
/// become {}, and other text becomes {"arguments": text}. Returns whether there was such text.
bool wrap_string_arguments(TemplateInput& input);

/// Replaces each call id that is not nine letters and digits by nine digits of its hash.
void shorten_call_ids(TemplateInput& input);

}  // namespace reprise::chat
