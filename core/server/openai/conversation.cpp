#include <fmt/core.h>

#include "core/base/strings.hpp"
#include "core/server/openai/requests.hpp"

namespace reprise::openai {
namespace {

Role parse_role(const Field& role) {
  const std::string name = role.is_string() ? role.string() : "";
  if (name == "developer") return Role::system;
  for (const Role known : {Role::system, Role::user, Role::assistant, Role::tool}) {
    if (name == role_name(known)) return known;
  }
  role.expected(R"("system", "developer", "user", "assistant" or "tool")");
}

std::string parse_content(const Field& content) {
  if (!content || content.is_string()) return content.string_or_empty();
  if (!content.is_array()) content.expected("a string or an array of text parts");
  std::vector<std::string_view> texts;
  for (std::size_t i = 0; i < content.size(); ++i) {
    const Field part = content.at(i);
    const Field type = part["type"];
    if (type.string() != "text" && type.string() != "refusal") {
      type.refuse(fmt::format("is {}, but this server reads only text; remove that part",
                              quote(type.string())));
    }
    texts.emplace_back(part[type.string()].string());
  }
  return join(texts, "\n");
}

ToolCall parse_tool_call(const Field& call) {
  const Field type = call["type"];
  if (type && type.string() != "function") type.expected(R"("function")");
  call["index"];  // Clients that put a stream together leave it in; the order says the same.
  const Field function = call["function"];
  const Field arguments = function["arguments"];
  return {.id = call["id"].string_or_empty(),
          .name = function["name"].string(),
          .arguments = arguments.is_object() ? arguments.object_text()
                                             : (arguments ? arguments.string() : "{}")};
}

Message parse_message(const Field& field, RequestBody& body) {
  if (!field.is_object()) field.expected("an object with a role and content");
  Message message{.role = parse_role(field["role"]),
                  .content = parse_content(field["content"]),
                  .name = field["name"].string_or_empty()};
  if (message.role == Role::tool) message.tool_call_id = field["tool_call_id"].string_or_empty();
  if (message.role != Role::assistant) {
    if (!field["content"]) body.warn(field.name() + " has no content; it is read as empty");
    return message;
  }
  const Field reasoning = field["reasoning_content"];
  message.reasoning = (reasoning ? reasoning : field["reasoning"]).string_or_empty();
  const Field calls = field["tool_calls"];
  for (std::size_t i = 0; i < calls.size(); ++i) {
    message.tool_calls.push_back(parse_tool_call(calls.at(i)));
  }
  return message;
}

std::vector<std::string> parse_tools(RequestBody& body) {
  std::vector<std::string> result;
  const Field tools = body["tools"];
  for (std::size_t i = 0; i < tools.size(); ++i) {
    const Field tool = tools.at(i);
    const std::string& type = tool["type"].string();
    if (type == "function") {
      tool["function"]["name"].string();
      result.push_back(tool.object_text());
    } else {
      body.warn(fmt::format("{} has no effect: the model sees only function tools, not {}",
                            tool.name(), quote(type)));
    }
  }
  if (!result.empty()) {
    body.warn("tools: the model's calls come back as plain text in content, not as tool_calls");
  }
  return result;
}

}  // namespace

Conversation parse_conversation(RequestBody& body) {
  Conversation conversation;
  const Field messages = body["messages"];
  if (!messages.is_array() || messages.size() == 0) {
    messages.expected("an array of at least one message");
  }
  for (std::size_t i = 0; i < messages.size(); ++i) {
    conversation.messages.push_back(parse_message(messages.at(i), body));
  }
  conversation.tools = parse_tools(body);
  if (const Field variables = body["chat_template_kwargs"]) {
    conversation.template_variables = variables.object_text();
  }
  conversation.add_generation_prompt = body["add_generation_prompt"].boolean_or(true);
  return conversation;
}

}  // namespace reprise::openai
