#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/server/anthropic/builtin_tools.hpp"
#include "core/server/anthropic/messages.hpp"
#include "core/server/common_fields.hpp"
#include "core/server/tool_fields.hpp"

namespace reprise::anthropic {
namespace {

/// Claude Code inserts a deferred tool among the others once it has found it. At the end, it leaves
/// the rest in common with the conversations that lack it.
void parse_tools(RequestBody& body, ChatRequest& chat) {
  const Field tools = body["tools"];
  std::vector<Field> ordered;
  ordered.reserve(tools.size());
  for (std::size_t i = 0; i < tools.size(); ++i) ordered.push_back(tools.at(i));
  std::stable_partition(ordered.begin(), ordered.end(),
                        [](const Field& tool) { return !tool["defer_loading"].boolean_or(false); });
  for (const Field& tool : ordered) {
    const Field type = tool["type"];
    const auto definition = type && type.string() != "custom" ? define_builtin_tool(tool)
                                                              : parse_tool(tool, "input_schema");
    if (!definition) {
      warn_of_hosted_tool(body, tool);
      continue;
    }
    add_tool(chat, tool, *definition);
    tool.accept({"cache_control", "eager_input_streaming"});
  }
}

void parse_tool_choice(const Field& choice, ChatRequest& chat) {
  if (!choice) return;
  const Field type = choice["type"];
  if (type.string() == "any") {
    require_call(chat, choice);
  } else if (type.string() == "tool") {
    require_call(chat, choice, choice["name"].string());
  } else if (type.string() == "none") {
    chat.output_options.calls = OutputOptions::Calls::none;
  } else if (type.string() != "auto") {
    type.expected(R"("auto", "any", "tool" or "none")");
  }
  chat.output_options.one_call = choice["disable_parallel_tool_use"].boolean_or(false);
}

/// A client that has asked for neither thinking nor an effort takes the first block for the answer.
void parse_thinking(RequestBody& body, ChatRequest& chat) {
  const Field effort = body["output_config"]["effort"];
  parse_effort(effort, chat);
  const Field thinking = body["thinking"];
  const std::string type = thinking ? thinking["type"].string() : effort ? "adaptive" : "disabled";
  Reasoning& reasoning = chat.conversation.reasoning;
  // The second is how a client switches it off for the Claude models that refuse the first.
  if (type == "disabled" || type == "between_tools") {
    reasoning = Reasoning::off;
  } else if (type == "enabled") {
    reasoning = Reasoning::on;
    chat.output_options.reasoning_budget = thinking["budget_tokens"].integer(0, kLargestCount);
  } else if (type == "adaptive") {
    if (reasoning == Reasoning::on) reasoning = Reasoning::as_template;
  } else {
    thinking["type"].expected(R"("enabled", "adaptive", "between_tools" or "disabled")");
  }
}

void parse_answer_format(RequestBody& body, ChatRequest& chat) {
  const Field current = body["output_config"]["format"];
  const Field format = current ? current : body["output_format"];
  if (!format) return;
  if (format["type"].string() != "json_schema") format["type"].expected(R"("json_schema")");
  chat.output_options.answer_schema = format["schema"].object_text();
  chat.output_options.strict_answer = true;
  chat.output_options.unquoted_answer = false;
}

void create_message(const RouteCall& call) {
  RequestBody body(call.request.body);
  const bool stream = body["stream"].boolean_or(false);
  ChatRequest chat = parse_request(call, body);
  const bool may_think = chat.conversation.reasoning != Reasoning::off;
  generate(call, std::move(chat), message_encoder(call.pipeline.model(), may_think), stream);
}

void count_tokens(const RouteCall& call) {
  RequestBody body(call.request.body);
  ChatRequest chat = parse_request(call, body);
  preview(call, chat);
  Json reply = {{"input_tokens", chat.request.prompt.size()}};
  if (!chat.request.report.warnings.empty())
    reply["reprise"]["warnings"] = chat.request.report.warnings;
  call.responder->send(json_response(dump_json(reply)));
}

}  // namespace

ChatRequest parse_request(const RouteCall& call, RequestBody& body) {
  ChatRequest chat = parse_common_chat(call, body, "stop_sequences");
  if (const Field most = body["max_tokens"]) {
    chat.request.max_tokens = most.integer(0, kLargestCount);
  }
  chat.conversation.messages = parse_messages(body, picture_reader(call.pipeline, chat));
  continue_last_message(chat.conversation);
  parse_tools(body, chat);
  parse_tool_choice(body["tool_choice"], chat);
  parse_thinking(body, chat);
  parse_answer_format(body, chat);
  body["cache_control"];
  chat.request.report.warnings = body.warnings();
  return chat;
}

std::vector<Route> routes() {
  return {{"POST", "/v1/messages", create_message, error_json, stream_shape, "anthropic-version"},
          {"POST", "/v1/messages/count_tokens", count_tokens, error_json}};
}

}  // namespace reprise::anthropic
