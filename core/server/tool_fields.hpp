// What a request asks of its reply, in no protocol's spelling: tools, and reasoning.
#pragma once

#include <string>

#include "core/chat/pipeline/chat_turn.hpp"
#include "core/server/fields.hpp"

namespace reprise {

struct ToolDefinition {
  std::string name;
  std::string description;
  std::string parameters;  ///< A JSON Schema, or empty.
  bool strict = false;
};

/// Reads `name`, `description`, `strict`, and the schema under `schema_key`.
ToolDefinition parse_tool(const Field& tool, std::string_view schema_key);

/// The template sees `shown`, which is by default the tool as Chat Completions spells it. Refuses
/// `where` if there are too many tools, or the name is empty or taken.
void add_tool(ChatRequest& chat, const Field& where, ToolDefinition tool, std::string shown = {});

bool has_tool(const ChatRequest& chat, const std::string& name);

/// Warns of a tool that only the vendor's own servers can run. It is not refused, since agents send
/// one by default.
void warn_of_hosted_tool(RequestBody& body, const Field& tool);

/// The reply must call the tool `name`, or any if that is empty. Refuses `where` if it cannot.
void require_call(ChatRequest& chat, const Field& where, const std::string& name = {});

/// "none" switches reasoning off. The other levels switch it on.
void parse_effort(const Field& effort, ChatRequest& chat);

}  // namespace reprise
