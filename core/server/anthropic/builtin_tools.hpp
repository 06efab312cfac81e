// Tools that the client runs, but names only by a type, since Claude was trained on them.
#pragma once

#include <optional>

#include "core/server/tool_fields.hpp"

namespace reprise::anthropic {

/// The tool as a function that any model can call. Nothing if its type is not one of those.
std::optional<ToolDefinition> define_builtin_tool(const Field& tool);

}  // namespace reprise::anthropic
