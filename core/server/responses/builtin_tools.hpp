// Tools that the client runs, but names only by a type, since OpenAI's models were trained on them.
// Our models see a function of that name.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/server/tool_fields.hpp"

namespace reprise::responses {

/// Nothing if the tool is of another type, or is one that the server should run.
std::optional<ToolDefinition> define_builtin_tool(const Field& tool);

/// The members of the output item for a call to one, but for its ids and status. `arguments` must
/// be a JSON object.
Json builtin_call_item(const std::string& name, const std::string& arguments);

/// The call that an input item stands for; nothing if it is no such item.
std::optional<ToolCall> read_builtin_call(const Field& item);

/// The text of the result that an input item stands for; nothing if it is no such item. That of a
/// tool search is left to the reader of tools.
std::optional<std::string> read_builtin_result(const Field& item);

}  // namespace reprise::responses
