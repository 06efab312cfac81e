// What a template understands, found by rendering small conversations and seeing what shows.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/text/chat/script.hpp"

namespace reprise::chat {

/// The prompt for a script, or nothing if the template fails on it.
using Trial = std::function<std::optional<std::string>(const Script&)>;

/// The defaults leave a conversation as it is.
struct Dialect {
  bool shows_system = true;
  bool shows_tools = true;
  bool shows_calls = true;
  bool shows_results = true;
  bool takes_two_user_turns = true;  ///< In a row.
  bool takes_object_arguments = true;
  bool takes_string_arguments = true;
};

/// One message from the user, which any chat template should render.
Script plain_script();

Dialect discover_dialect(const Trial& trial);

/// The system prompt that the template supplies when a conversation has none; or empty.
std::string default_system_prompt(const Trial& trial);

}  // namespace reprise::chat
