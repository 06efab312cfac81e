// What Chat Completions and Responses spell nearly alike. All of these throw Error to refuse.
#pragma once

#include <functional>

#include "core/chat/pipeline/chat_turn.hpp"
#include "core/server/content.hpp"

namespace reprise::openai {

/// "developer" is the system, and "function" a tool.
Role parse_role(const Field& role);

/// A message whose content is a string, or a list of texts and pictures.
Message parse_content(Role role, const Field& content, ContentReader& reader);

/// `tool_choice` and `parallel_tool_calls`, once the tools are known. `name_of` reads an object
/// that refers to a tool.
void parse_tool_choice(RequestBody& body, ChatRequest& chat,
                       const std::function<std::string(const Field&)>& name_of);

/// The schema and its name are members of `format`, or of its member `inner_key` if there is one.
void parse_answer_format(const Field& format, std::string_view inner_key,
                         OutputOptions& output_options);

/// `reasoning`, with its `effort` and `max_tokens`. `effort` wins over the former.
void parse_reasoning(RequestBody& body, const Field& effort, ChatRequest& chat);

}  // namespace reprise::openai
