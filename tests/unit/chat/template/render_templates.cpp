// Renders cases for the Python tests: one JSON object a line in, and one out.
//
// In:  {"template", "variables"} for the interpreter alone. With "messages", and optionally
//      "tools", "special_tokens" and "add_generation_prompt", it goes through ChatTemplate.
// Out: {"text", "literal": [[begin, end]...], "warnings"}, or {"error"}.
#include <iostream>
#include <nlohmann/json.hpp>

#include "core/chat/template/chat_template.hpp"
#include "core/chat/template/template_input.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/jinja/template.hpp"

namespace reprise {
namespace {

Message read_message(const Json& json) {
  Message message{.content = json.value("content", ""),
                  .reasoning = json.value("reasoning_content", ""),
                  .tool_call_id = json.value("tool_call_id", ""),
                  .name = json.value("name", "")};
  for (const Role role : {Role::system, Role::assistant, Role::tool}) {
    if (json.at("role") == role_name(role)) message.role = role;
  }
  for (const Json& call : json.value("tool_calls", Json::array())) {
    const Json& function = call.at("function");
    message.tool_calls.push_back(
        {call.value("id", ""), function.at("name"), function.at("arguments")});
  }
  return message;
}

RenderedPrompt render(const Json& test) {
  const std::string source = test.at("template");
  const std::string variables = dump_json(test.value("variables", Json::object()));
  if (!test.contains("messages")) {
    const jinja::Value parsed = chat::parse_request_value(variables, "variables");
    return {jinja::Template(source, "case").render(parsed.dict())};
  }
  Conversation conversation{.template_variables = variables,
                            .add_generation_prompt = test.value("add_generation_prompt", true)};
  for (const Json& each : test.at("messages")) conversation.messages.push_back(read_message(each));
  for (const Json& tool : test.value("tools", Json::array())) {
    conversation.tools.push_back(dump_json(tool));
  }
  const auto tokens = test.value("special_tokens", std::map<std::string, std::string>());
  return ChatTemplate(source, "case", tokens).render(conversation);
}

Json answer(const Json& test) {
  try {
    const auto [prompt, warnings] = render(test);
    Json spans = Json::array();
    for (const auto& span : prompt.literal) spans.push_back({span.begin, span.end});
    return {{"text", prompt.text}, {"literal", spans}, {"warnings", warnings}};
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace
}  // namespace reprise

int main() try {
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << reprise::dump_json(reprise::answer(reprise::parse_json(line, "a case"))) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
