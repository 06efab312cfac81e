// OpenAI's custom tools take free text. The model sees a function with one string, `input`.
#pragma once

#include <string>
#include <string_view>

#include "core/server/tool_fields.hpp"

namespace reprise::openai {

/// Reads `name`, `description` and `format`. Throws Error to refuse.
ToolDefinition parse_custom_tool(RequestBody& body, const Field& tool);

/// A custom tool's text as the model's arguments.
std::string custom_arguments(const std::string& input);

/// A custom tool's text, from its arguments while they are being written.
class CustomInput {
 public:
  /// Returns the text that `fragment` adds.
  std::string read(std::string_view fragment);
  /// All the text, once the arguments are whole: their `input`, or failing that they themselves.
  std::string whole() const;
  /// What `read` has not given of that.
  std::string rest() const { return next_ == 0 ? whole() : ""; }

 private:
  std::string arguments_;
  std::size_t next_ = 0;  ///< The first byte of the string that has not been given; 0 before it.
};

}  // namespace reprise::openai
