#include "core/server/tool_fields.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

constexpr std::size_t kMostTools = 2048;

std::string spell_tool(const ToolDefinition& tool) {
  std::string members = "\"name\":" + dump_json(tool.name);
  if (!tool.description.empty()) members += ",\"description\":" + dump_json(tool.description);
  if (!tool.parameters.empty()) members += ",\"parameters\":" + tool.parameters;
  return R"({"type":"function","function":{)" + members + "}}";
}

}  // namespace

bool has_tool(const ChatRequest& chat, const std::string& name) {
  return std::ranges::count(chat.output_options.tools, name, &OutputOptions::Tool::name) > 0;
}

ToolDefinition parse_tool(const Field& tool, std::string_view schema_key) {
  const Field schema = tool[schema_key];
  return {tool["name"].string(), tool["description"].string_or_empty(),
          schema ? schema.object_text() : "", tool["strict"].boolean_or(false)};
}

void add_tool(ChatRequest& chat, const Field& where, ToolDefinition tool, std::string shown) {
  if (chat.output_options.tools.size() == kMostTools) {
    where.refuse(fmt::format("is beyond the limit of {} tools; send fewer", kMostTools));
  }
  if (tool.name.empty()) where.refuse("has an empty name; give it one");
  if (has_tool(chat, tool.name)) {
    where.refuse(fmt::format("has the name {} of an earlier tool; rename it", quote(tool.name)));
  }
  chat.conversation.tools.push_back(shown.empty() ? spell_tool(tool) : std::move(shown));
  chat.output_options.tools.push_back(
      {std::move(tool.name), std::move(tool.parameters), tool.strict});
}

void warn_of_hosted_tool(RequestBody& body, const Field& tool) {
  body.warn(fmt::format("{} has no effect: a tool of the type {} is unavailable on this server",
                        tool.name(), quote(tool["type"].string())));
  tool.accept_members();
}

void require_call(ChatRequest& chat, const Field& where, const std::string& name) {
  if (chat.output_options.tools.empty()) {
    where.refuse("asks for a call, but there is no tool that the model can call; add one to tools");
  }
  if (!name.empty() && !has_tool(chat, name)) {
    where.refuse(fmt::format("names {}, which is not in tools; name one that is", quote(name)));
  }
  chat.output_options.calls =
      name.empty() ? OutputOptions::Calls::required : OutputOptions::Calls::named;
  chat.output_options.named = name;
}

void parse_effort(const Field& effort, ChatRequest& chat) {
  if (!effort) return;
  const auto* name = std::ranges::find(kEffortNames, effort.string());
  if (name == kEffortNames.end()) {
    effort.expected(R"("none", "minimal", "low", "medium", "high", "xhigh" or "max")");
  }
  chat.conversation.effort = static_cast<Effort>(name - kEffortNames.begin());
  chat.conversation.reasoning = *name == "none" ? Reasoning::off : Reasoning::on;
}

}  // namespace reprise
