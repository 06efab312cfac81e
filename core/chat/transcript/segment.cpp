#include "core/chat/transcript/segment.hpp"

namespace reprise::transcript {

bool starts_segment(const Conversation& conversation, std::size_t index) {
  const auto& messages = conversation.messages;
  return index == 0 || index == messages.size() || messages[index].role == Role::assistant ||
         messages[index - 1].role == Role::assistant;
}

std::size_t end_of_segment(const Conversation& conversation, std::size_t first) {
  while (!starts_segment(conversation, ++first)) {
  }
  return first;
}

Key hash_messages(std::span<const Message> messages) {
  KeyBuilder key("reprise history messages");
  for (const Message& message : messages) {
    key.text(role_name(message.role)).text(message.content).text(message.reasoning);
    key.text(message.tool_call_id).text(message.name).number(message.tool_calls.size());
    for (const ToolCall& call : message.tool_calls) {
      key.text(call.id).text(call.name).text(call.arguments);
    }
    key.number(message.pictures.size());
    for (const MessagePicture& picture : message.pictures) key.number(picture.at);
  }
  return key.finish();
}

Key hash_context(const chat::MessageDelimiter& delimiter, const PromptText& text) {
  KeyBuilder context("reprise history context");
  context.text(delimiter.closer);
  for (const PromptText::Span& span : text.literal) {
    context.bytes(std::as_bytes(std::span(text.text).subspan(span.begin, span.end - span.begin)));
  }
  return context.finish();
}

}  // namespace reprise::transcript
