// What a template understands, found by rendering small conversations and seeing what shows.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "core/chat/template/script.hpp"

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
  bool takes_any_call_id = true;  ///< Or else only nine letters and digits.
  std::set<Role> hides_name_of;

  std::string_view reasoning_key = Script().reasoning_key;
  /// It has think blocks, but looks for no reasoning outside a message's content.
  bool needs_reasoning_inline = false;
  bool takes_reasoning_and_text_with_calls = true;
};

/// One message from the user, which any chat template should render.
Script plain_script();

/// `has_think_blocks`: the template's source spells the usual markers.
Dialect discover_dialect(const Trial& trial, bool has_think_blocks);

/// The system prompt that the template supplies when a conversation has none; or empty.
std::string default_system_prompt(const Trial& trial);

}  // namespace reprise::chat
