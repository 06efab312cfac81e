// What every protocol adapter turns a chat request into.
#pragma once

#include <string>
#include <vector>

#include "core/text/picture.hpp"

namespace reprise {

enum class Role { system, user, assistant, tool };

inline const char* role_name(Role role) {
  switch (role) {
    case Role::system:
      return "system";
    case Role::user:
      return "user";
    case Role::assistant:
      return "assistant";
    case Role::tool:
      break;
  }
  return "tool";
}

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  ///< As the client sent them: usually, but not always, a JSON object.
  bool operator==(const ToolCall&) const = default;
};

struct MessagePicture {
  std::size_t at = 0;  ///< The bytes of the message's content that come before it.
  std::shared_ptr<const Picture> picture;

  bool operator==(const MessagePicture& other) const {
    return at == other.at && picture->key == other.picture->key;
  }
};

struct Message {
  Role role = Role::user;
  std::string content;
  std::string reasoning;
  std::vector<ToolCall> tool_calls;
  std::string tool_call_id;
  std::string name;
  std::vector<MessagePicture> pictures;  ///< In order; only in user and tool messages.
  bool operator==(const Message&) const = default;
};

/// Whether the model is to reason before it answers.
enum class Reasoning { as_template, on, off };

struct Conversation {
  std::vector<Message> messages;
  /// JSON texts, each of the form {"type": "function", "function": {"name": ...}}.
  std::vector<std::string> tools;
  /// A JSON object of further variables for the template, such as enable_thinking; or empty.
  std::string template_variables;
  bool add_generation_prompt = true;
  /// A switch in `template_variables` wins. The prompt warns if the template cannot do as asked.
  Reasoning reasoning = Reasoning::as_template;
};

}  // namespace reprise
