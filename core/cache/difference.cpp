#include "core/cache/difference.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "core/cache/prefix.hpp"

namespace reprise {
namespace {

std::string tools_difference(const std::vector<std::string>& before,
                             const std::vector<std::string>& after) {
  const std::size_t index = common_prefix(before, after);
  if (before.size() != after.size()) {
    return fmt::format("the list went from {} to {} tools, and differs at tool {}", before.size(),
                       after.size(), index);
  }
  return fmt::format("tool {} differs at byte {}", index,
                     common_prefix(before[index], after[index]));
}

std::string about_message(std::size_t index, const Message& message, const std::string& what) {
  return fmt::format("message {} ({}) {}", index, role_name(message.role), what);
}

std::optional<std::string> text_difference(const Message& before, const Message& after) {
  if (before.role != after.role) return fmt::format("had the role {}", role_name(before.role));
  if (before.content != after.content) {
    return fmt::format("differs at byte {}", common_prefix(before.content, after.content));
  }
  if (before.reasoning != after.reasoning) {
    return fmt::format("differs at byte {} of its reasoning",
                       common_prefix(before.reasoning, after.reasoning));
  }
  const auto same_call = [](const ToolCall& a, const ToolCall& b) {
    return a.name == b.name && a.arguments == b.arguments;
  };
  if (!std::ranges::equal(before.tool_calls, after.tool_calls, same_call)) {
    return "differs in its tool calls";
  }
  return std::nullopt;
}

/// For tokens that part within the earlier prompt.
std::string prompt_difference(const Conversation& before, const Conversation& after,
                              std::size_t common) {
  const std::size_t count = std::min(before.messages.size(), after.messages.size());
  for (std::size_t index = 0; index < count; ++index) {
    if (const auto what = text_difference(before.messages[index], after.messages[index])) {
      return about_message(index, after.messages[index], *what);
    }
  }
  if (before.template_variables != after.template_variables) {
    return "the template's variables changed";
  }
  // Most templates print neither names nor ids, so these are suspected last.
  if (const std::size_t index = common_prefix(before.messages, after.messages); index < count) {
    return about_message(index, after.messages[index], "differs in its name or a call's id");
  }
  if (count < before.messages.size()) return fmt::format("message {} was removed", count);
  return fmt::format("the messages are the same, but the template rewrote them from token {}",
                     common);
}

/// For tokens that part within the earlier reply.
std::string reply_difference(const Turn& earlier, const Conversation& before,
                             const Conversation& after, std::size_t common) {
  const std::size_t index = before.messages.size();
  if (index >= after.messages.size()) return prompt_difference(before, after, common);
  const Message& echo = after.messages[index];
  return about_message(
      index, echo,
      text_difference({Role::assistant, earlier.reply}, echo)
          .value_or(fmt::format("is the reply as it was sent, but parts from the sampled tokens at "
                                "token {}: it tokenizes differently, or the template rewrote it",
                                common)));
}

}  // namespace

Miss describe_difference(const Turn& earlier, const Prompt& prompt, std::size_t common) {
  const bool in_reply = common >= earlier.prompt_length;
  if (!earlier.conversation || prompt.conversation == nullptr) {
    return {"history_edited", fmt::format("token {} differs from the earlier {}", common,
                                          in_reply ? "reply" : "prompt")};
  }
  const Conversation& before = *earlier.conversation;
  const Conversation& after = *prompt.conversation;
  if (in_reply) return {"history_edited", reply_difference(earlier, before, after, common)};
  if (before.tools != after.tools) {
    return {"tools_changed", tools_difference(before.tools, after.tools)};
  }
  return {"history_edited", prompt_difference(before, after, common)};
}

}  // namespace reprise
