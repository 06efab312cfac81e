#include "core/server/anthropic/builtin_tools.hpp"

#include <fmt/format.h>

namespace reprise::anthropic {
namespace {

constexpr const char* kShellSchema = R"({"type": "object", "properties": {
  "command": {"type": "string", "description": "The command to run."},
  "restart": {"type": "boolean", "description": "True starts a new shell, and takes no command."}}})";

/// What the editor and the memory share. They differ in their further commands, and in the name of
/// the text to insert.
std::string file_schema(std::string_view commands, std::string_view more_properties) {
  return fmt::format(R"({{"type": "object", "properties": {{
    "command": {{"type": "string", "enum": ["view", "create", "str_replace", "insert"{}]}},
    "path": {{"type": "string", "description": "The file or folder."}},
    "view_range": {{"type": "array", "items": {{"type": "integer"}}, "description": "For view: the first and last line, from 1."}},
    "file_text": {{"type": "string", "description": "For create: all of the file."}},
    "old_str": {{"type": "string", "description": "For str_replace: text that the file has exactly once."}},
    "new_str": {{"type": "string", "description": "The new text."}},
    "insert_line": {{"type": "integer", "description": "For insert: the line to insert after; 0 is the start."}}{}}},
    "required": ["command"]}})",
                     commands, more_properties);
}

constexpr std::string_view kInsertText =
    R"(, "insert_text": {"type": "string", "description": "For insert: the new lines."})";
constexpr std::string_view kRenaming = R"(,
    "old_path": {"type": "string", "description": "For rename."},
    "new_path": {"type": "string", "description": "For rename."})";

}  // namespace

std::optional<ToolDefinition> define_builtin_tool(const Field& tool) {
  const std::string type = tool["type"].string();
  ToolDefinition definition;
  if (type.starts_with("bash_2")) {
    definition = {"", "Runs a command in a bash shell that keeps its state between calls.",
                  kShellSchema};
  } else if (type.starts_with("text_editor_2")) {
    // Its versions are dates.
    definition = {"", "Views, creates and edits text files. Every command needs a path.",
                  file_schema(type < "text_editor_20250429" ? R"(, "undo_edit")" : "",
                              type < "text_editor_20250728" ? "" : kInsertText)};
  } else if (type.starts_with("memory_2")) {
    definition = {
        "",
        "Keeps notes between conversations, as files under /memories. View that folder "
        "before you start a task.",
        file_schema(R"(, "delete", "rename")", fmt::format("{}{}", kInsertText, kRenaming))};
  } else {
    return {};
  }
  definition.name = tool["name"].string();
  definition.strict = tool["strict"].boolean_or(false);
  tool.accept({"max_characters"});  // It is for the client.
  return definition;
}

}  // namespace reprise::anthropic
