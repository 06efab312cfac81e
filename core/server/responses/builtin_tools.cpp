#include "core/server/responses/builtin_tools.hpp"

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

namespace reprise::responses {
namespace {

struct BuiltinTool {
  std::string_view name;
  const char* key;  ///< Under which its call's item has the arguments.
  /// A JSON object: what the item must have there, where the model has not written it.
  const char* defaults;
  const char* description;
  const char* schema;
};

constexpr std::array<BuiltinTool, 4> kBuiltinTools = {{
    {"shell", "action", "{}", "Runs shell commands, one after another.",
     R"({"type": "object", "properties": {"commands": {"type": "array", "items": {"type": "string"}},
         "timeout_ms": {"type": "integer"}}, "required": ["commands"]})"},
    {"local_shell", "action", R"({"type": "exec", "env": {}})",
     "Runs a program. The command is its name and then its arguments.",
     R"({"type": "object", "properties": {"command": {"type": "array", "items": {"type": "string"}},
         "working_directory": {"type": "string"}, "timeout_ms": {"type": "integer"}},
         "required": ["command"]})"},
    {"apply_patch", "operation", R"({"diff": ""})",
     "Creates, updates or deletes one file. To create one, the diff is its lines, each after a +. "
     "To update one, the diff has a line @@ before each change, and then the lines there: after a "
     "space if they stay, after a - if they go, and after a + if they are new.",
     R"({"type": "object", "properties": {
         "type": {"type": "string", "enum": ["create_file", "update_file", "delete_file"]},
         "path": {"type": "string"}, "diff": {"type": "string", "default": ""}},
         "required": ["type", "path"]})"},
    {"tool_search", "arguments", "{}", "Finds further tools, which can then be called.",
     R"({"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]})"},
}};

const BuiltinTool* find_builtin(std::string_view name) {
  const auto* found = std::ranges::find(kBuiltinTools, name, &BuiltinTool::name);
  return found == kBuiltinTools.end() ? nullptr : found;
}

std::string describe_commands(const Field& outputs) {
  std::string text;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Field one = outputs.at(i);
    const Field outcome = one["outcome"];
    text += one["stdout"].string_or_empty() + one["stderr"].string_or_empty();
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
    text += outcome["type"].is(R"("timeout")")
                ? "The command timed out.\n"
                : fmt::format("Exit code: {}\n", outcome["exit_code"].text());
  }
  return text;
}

}  // namespace

std::optional<ToolDefinition> define_builtin_tool(const Field& tool) {
  const BuiltinTool* builtin = find_builtin(tool["type"].string());
  if (builtin == nullptr) return {};
  // Its item has a fixed shape, so the arguments are held to it.
  ToolDefinition definition{std::string(builtin->name), builtin->description, builtin->schema,
                            true};
  if (const Field place = tool["environment"]; place && !place["type"].is(R"("local")")) return {};
  if (builtin->name != "tool_search") return definition;
  if (!tool["execution"].is(R"("client")")) return {};
  if (const Field words = tool["description"]) definition.description = words.string();
  if (const Field schema = tool["parameters"]) definition.parameters = schema.object_text();
  definition.strict = false;
  return definition;
}

Json builtin_call_item(const std::string& name, const std::string& arguments) {
  const BuiltinTool& builtin = *find_builtin(name);
  Json members = parse_json(builtin.defaults, name);
  members.update(parse_json(arguments, "a call's arguments"));
  Json item = {{"type", name + "_call"}, {builtin.key, std::move(members)}};
  if (name == "tool_search") item["execution"] = "client";
  return item;
}

std::optional<ToolCall> read_builtin_call(const Field& item) {
  const std::string_view type = item["type"].string();
  const BuiltinTool* builtin = find_builtin(type.substr(0, type.rfind("_call")));
  if (builtin == nullptr || !type.ends_with("_call") || item["execution"].is(R"("server")"))
    return {};
  item.accept({"environment"});
  const Json defaults = parse_json(builtin->defaults, builtin->name);
  std::string arguments;
  for (const auto& [key, value] : item[builtin->key].members()) {
    if (!value || (defaults.contains(key) && value.is(dump_json(defaults[key])))) continue;
    arguments +=
        fmt::format("{}{}: {}", arguments.empty() ? "" : ", ", dump_json(key), value.text());
  }
  return ToolCall{item["call_id"].string_or_empty(), std::string(builtin->name),
                  "{" + arguments + "}"};
}

std::optional<std::string> read_builtin_result(const Field& item) {
  const std::string type = item["type"].string();
  if (type == "local_shell_call_output") return item["output"].string_or_empty();
  if (type == "shell_call_output") {
    item.accept({"max_output_length"});
    return describe_commands(item["output"]);
  }
  if (type != "apply_patch_call_output") return {};
  const std::string words = item["output"].string_or_empty();
  if (item["status"].is(R"("failed")")) return "Error: " + words;
  return words.empty() ? "The patch was applied." : words;
}

}  // namespace reprise::responses
