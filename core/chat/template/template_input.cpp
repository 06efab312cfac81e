#include "core/chat/template/template_input.hpp"

#include <nlohmann/json.hpp>

#include "core/chat/template/template_traits.hpp"
#include "core/lib/base/json.hpp"

namespace reprise::chat {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Text;
using jinja::Value;

Text literal(std::string_view bytes) { return Text(bytes, true); }

Value to_literal_value(const Json& json);

Value to_value(const Json& json) {
  if (json.is_object()) {
    jinja::Dict dict;
    for (const auto& [key, member] : json.get_ref<const Json::object_t&>()) {
      dict.set(jinja::Text(key, true), to_literal_value(member));
    }
    return dict;
  }
  if (json.is_array()) {
    jinja::List list;
    for (const Json& item : json) list.add(to_literal_value(item));
    return list;
  }
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned() && json.get<std::uint64_t>() > INT64_MAX) {
    return Value::huge(json.get<double>(), std::to_string(json.get<std::uint64_t>()));
  }
  return json.is_number() ? Value(json.get<std::int64_t>()) : Value::none();
}

Value to_literal_value(const Json& json) {
  if (json.is_string()) return jinja::Text(json.get_ref<const std::string&>(), true);
  return to_value(json).marked();
}

/// This byte stands for a picture in a message's content, so that the picture moves with the text
/// around it. It is not literal, which tells it from the same byte in a request.
constexpr std::string_view kPicturePlaceholder = "\xFF";

Text read_content(const Message& message) {
  if (message.pictures.empty()) return literal(message.content);
  std::string_view rest = message.content;
  Text content;
  for (const MessagePicture& picture : message.pictures) {
    const std::string_view before =
        rest.substr(0, picture.at - (message.content.size() - rest.size()));
    content.append(before, true).append(kPicturePlaceholder);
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

/// A string; or with pictures or `as_parts`, a list of parts.
Value export_content(const Text& content, bool as_parts) {
  List parts;
  std::size_t begin = 0;
  const auto add_text = [&](std::size_t end) {
    if (begin != end) parts.add(make_part("text", content.slice(begin, end)));
  };
  const std::string_view bytes = content.view();
  for (auto at = bytes.find(kPicturePlaceholder); at != bytes.npos;
       at = bytes.find(kPicturePlaceholder, at + 1)) {
    if (content.literal_at(at)) continue;
    add_text(at);
    Dict part;
    part.set("type", Text("image"));
    parts.add(std::move(part));
    begin = at + 1;
  }
  if (parts.empty() && !as_parts) return content;
  if (bytes.empty()) parts.add(make_part("text", content));
  add_text(bytes.size());
  return parts;
}

TemplateCall read_call(const ToolCall& call) {
  const Text raw = literal(call.arguments);
  TemplateCall result{literal(call.id), literal(call.name), raw, raw};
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

Value export_call(const TemplateCall& call) {
  Dict function;
  function.set("name", call.name);
  function.set("arguments", call.arguments);
  Dict result;
  if (!call.id.empty()) result.set("id", call.id);
  result.set("type", Text("function"));
  result.set("function", std::move(function));
  return result;
}

Value export_message(const TemplateMessage& message, std::string_view reasoning_key,
                     const FieldTraits& fields) {
  Dict result;
  result.set("role", Text(role_name(message.role)));
  result.set("content", export_content(message.content, fields.needs_parts));
  if (!message.reasoning.empty() && reasoning_key == TemplateInput::kReasoningAsPart) {
    List parts;
    parts.add(make_part("thinking", message.reasoning));
    parts.add(make_part("text", message.content));
    result.set("content", std::move(parts));
  } else if (!message.reasoning.empty() ||
             (fields.needs_reasoning && message.role == Role::assistant)) {
    result.set(std::string(reasoning_key), message.reasoning);
  }
  List calls;
  for (const TemplateCall& call : message.calls) calls.add(export_call(call));
  if (!calls.empty()) result.set("tool_calls", std::move(calls));
  if (!message.call_id.empty()) result.set("tool_call_id", message.call_id);
  if (!message.name.empty()) result.set("name", message.name);
  return result;
}

}  // namespace

Value parse_request_value(std::string_view json, std::string_view what) {
  return to_literal_value(parse_json(json, what));
}

TemplateInput TemplateInput::from(const Conversation& conversation) {
  TemplateInput input{.add_generation_prompt = conversation.add_generation_prompt};
  for (const Message& message : conversation.messages) {
    TemplateMessage& added =
        input.messages.emplace_back(TemplateMessage{.role = message.role,
                                                    .content = read_content(message),
                                                    .reasoning = literal(message.reasoning),
                                                    .call_id = literal(message.tool_call_id),
                                                    .name = literal(message.name)});
    for (const ToolCall& call : message.tool_calls) added.calls.push_back(read_call(call));
  }
  for (const std::string& tool : conversation.tools) {
    input.tools.push_back(parse_request_value(tool, fmt::format("tool {}", input.tools.size())));
  }
  return input;
}

void TemplateInput::use_raw_arguments() {
  for (TemplateMessage& message : messages) {
    for (TemplateCall& call : message.calls) call.arguments = call.raw_arguments;
  }
}

void TemplateInput::export_to(Dict& variables, const FieldTraits& fields) const {
  List list;
  for (const TemplateMessage& message : messages)
    list.add(export_message(message, reasoning_key, fields));
  variables.set("messages", std::move(list));
  List definitions;
  for (const Value& tool : tools) definitions.add(tool);
  const bool is_none = tools.empty() && !fields.needs_tools;
  variables.set("tools", is_none ? Value::none() : Value(std::move(definitions)).marked());
  variables.set("add_generation_prompt", add_generation_prompt);
}

}  // namespace reprise::chat
