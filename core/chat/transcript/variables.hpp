// The template's variables for one request: those that the client sent, and the switch and the
// effort for reasoning, unless the client has set these itself.
#pragma once

#include <optional>
#include <string>

#include "core/chat/conversation.hpp"
#include "core/chat/reply/syntax.hpp"
#include "core/chat/template/efforts.hpp"

namespace reprise::transcript {

struct Variables {
  /// `header_only` says that the switch changes nothing but the reply's header.
  static Variables of(const Conversation& conversation, const ThinkSyntax& think,
                      const chat::EffortSyntax& efforts, bool header_only);

  /// The JSON object that the template is given, or an empty string.
  std::string for_template;
  /// Two requests share a transcript only if this is equal. It leaves out a switch that changes
  /// only the reply's header, and is empty if no variable remains.
  std::string identity;
  std::optional<bool> reasoning;  ///< What the request wants, by either means.
  bool has_effort = false;        ///< The template is told one.
};

}  // namespace reprise::transcript
