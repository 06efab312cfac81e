// How a template is told a reasoning effort, found by rendering small conversations.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/chat/reply/syntax.hpp"
#include "core/chat/template/chat_template.hpp"

namespace reprise::chat {

struct EffortSyntax {
  /// Tries the variable that the reply format names, and then reasoning_effort, thinking_effort and
  /// reasoning_strength, with reasoning switched on.
  static EffortSyntax of(const ChatTemplate& chat_template, const ThinkSyntax& think);

  /// The level to give the template for a client's: the nearest that it knows, and of two the
  /// higher. Nothing if the template cannot say it.
  std::optional<Effort> nearest(Effort wanted) const;

  std::string variable;        ///< Such as reasoning_effort; empty if the template has none.
  std::vector<Effort> levels;  ///< Those that it knows, in order.
  /// It has words only for these levels, and its silence stands for all the others.
  bool partial = false;
};

}  // namespace reprise::chat
