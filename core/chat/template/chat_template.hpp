// A model's Jinja chat template, which turns a conversation into the text of a prompt.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/chat/conversation.hpp"
#include "core/lib/base/key.hpp"
#include "core/lib/base/prompt_text.hpp"

namespace reprise {

namespace chat {
struct FieldTraits;
}
namespace reply {
struct Description;
}

struct RenderedPrompt {
  PromptText prompt;
  std::vector<std::string> warnings;
};

/// Any number of threads may render at once.
class ChatTemplate {
 public:
  /// Parses the template, and renders a few trial conversations to learn its FieldTraits. `origin`
  /// names the source in errors. `special_tokens` are variables such as "bos_token". Throws Error,
  /// with the line, for bad syntax or a construct that is not supported.
  ChatTemplate(const std::string& source, const std::string& origin,
               const std::map<std::string, std::string>& special_tokens);
  ~ChatTemplate();

  /// How tools, calls and results reach the prompt.
  enum class ToolFormat {
    native,  ///< The template renders those that it knows, and the rest become Hermes text.
    hermes   ///< All become Hermes text, whatever the template knows.
  };

  /// Returns what transformers' apply_chat_template gives, but with nothing dropped: tools, calls
  /// and results that the template would not show become Hermes text, with a warning, and reasoning
  /// and speakers' names go where it will show them (fallbacks.hpp). The messages keep their order.
  /// A template variable that the template never mentions gets a warning. Throws Error if the
  /// template refuses the conversation, or a variable would replace the messages, the tools,
  /// add_generation_prompt or a special token.
  RenderedPrompt render(const Conversation& conversation,
                        ToolFormat tool_format = ToolFormat::native) const;

  /// Keeps the format of this template's replies. If that names a key for earlier reasoning, the
  /// template gets it there, whatever the trials found. Call it before any other thread renders.
  void set_reply_format(reply::Description format);
  /// Until one is set, it describes no calls.
  const reply::Description& reply_format() const;

  /// Returns whether the source refers to this variable anywhere.
  bool mentions(std::string_view variable) const;

  const chat::FieldTraits& fields() const;

  /// Returns a hash of the source and the special tokens. Stored transcripts are keyed by it.
  const Key& identity() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reprise
