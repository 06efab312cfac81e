// What a chat template shows, accepts and writes between messages. No template is known by its
// name: all of this is learnt at load, by rendering small trial conversations (probes.hpp) and
// looking at what comes out.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "core/chat/template/message_delimiters.hpp"
#include "core/chat/template/template_input.hpp"

namespace reprise::chat {

/// Renders an input with the bare template, supplying only the empty fields that the traits say it
/// needs. Returns nothing if the template fails.
using TrialRender =
    std::function<std::optional<std::string>(const TemplateInput&, const FieldTraits&)>;

/// Which fields of a conversation the bare template shows, and in which form it takes them.
/// ChatTemplate makes up for the rest (fallbacks.hpp). The defaults leave a conversation as it is.
struct FieldTraits {
  /// `has_think_blocks` says whether the template's source spells the usual reasoning markers.
  static FieldTraits discover(const TrialRender& trial, bool has_think_blocks);

  bool shows_system = true;  ///< It shows a system prompt, at least when there are no tools.
  bool shows_tools = true;
  bool shows_calls = true;
  bool shows_results = true;
  bool shows_user_after_user = true;  ///< It shows both of two user messages in a row.
  std::set<Role> hides_name_of;       ///< It drops the speaker's name in these roles.

  bool takes_object_arguments = true;
  bool takes_string_arguments = true;
  bool takes_any_call_id = true;  ///< If not, an id must be nine letters and digits.
  bool takes_reasoning_and_text_with_calls = true;
  /// If not, it shows the reasoning beside calls, but drops their text or puts it after the
  /// results.
  bool shows_text_before_results = true;

  bool needs_tools = false;        ///< It fails unless `tools` is a list, if only an empty one.
  bool needs_whole_tools = false;  ///< It fails on a tool without a description or parameters.
  bool needs_reasoning = false;    ///< It fails unless each reply has reasoning, if only "".
  /// It drops or refuses content that is a string, so every content is a list of parts.
  bool needs_parts = false;
  /// The key under which it looks for a reply's reasoning.
  std::string_view reasoning_key = TemplateInput().reasoning_key;
  /// It has think blocks, but looks for no reasoning outside a message's content.
  bool needs_reasoning_inline = false;
};

/// Which sequences of messages ChatTemplate renders without refusing, moving or dropping one, in a
/// conversation with tools. normalize_messages rearranges the others.
struct OrderTraits {
  /// Returns the traits of a template that takes only user messages and replies in alternation.
  static OrderTraits alternating();

  bool takes_system = true;  ///< The first message may be a system message.
  /// It drops that message unless the last one is the user's.
  bool system_needs_question_last = false;
  bool keeps_system_in_place = true;  ///< A later system message stays where it is.
  bool takes_user_after_user = true;
  bool takes_user_after_result = true;
  bool takes_parallel_calls = true;
  bool takes_empty_reply = true;
  bool takes_reply_after_reply = true;
  /// The first message after any system message must be the user's, and there must be one.
  bool needs_question_first = false;
  bool takes_result_without_call = true;
  bool takes_call_without_result = true;
};

/// All that the trials tell of one template. The fields come first, when the ChatTemplate is made,
/// because the other trials go through it as a request does.
struct TemplateTraits {
  TemplateTraits(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

  FieldTraits fields;
  MessageDelimiters delimiters;
  OrderTraits order;
  /// Whether a longer conversation's prompt starts with the shorter one's. Qwen3's does not: it
  /// drops the reasoning before the last user message.
  bool append_only;
};

/// Returns one message from the user, which any chat template should render.
TemplateInput plain_input();

/// Returns the system prompt that the template supplies to a conversation without one, or "".
std::string default_system_prompt(const TrialRender& trial, const FieldTraits& fields);

}  // namespace reprise::chat
