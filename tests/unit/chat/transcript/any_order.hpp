// Histories of any shape, which a PromptBuilder must take whatever its template refuses.
#pragma once

#include "tests/unit/chat/reply/templates.hpp"
#include "tests/unit/chat/transcript/rehearsal.hpp"

namespace reprise::test {

/// Any roles in any order. Calls may lack results, and results may be late, shuffled or unasked
/// for. The texts are "text0x", "text1x" and so on, and a result's goes on with "answers_" and its
/// id.
inline Conversation any_order(unsigned seed) {
  std::mt19937 random(seed);
  Conversation conversation;
  if (random() % 4 != 0) conversation.tools = {kRunTool};
  std::vector<std::string> waiting;
  for (std::size_t index = 0, count = 1 + random() % 8; index < count; ++index) {
    const bool answers = !waiting.empty() && random() % 3 != 0;
    Message message{answers ? Role::tool : static_cast<Role>(random() % 4),
                    fmt::format("text{}x", index)};
    if (message.role == Role::assistant) {
      for (unsigned left = random() % 4; left > 0; --left) {
        const std::string id = waiting.emplace_back(fmt::format("call_{}_{}", index, left));
        message.tool_calls.push_back({id, "run", fmt::format(R"({{"command": "asks_{}"}})", id)});
      }
      if (!message.tool_calls.empty()) message.content.clear();
      if (random() % 3 == 0) message.reasoning = "hmm";
    } else if (answers) {
      std::ranges::shuffle(waiting, random);
      message.tool_call_id = waiting.back();
      message.content += " answers_" + waiting.back();
      waiting.pop_back();
    }
    conversation.messages.push_back(std::move(message));
  }
  return conversation;
}

inline void check_any_order(const PromptBuilder& prompt_builder, unsigned seed,
                            Findings& findings) {
  const Conversation conversation = any_order(seed);
  std::string text;
  try {
    text = prompt_builder.render(conversation).text;
  } catch (const Error& error) {
    return findings.expect(false, "any shape is taken", fmt::format("{}: {}", seed, error.what()));
  }
  findings.note("any shape is taken");
  const auto& messages = conversation.messages;
  for (auto message = messages.begin(); message != messages.end(); ++message) {
    const std::string example = fmt::format("{}: {} in {}", seed, message->content, text);
    // Some formats have no place for words beside a call, which an item of the reply may turn out
    // to be.
    const bool is_item = message->role == Role::assistant && message + 1 != messages.end() &&
                         message[1].role == Role::assistant;
    const bool follows_calls = message->role == Role::assistant && message != messages.begin() &&
                               message[-1].role == Role::assistant;
    findings.expect(is_item || follows_calls || text.find(message->content) != text.npos,
                    "no text is lost", example);
    // Of the results that come before the next reply, that of an earlier call stands first.
    const auto next =
        std::ranges::find(message + 1, messages.end(), Role::assistant, &Message::role);
    std::size_t place = 0;
    for (const ToolCall& call : message->tool_calls) {
      if (std::ranges::count(message, next, call.id, &Message::tool_call_id) == 0) continue;
      const std::size_t before = std::exchange(place, text.find("answers_" + call.id));
      findings.expect(before <= place, "results follow their calls", example);
    }
  }
}

}  // namespace reprise::test
