#include "core/server/openai/custom_tools.hpp"
#include "core/server/openai/requests.hpp"
#include "core/server/openai/shared_fields.hpp"
#include "core/server/tool_fields.hpp"

namespace reprise::openai {
namespace {

ToolCall parse_function_call(const Field& function, std::string id) {
  // Clients that put a stream together leave this in; the text says the same.
  function.accept({"parsed_arguments"});
  const Field arguments = function["arguments"];
  return {.id = std::move(id),
          .name = function["name"].string(),
          .arguments = arguments.is_object() ? arguments.object_text()
                                             : (arguments ? arguments.string() : "{}")};
}

ToolCall parse_tool_call(const Field& call) {
  call.accept({"index"});
  const Field type = call["type"];
  const std::string id = call["id"].string_or_empty();
  if (type.is(R"("custom")")) {
    const Field custom = call["custom"];
    return {id, custom["name"].string(), custom_arguments(custom["input"].string_or_empty())};
  }
  if (type && type.string() != "function") type.expected(R"("function" or "custom")");
  return parse_function_call(call["function"], id);
}

Message parse_message(const Field& field, ContentReader& reader) {
  if (!field.is_object()) field.expected("an object with a role and content");
  Message message = parse_content(parse_role(field["role"]), field["content"], reader);
  message.name = field["name"].string_or_empty();
  if (message.role == Role::tool) message.tool_call_id = field["tool_call_id"].string_or_empty();
  if (message.role != Role::assistant) {
    if (!field["content"]) reader.body.warn(field.name() + " has no content; it is read as empty");
    return message;
  }
  field.accept({"annotations", "parsed"});
  for (const char* key : {"reasoning", "reasoning_content"}) {
    if (std::string text = field[key].string_or_empty(); !text.empty())
      message.reasoning = std::move(text);
  }
  if (const Field call = field["function_call"])
    message.tool_calls.push_back(parse_function_call(call, ""));
  const Field calls = field["tool_calls"];
  for (std::size_t i = 0; i < calls.size(); ++i) {
    message.tool_calls.push_back(parse_tool_call(calls.at(i)));
  }
  return message;
}

}  // namespace

std::vector<Message> parse_messages(RequestBody& body, const ReadPicture& pictures) {
  const Field list = body["messages"];
  if (!list.is_array() || list.size() == 0) list.expected("an array of at least one message");
  ContentReader reader{body, pictures};
  std::vector<Message> messages;
  messages.reserve(list.size());
  for (std::size_t i = 0; i < list.size(); ++i) {
    messages.push_back(parse_message(list.at(i), reader));
  }
  reader.finish(messages);
  return messages;
}

void parse_tools(RequestBody& body, ChatRequest& chat, ReplyOptions& reply) {
  const Field tools = body["tools"];
  for (std::size_t i = 0; i < tools.size(); ++i) {
    const Field tool = tools.at(i);
    if (tool["type"].string() == "function") {
      ToolDefinition definition = parse_tool(tool["function"], "parameters");
      add_tool(chat, tool, std::move(definition), tool.object_text());
    } else if (tool["type"].string() == "custom") {
      add_tool(chat, tool, parse_custom_tool(body, tool["custom"]));
      reply.custom_tools.insert(chat.output_options.tools.back().name);
    } else {
      warn_of_hosted_tool(body, tool);
    }
  }
  const Field functions = body["functions"];
  for (std::size_t i = 0; i < functions.size(); ++i) {
    add_tool(chat, functions.at(i), parse_tool(functions.at(i), "parameters"));
  }
  chat.output_options.one_call = reply.function_call = functions.size() > 0 && tools.size() == 0;
  const Field choice = body["function_call"];
  if (choice.is_object()) {
    require_call(chat, choice, choice["name"].string());
  } else if (choice.is(R"("none")")) {
    chat.output_options.calls = OutputOptions::Calls::none;
  } else if (choice && !choice.is(R"("auto")")) {
    choice.expected(R"("auto", "none", or an object that names a function)");
  }
}

}  // namespace reprise::openai
