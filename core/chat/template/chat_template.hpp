#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/chat/conversation.hpp"
#include "core/lib/base/key.hpp"
#include "core/lib/base/prompt_text.hpp"

namespace reprise {

struct RenderedPrompt {
  PromptText prompt;
  std::vector<std::string> warnings;
};

/// A model's Jinja chat template. Any number of threads may render at once.
class ChatTemplate {
 public:
  /// `origin` names the source in errors. `special_tokens` are variables such as "bos_token".
  /// Throws Error, with the line, for bad syntax or a construct that is not supported.
  ChatTemplate(const std::string& source, const std::string& origin,
               const std::map<std::string, std::string>& special_tokens);
  ~ChatTemplate();

  /// Whether tools, calls and results go to the template as such, or as Hermes text in any case.
  enum class ToolUse { as_template, as_text };

  /// What transformers' apply_chat_template gives, but with nothing dropped: a template that knows
  /// no tools gets them, and the calls in the history, in the Hermes format, with a warning.
  /// Reasoning and speakers' names go where the template will show them. Throws Error if the
  /// template refuses the conversation.
  RenderedPrompt render(const Conversation& conversation,
                        ToolUse tool_use = ToolUse::as_template) const;

  bool mentions(std::string_view variable) const;
  /// Whether the template itself shows the name of a speaker in this role.
  bool shows_name_of(Role role) const;

  /// Covers the source and the special tokens.
  const Key& identity() const;

 private:
  struct Impl;
  std::unique_ptr<const Impl> impl_;
};

}  // namespace reprise
