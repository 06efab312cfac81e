// What every protocol adapter turns a chat request into.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/engine/model/picture.hpp"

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

  /// Puts text before the content, and moves the pictures with that.
  void prepend(const std::string& text) {
    content.insert(0, text);
    for (MessagePicture& each : pictures) each.at += text.size();
  }
};

/// The message that the user has just written, and can still take back: the last but for system
/// messages, if it is the user's and does not come with results. Otherwise the number of messages.
inline std::size_t newest_question(const std::vector<Message>& messages) {
  std::size_t found = messages.size();
  for (std::size_t index = messages.size();
       index-- > 0 && messages[index].role != Role::assistant;) {
    if (messages[index].role == Role::tool) return messages.size();
    if (messages[index].role == Role::user && found == messages.size()) found = index;
  }
  return found;
}

/// What the model reads in the place of something that it cannot take. `what` is such as "A file".
inline std::string left_out(std::string_view what) {
  return "[" + std::string(what) + " is left out here: it cannot be read by this model.]";
}

/// Whether the model is to reason before it answers.
enum class Reasoning { as_template, on, off };

/// How hard the model is to reason, from the least to the most.
enum class Effort { none, minimal, low, medium, high, xhigh, max };

inline constexpr std::array<std::string_view, 7> kEffortNames = {"none", "minimal", "low", "medium",
                                                                 "high", "xhigh",   "max"};

struct Conversation {
  std::vector<Message> messages;
  /// JSON texts, each of the form {"type": "function", "function": {"name": ...}}.
  std::vector<std::string> tools;
  /// A JSON object of further variables for the template, such as enable_thinking; or empty.
  std::string template_variables;
  bool add_generation_prompt = true;
  /// A switch in `template_variables` wins. The prompt warns if the template cannot do as asked.
  Reasoning reasoning = Reasoning::as_template;
  /// For a template that takes one. Likewise, one in `template_variables` wins.
  std::optional<Effort> effort;
  /// The start of the reply, which the model is to continue: its reasoning and content. Only a
  /// Prompter writes it.
  std::optional<Message> reply_start;
};

}  // namespace reprise
