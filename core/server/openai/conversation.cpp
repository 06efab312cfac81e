#include "core/server/openai/requests.hpp"
#include "core/server/openai/shared_fields.hpp"
#include "core/server/wishes.hpp"

namespace reprise::openai {
namespace {

ToolCall parse_tool_call(const Field& call) {
  const Field type = call["type"];
  if (type && type.string() != "function") type.expected(R"("function")");
  const Field function = call["function"];
  // Clients that put a stream together leave these in; the order and the text say the same.
  call.accept({"index"});
  function.accept({"parsed_arguments"});
  const Field arguments = function["arguments"];
  return {.id = call["id"].string_or_empty(),
          .name = function["name"].string(),
          .arguments = arguments.is_object() ? arguments.object_text()
                                             : (arguments ? arguments.string() : "{}")};
}

Message parse_message(const Field& field, RequestBody& body, PictureReader& pictures) {
  if (!field.is_object()) field.expected("an object with a role and content");
  Message message = parse_content(body, parse_role(field["role"]), field["content"], pictures);
  message.name = field["name"].string_or_empty();
  if (message.role == Role::tool) message.tool_call_id = field["tool_call_id"].string_or_empty();
  if (message.role != Role::assistant) {
    if (!field["content"]) body.warn(field.name() + " has no content; it is read as empty");
    return message;
  }
  field.accept({"annotations", "parsed"});
  const Field reasoning = field["reasoning_content"];
  message.reasoning = (reasoning ? reasoning : field["reasoning"]).string_or_empty();
  const Field calls = field["tool_calls"];
  for (std::size_t i = 0; i < calls.size(); ++i) {
    message.tool_calls.push_back(parse_tool_call(calls.at(i)));
  }
  return message;
}

}  // namespace

std::vector<Message> parse_messages(RequestBody& body, PictureReader& pictures) {
  const Field list = body["messages"];
  if (!list.is_array() || list.size() == 0) list.expected("an array of at least one message");
  std::vector<Message> messages;
  messages.reserve(list.size());
  for (std::size_t i = 0; i < list.size(); ++i) {
    messages.push_back(parse_message(list.at(i), body, pictures));
  }
  return messages;
}

void parse_tools(RequestBody& body, ChatRequest& chat) {
  const Field tools = body["tools"];
  for (std::size_t i = 0; i < tools.size(); ++i) {
    const Field tool = tools.at(i);
    if (tool["type"].string() != "function") {
      warn_of_hosted_tool(body, tool);
      continue;
    }
    ToolDefinition definition = parse_tool(tool["function"], "parameters");
    add_tool(chat, tool, std::move(definition), tool.object_text());
  }
}

}  // namespace reprise::openai
