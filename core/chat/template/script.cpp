#include "core/chat/template/script.hpp"

#include "core/chat/template/request_values.hpp"

namespace reprise::chat {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Text;
using jinja::Value;

Text literal(std::string_view bytes) { return Text(bytes, true); }

/// It stands for a picture in a turn's content, so the picture moves with the text around it. It is
/// not literal, which tells it from the same byte in a request.
constexpr std::string_view kPictureMark = "\xFF";

Text read_content(const Message& message) {
  if (message.pictures.empty()) return literal(message.content);
  std::string_view rest = message.content;
  Text content;
  for (const MessagePicture& picture : message.pictures) {
    const std::string_view before =
        rest.substr(0, picture.at - (message.content.size() - rest.size()));
    content.append(before, true).append(kPictureMark);
    rest.remove_prefix(before.size());
  }
  return content.append(rest, true);
}

Dict make_part(std::string_view type, const Text& text) {
  Dict part;
  part.set("type", Text(type));
  part.set(std::string(type), text);
  return part;
}

/// A string; or with pictures, a list of parts.
Value export_content(const Text& content) {
  List parts;
  std::size_t begin = 0;
  const auto add_text = [&](std::size_t end) {
    if (begin != end) parts.add(make_part("text", content.slice(begin, end)));
  };
  const std::string_view bytes = content.view();
  for (auto at = bytes.find(kPictureMark); at != bytes.npos;
       at = bytes.find(kPictureMark, at + 1)) {
    if (content.literal_at(at)) continue;
    add_text(at);
    Dict part;
    part.set("type", Text("image"));
    parts.add(std::move(part));
    begin = at + 1;
  }
  if (parts.empty()) return content;
  add_text(bytes.size());
  return parts;
}

Script::Call read_call(const ToolCall& call) {
  const Text sent = literal(call.arguments);
  Script::Call result{literal(call.id), literal(call.name), sent, sent};
  try {
    Value parsed = parse_request_value(call.arguments, "a call's arguments");
    if (parsed.is(jinja::Kind::dict)) result.arguments = std::move(parsed);
  } catch (const jinja::Fault&) {
    throw;
  } catch (const Error&) {
    // Models write broken calls, and clients send them back. They stay the text that they are.
  }
  return result;
}

Value export_call(const Script::Call& call) {
  Dict function;
  function.set("name", call.name);
  function.set("arguments", call.arguments);
  Dict result;
  if (!call.id.empty()) result.set("id", call.id);
  result.set("type", Text("function"));
  result.set("function", std::move(function));
  return result;
}

Value export_turn(const Script::Turn& turn, std::string_view reasoning_key, bool needs_reasoning) {
  Dict message;
  message.set("role", Text(role_name(turn.role)));
  message.set("content", export_content(turn.content));
  if (!turn.reasoning.empty() && reasoning_key == Script::kReasoningAsPart) {
    List parts;
    parts.add(make_part("thinking", turn.reasoning));
    parts.add(make_part("text", turn.content));
    message.set("content", std::move(parts));
  } else if (!turn.reasoning.empty() || (needs_reasoning && turn.role == Role::assistant)) {
    message.set(std::string(reasoning_key), turn.reasoning);
  }
  List calls;
  for (const Script::Call& call : turn.calls) calls.add(export_call(call));
  if (!calls.empty()) message.set("tool_calls", std::move(calls));
  if (!turn.call_id.empty()) message.set("tool_call_id", turn.call_id);
  if (!turn.name.empty()) message.set("name", turn.name);
  return message;
}

}  // namespace

Script Script::from(const Conversation& conversation) {
  Script script{.add_generation_prompt = conversation.add_generation_prompt};
  for (const Message& message : conversation.messages) {
    Turn& turn = script.turns.emplace_back(Turn{.role = message.role,
                                                .content = read_content(message),
                                                .reasoning = literal(message.reasoning),
                                                .call_id = literal(message.tool_call_id),
                                                .name = literal(message.name)});
    for (const ToolCall& call : message.tool_calls) turn.calls.push_back(read_call(call));
  }
  for (const std::string& tool : conversation.tools) {
    script.tools.push_back(parse_request_value(tool, fmt::format("tool {}", script.tools.size())));
  }
  return script;
}

void Script::unparse_arguments() {
  for (Turn& turn : turns) {
    for (Call& call : turn.calls) call.arguments = call.sent;
  }
}

void Script::export_to(Dict& variables, Demands demands) const {
  List messages;
  for (const Turn& turn : turns) messages.add(export_turn(turn, reasoning_key, demands.reasoning));
  variables.set("messages", std::move(messages));
  List definitions;
  for (const Value& tool : tools) definitions.add(tool);
  const bool is_none = tools.empty() && !demands.tools;
  variables.set("tools", is_none ? Value::none() : Value(std::move(definitions)).marked());
  variables.set("add_generation_prompt", add_generation_prompt);
}

}  // namespace reprise::chat
