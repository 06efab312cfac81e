// Responses has tools in namespaces, and tools that take free text. The model sees only functions.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/server/chat_turn.hpp"
#include "core/server/fields.hpp"

namespace reprise::responses {

/// A tool as the client knows it.
struct ClientTool {
  std::string name;
  std::string space;    ///< Its namespace, or empty.
  bool custom = false;  ///< The model sees a function with one string, `input`.
};

/// By the name that the model sees.
using ClientTools = std::map<std::string, ClientTool>;

/// Adds them to `chat`. Throws Error to refuse.
ClientTools parse_tools(RequestBody& body, ChatRequest& chat);

/// What the model calls the tool that an object refers to, by its `name` and `namespace`.
std::string model_name(const Field& reference);

/// A custom tool's text as the model's arguments.
std::string custom_arguments(const std::string& input);

/// A custom tool's text, from its arguments while they are being written.
class CustomInput {
 public:
  /// Returns the text that `fragment` adds.
  std::string read(std::string_view fragment);
  /// All the text, once the arguments are whole: their `input`, or failing that they themselves.
  std::string whole() const;

 private:
  std::string arguments_;
  std::size_t next_ = 0;  ///< The first byte of the string that has not been given; 0 before it.
};

}  // namespace reprise::responses
