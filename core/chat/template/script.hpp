// A conversation on its way into a template: parsed, and with the request's bytes marked.
#pragma once

#include <vector>

#include "core/chat/conversation.hpp"
#include "core/lib/jinja/value.hpp"

namespace reprise::chat {

struct Script {
  struct Call {
    jinja::Text id;
    jinja::Text name;
    jinja::Text sent;        ///< The arguments as the client sent them.
    jinja::Value arguments;  ///< A dict if `sent` is a JSON object, and otherwise `sent`.
  };

  struct Turn {
    Role role = Role::user;
    jinja::Text content;
    jinja::Text reasoning;
    std::vector<Call> calls;
    jinja::Text call_id;
    jinja::Text name;
  };

  /// Templates look for a message's reasoning under several keys, or among its content's parts.
  static constexpr std::string_view kReasoningAsPart = "";

  /// What a template fails without, and so gets empty in the place of nothing.
  struct Demands {
    bool tools = false;
    bool reasoning = false;  ///< In each reply.
  };

  std::vector<Turn> turns;
  std::vector<jinja::Value> tools;
  bool add_generation_prompt = true;
  std::string_view reasoning_key = "reasoning_content";

  /// Throws Error if a tool is not JSON.
  static Script from(const Conversation& conversation);

  /// Gives each call its arguments as the string that was sent.
  void unparse_arguments();

  /// Sets `messages`, `tools` and `add_generation_prompt`. A message has no key for an empty field,
  /// except for its content.
  void export_to(jinja::Dict& variables, Demands demands) const;
};

}  // namespace reprise::chat
