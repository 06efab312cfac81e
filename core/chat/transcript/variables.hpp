// The template's variables for one request, and the switch and the effort for reasoning among them.
#pragma once

#include <optional>
#include <string>

#include "core/chat/conversation.hpp"
#include "core/chat/reply/syntax.hpp"
#include "core/chat/template/efforts.hpp"

namespace reprise::transcript {

struct Variables {
  /// `header_only`: the switch changes nothing but the reply's header.
  static Variables of(const Conversation& conversation, const ThinkSyntax& think,
                      const chat::EffortSyntax& efforts, bool header_only);

  std::string for_template;
  /// Equal for two requests that may share their turns; empty without variables.
  std::string identity;
  std::optional<bool> reasoning;  ///< What the request wants, by either means.
  bool has_effort = false;        ///< The template is told one.
};

}  // namespace reprise::transcript
