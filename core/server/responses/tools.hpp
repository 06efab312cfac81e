// Responses has tools in namespaces, and tools that take free text. The model sees only functions.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/chat/pipeline/chat_turn.hpp"
#include "core/server/fields.hpp"

namespace reprise::responses {

/// A tool as the client knows it.
struct ClientTool {
  std::string name;
  std::string space;  ///< Its namespace, or empty.
  enum class Kind { function, custom, builtin };
  Kind kind = Kind::function;
};

/// By the name that the model sees.
using ClientTools = std::map<std::string, ClientTool>;

/// Adds to `chat` the request's `tools`, and then those of `loaded` that it lacks: lists of tools,
/// as JSON, that input items have brought. Throws Error to refuse.
ClientTools parse_tools(RequestBody& body, std::span<const std::string> loaded, ChatRequest& chat);

/// What the model calls the tools of such a list.
std::vector<std::string> model_names(const Field& tools);

/// What the model calls the tool that an object refers to, by its `name` and `namespace`, or by
/// its `type` alone.
std::string model_name(const Field& reference);

}  // namespace reprise::responses
