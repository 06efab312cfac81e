// The pieces of the trial conversations that find out what a template does. Each text is a word
// that no template writes itself, so finding it in the prompt shows where that field went.
#pragma once

#include <optional>
#include <string>

#include "core/chat/template/chat_template.hpp"
#include "core/lib/base/error.hpp"

namespace reprise::probe {

inline constexpr const char* kQuestion = "ProbeQuestion";
inline constexpr const char* kAnswer = "ProbeAnswer";
inline constexpr const char* kThought = "ProbeThought";
inline constexpr const char* kFiller = "Words";  // For a text that is not looked for.
inline constexpr const char* kToolName = "probe_tool";
inline constexpr const char* kArgument = "ProbeArgument";
inline constexpr const char* kArguments = R"({"place": "ProbeArgument"})";
inline constexpr const char* kCallId = "probe0001";  // Some templates demand nine characters.
inline constexpr const char* kTool = R"({"type": "function", "function": {
    "name": "probe_tool", "description": "Looks.", "parameters": {"type": "object",
    "properties": {"place": {"type": "string", "description": "Where."}}, "required": ["place"]}}})";

inline Message question() { return {Role::user, kQuestion}; }

inline Message calls(std::size_t count, const char* text = "") {
  return {Role::assistant, text, "", {count, ToolCall{kCallId, kToolName, kArguments}}};
}

inline Message result(const char* text = kFiller) {
  return {.role = Role::tool, .content = text, .tool_call_id = kCallId, .name = kToolName};
}

/// Returns the prompt, or nothing if the template refuses the conversation.
inline std::optional<PromptText> try_render(const ChatTemplate& chat_template,
                                            const Conversation& conversation) {
  try {
    return chat_template.render(conversation).prompt;
  } catch (const Error&) {
    return {};
  }
}

/// Returns the prompt's text, which is empty if the template refuses the conversation.
inline std::string text_of(const ChatTemplate& chat_template, const Conversation& conversation) {
  return try_render(chat_template, conversation).value_or(PromptText()).text;
}

}  // namespace reprise::probe
