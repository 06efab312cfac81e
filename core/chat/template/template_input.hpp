// A conversation as the values that a Jinja chat template is given.
//
// Every byte that came from the request is *literal*: content, reasoning, names, ids, tools,
// arguments and template variables. The interpreter carries that flag through to the prompt, and
// the tokenizer never makes a control token of a literal byte. Roles and special tokens are not
// literal, because templates build control tokens from them.
#pragma once

#include <string_view>
#include <vector>

#include "core/chat/conversation.hpp"
#include "core/lib/jinja/value.hpp"

namespace reprise::chat {

struct FieldTraits;

/// Parses JSON from a request into a value in which every string, key and number is literal.
/// Throws Error, naming `what`, if the text is not JSON.
jinja::Value parse_request_value(std::string_view json, std::string_view what);

struct TemplateCall {
  jinja::Text id;
  jinja::Text name;
  /// The arguments as the client sent them.
  jinja::Text raw_arguments;
  /// What the template is given: a dict if the raw arguments are a JSON object, and else that text.
  jinja::Value arguments;
};

struct TemplateMessage {
  Role role = Role::user;
  jinja::Text content;
  jinja::Text reasoning;
  std::vector<TemplateCall> calls;
  jinja::Text call_id;
  jinja::Text name;
};

struct TemplateInput {
  /// The value of `reasoning_key` for a template that looks among the parts of the content.
  static constexpr std::string_view kReasoningAsPart = "";

  std::vector<TemplateMessage> messages;
  std::vector<jinja::Value> tools;
  bool add_generation_prompt = true;
  /// The key under which a message's reasoning is given to the template.
  std::string_view reasoning_key = "reasoning_content";

  /// Throws Error if a tool's definition is not JSON.
  static TemplateInput from(const Conversation& conversation);

  /// Makes the arguments of each call the string that the client sent.
  void use_raw_arguments();

  /// Sets the variables `messages`, `tools` and `add_generation_prompt`. Each message has a role
  /// and a content, which is a list of parts if it has pictures or `fields` asks for one. Other
  /// fields are left out when they are empty, and no tools are `none`, unless `fields` says that
  /// the template needs them.
  void export_to(jinja::Dict& variables, const FieldTraits& fields) const;
};

}  // namespace reprise::chat
