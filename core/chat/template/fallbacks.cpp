#include "core/chat/template/fallbacks.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "core/chat/reply/syntax.hpp"
#include "core/lib/base/key.hpp"
#include "core/lib/jinja/print.hpp"

namespace reprise::chat {
namespace {

using jinja::Text;

constexpr std::string_view kBeforeTools =
    "# Tools\n\nYou can call these functions, each described by one line of JSON:\n<tools>\n";
constexpr std::string_view kAfterTools =
    "</tools>\n\nTo call a function, write its name and arguments as JSON in this form:\n"
    "<tool_call>\n{\"name\": <function-name>, \"arguments\": <args-json-object>}\n</tool_call>";

/// They have one length, so that no span moves. The second is no UTF-8, so no request has it.
constexpr std::string_view kTokenStart = "<|";
constexpr std::string_view kMaskedTokenStart = "\xFE\xFE";

jinja::Dict copy_of(const jinja::Dict& dict) {
  jinja::Dict copy;
  for (const auto& [key, value] : dict) copy.set(key, value);
  return copy;
}

bool replace_all(std::string& text, std::string_view from, std::string_view to) {
  std::size_t at = text.find(from);
  const bool has_any = at != text.npos;
  for (; at != text.npos; at = text.find(from, at + to.size())) text.replace(at, from.size(), to);
  return has_any;
}

Text joined(Text first, std::string_view separator, const Text& second) {
  if (!first.empty() && !second.empty()) first.append(separator);
  return first.append(second);
}

}  // namespace

void inline_tools(TemplateInput& input, const FieldTraits& fields, const Text& default_system) {
  Text section(kBeforeTools);
  for (const jinja::Value& tool : input.tools) section.append(jinja::to_json(tool)).append("\n");
  section.append(kAfterTools);
  input.tools.clear();

  auto& messages = input.messages;
  if (fields.shows_system) {
    if (messages.empty() || messages[0].role != Role::system) {
      messages.insert(messages.begin(), {Role::system, default_system});
    }
    messages[0].content = joined(messages[0].content, "\n\n", section);
    return;
  }
  auto first = messages.begin();
  while (first != messages.end() && first->role == Role::system) ++first;
  if (first == messages.end() || first->role != Role::user)
    first = messages.insert(first, {Role::user});
  first->content = joined(section, "\n\n", first->content);
}

void inline_calls(TemplateInput& input) {
  for (TemplateMessage& message : input.messages) {
    for (const TemplateCall& call : message.calls) {
      Text block("<tool_call>\n{\"name\": ");
      block.append(jinja::to_json(call.name)).append(", \"arguments\": ");
      block.append(call.raw_arguments.empty() ? Text("{}") : jinja::to_json(call.arguments));
      message.content = joined(message.content, "\n", block.append("}\n</tool_call>"));
    }
    message.calls.clear();
  }
}

void inline_results(TemplateInput& input, const FieldTraits& fields) {
  std::vector<TemplateMessage> messages;
  bool after_result = false;
  for (TemplateMessage& message : input.messages) {
    const bool is_result = message.role == Role::tool;
    if (is_result) {
      message = {Role::user,
                 Text("<tool_response>\n").append(message.content).append("\n</tool_response>")};
    }
    if (after_result && message.role == Role::user &&
        (is_result || !fields.shows_user_after_user)) {
      messages.back().content = joined(messages.back().content, "\n", message.content);
    } else {
      messages.push_back(std::move(message));
    }
    after_result = is_result;
  }
  input.messages = std::move(messages);
}

void inline_reasoning(TemplateInput& input) {
  const ThinkSyntax think;
  for (TemplateMessage& message : input.messages) {
    if (message.reasoning.empty()) continue;
    Text block(think.before_reasoning);
    block.append(std::exchange(message.reasoning, {})).append(think.after_reasoning);
    message.content = block.append(message.content);
  }
}

void inline_names(TemplateInput& input, const FieldTraits& fields) {
  for (TemplateMessage& message : input.messages) {
    if (!fields.hides_name_of.contains(message.role)) continue;
    const Text name = std::exchange(message.name, {});
    if (!message.content.empty()) message.content = joined(name, ": ", message.content);
  }
}

void join_text_to_reasoning(TemplateInput& input, bool always) {
  for (TemplateMessage& message : input.messages) {
    if (message.calls.empty() || (message.reasoning.empty() && !always)) continue;
    message.reasoning = joined(message.reasoning, "\n\n", std::exchange(message.content, {}));
  }
}

void complete_tools(TemplateInput& input) {
  for (jinja::Value& tool : input.tools) {
    const jinja::Value* given = tool.is(jinja::Kind::dict) ? tool.dict().find("function") : nullptr;
    if (given == nullptr || !given->is(jinja::Kind::dict)) continue;
    jinja::Dict function = copy_of(given->dict());
    if (function.find("description") == nullptr) function.set("description", Text());
    if (function.find("parameters") == nullptr) {
      function.set("parameters",
                   parse_request_value(R"({"type": "object", "properties": {}})", ""));
    }
    jinja::Dict whole = copy_of(tool.dict());
    whole.set("function", jinja::Value(std::move(function)).marked());
    tool = jinja::Value(std::move(whole)).marked();
  }
}

bool mask_spelled_tokens(TemplateInput& input) {
  bool has_any = false;
  for (TemplateMessage& message : input.messages) {
    if (message.role != Role::assistant) continue;
    for (Text* text : {&message.content, &message.reasoning}) {
      std::string bytes(text->view());
      if (!replace_all(bytes, kTokenStart, kMaskedTokenStart)) continue;
      *text = Text(bytes, true);
      has_any = true;
    }
  }
  return has_any;
}

void unmask_spelled_tokens(PromptText& prompt) {
  replace_all(prompt.text, kMaskedTokenStart, kTokenStart);
}

bool wrap_string_arguments(TemplateInput& input) {
  bool wrapped = false;
  for (TemplateMessage& message : input.messages) {
    for (TemplateCall& call : message.calls) {
      if (call.arguments.is(jinja::Kind::dict)) continue;
      jinja::Dict object;
      if (!call.raw_arguments.empty()) object.set("arguments", call.raw_arguments);
      wrapped = wrapped || !object.empty();
      call.arguments = std::move(object);
    }
  }
  return wrapped;
}

void shorten_call_ids(TemplateInput& input) {
  const auto shorten = [](Text& id) {
    constexpr std::size_t kLength = 9;
    const auto is_plain = [](char byte) { return std::isalnum(byte & 0xFF) != 0; };
    if (id.size() == kLength && std::ranges::all_of(id.view(), is_plain)) return;
    id = Text(to_hex(KeyBuilder("reprise call id").text(id.view()).finish()).substr(0, kLength),
              true);
  };
  for (TemplateMessage& message : input.messages) {
    if (message.role == Role::tool) shorten(message.call_id);
    for (TemplateCall& call : message.calls) shorten(call.id);
  }
}

}  // namespace reprise::chat
