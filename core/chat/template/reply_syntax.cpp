#include "core/chat/template/reply_syntax.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/chat/reply/spaces.hpp"
#include "core/chat/template/probes.hpp"

namespace reprise::chat {
namespace {

using reply::strip;
using reply::strip_end;
using reply::strip_start;
using Format = CallSyntax::Format;

/// What lies on both sides of a word's first occurrence.
struct Around {
  std::string_view before;
  std::string_view after;
  bool found = false;
};

Around around(std::string_view text, std::string_view word) {
  const std::size_t place = text.find(word);
  if (place == text.npos) return {};
  return {text.substr(0, place), text.substr(place + word.size()), true};
}

std::string without_spaces(std::string_view text) {
  std::string squeezed(text);
  std::erase_if(squeezed, reply::is_space);
  return squeezed;
}

/// A marker such as <x> and its partner </x>, each with the white space on its inner side.
struct Enclosure {
  std::string_view opening;
  std::string_view closing;
};

std::optional<Enclosure> enclosure(std::string_view before, std::string_view after) {
  const std::size_t begin = before.find_last_of("<[");
  if (begin == before.npos) return {};
  const std::string_view open = strip(before.substr(begin));
  const bool is_ascii = std::ranges::all_of(open, [](char c) { return c > ' ' && c <= '~'; });
  if (!is_ascii || !open.ends_with(open.front() == '<' ? '>' : ']')) return {};
  const std::string close = std::string(open).insert(1, "/");
  if (!strip_start(after).starts_with(close)) return {};
  return Enclosure{before.substr(begin), after.substr(0, after.find(close) + close.size())};
}

/// Takes in the markers, given the text on both sides of a call's body.
bool enclose(CallSyntax& syntax, std::string_view before, std::string_view after) {
  const auto markers = enclosure(before, after);
  if (!markers) return false;
  syntax.open = strip(markers->opening);
  syntax.close = strip(markers->closing);
  syntax.before_name.insert(0, markers->opening);
  syntax.after_arguments += markers->closing;
  return true;
}

std::optional<CallSyntax> as_xml(const Around& name) {
  constexpr std::string_view kFunction = "<function=";
  constexpr std::string_view kFunctionEnd = "</function>";
  const Around key = around(name.after, "<parameter=place");
  const Around value = around(key.after, probe::kArgument);
  const Around end = around(value.after, kFunctionEnd);
  if (!name.before.ends_with(kFunction) || strip(key.before) != ">" || strip(value.before) != ">" ||
      strip(end.before) != "</parameter>") {
    return {};
  }
  CallSyntax syntax{.format = Format::xml,
                    .before_name = std::string(kFunction),
                    .after_name = std::string(key.before),
                    .after_arguments = std::string(kFunctionEnd),
                    .before_key = "<parameter=",
                    .after_key = std::string(value.before),
                    .after_value = std::string(end.before)};
  const std::string_view before = name.before.substr(0, name.before.size() - kFunction.size());
  return enclose(syntax, before, end.after) ? std::optional(syntax) : std::nullopt;
}

/// `header` is what follows the question when the model is to reply.
std::optional<CallSyntax> as_json(const Around& name, std::string_view header) {
  const std::size_t brace = name.before.rfind('{');
  const Around object = around(name.after, "{");
  const Around object_end = around(object.after, "}");
  const Around end = around(object_end.after, "}");
  const std::string label = without_spaces(object.before);
  if (brace == std::string_view::npos || !end.found || !strip(end.before).empty() ||
      without_spaces(name.before.substr(brace)) != R"({"name":")" ||
      (label != R"(","arguments":)" && label != R"(","parameters":)")) {
    return {};
  }
  CallSyntax syntax{.before_name = std::string(name.before.substr(brace)),
                    .after_name = std::string(object.before),
                    .after_arguments = std::string(end.before) + "}"};
  const std::string_view before = name.before.substr(0, brace);
  if (enclose(syntax, before, end.after)) return syntax;
  if (strip(before) != strip(header)) return {};
  syntax.format = Format::bare_json;
  syntax.open = syntax.close = "";
  return syntax;
}

/// From the last marker or line break on, as a model spells that whatever it has written before.
std::string last_markup(std::string_view text) {
  const std::size_t start = strip_end(text).find_last_of("<[\n");
  return std::string(start == text.npos ? "" : strip_start(text.substr(start)));
}

std::string after_question(const ChatTemplate& chat_template, const Conversation& conversation) {
  return std::string(around(probe::text_of(chat_template, conversation), probe::kQuestion).after);
}

std::string calling(const ChatTemplate& chat_template, std::size_t count, const char* text) {
  Conversation conversation{{probe::question(), probe::calls(count, text)}, {probe::kTool}};
  conversation.messages.insert(conversation.messages.end(), count, probe::result());
  return after_question(chat_template, conversation);
}

Conversation switched(std::vector<Message> messages, const std::string& variable, bool on) {
  return {std::move(messages), {}, fmt::format(R"({{"{}": {}}})", variable, on)};
}

/// From a reply that the template shows with its reasoning.
bool find_think_markers(const ChatTemplate& chat_template, ThinkSyntax& think) {
  const std::string shown = after_question(
      chat_template,
      {{probe::question(), {Role::assistant, probe::kAnswer, probe::kThought}}, {}, "", false});
  const Around thought = around(shown, probe::kThought);
  const auto markers = enclosure(thought.before, thought.after);
  if (!markers) return false;
  const std::string_view rest = thought.after.substr(markers->closing.size());
  think.open = strip(markers->opening);
  think.close = strip(markers->closing);
  think.before_reasoning = markers->opening;
  think.after_reasoning = thought.after.substr(0, thought.after.size() - strip_start(rest).size());
  return true;
}

/// Whether it takes the usual think block out of an earlier reply.
bool drops_think_blocks(const ChatTemplate& chat_template, const ThinkSyntax& think) {
  const std::string reply = think.open + probe::kThought + think.close + probe::kAnswer;
  const std::string shown = probe::text_of(
      chat_template, {{probe::question(), {Role::assistant, reply}, probe::question()}});
  return around(shown, probe::kAnswer).found && !around(shown, probe::kThought).found;
}

}  // namespace

CallSyntax discover_call_syntax(const ChatTemplate& chat_template) {
  const std::string one = calling(chat_template, 1, "");
  const Around name = around(one, probe::kToolName);
  std::optional<CallSyntax> syntax = as_xml(name);
  if (!syntax) {
    syntax = as_json(name, after_question(chat_template, {{probe::question()}, {probe::kTool}}));
  }
  if (!syntax) return {.format = Format::unknown, .before_name = last_markup(name.before)};

  const std::string start = syntax->before_name + probe::kToolName;
  const std::string two = calling(chat_template, 2, "");
  const Around first_end = around(around(two, probe::kArgument).after, syntax->after_arguments);
  syntax->parallel = around(first_end.after, start).found;
  const std::string worded = calling(chat_template, 1, probe::kAnswer);
  const std::string_view gap = around(around(worded, probe::kAnswer).after, start).before;
  syntax->after_content = gap.substr(strip_end(gap).size());
  return *syntax;
}

ThinkSyntax discover_think_syntax(const ChatTemplate& chat_template) {
  ThinkSyntax think;
  think.known =
      find_think_markers(chat_template, think) || drops_think_blocks(chat_template, think);
  think.empty_block = think.before_reasoning + think.after_reasoning;
  std::string headers = after_question(chat_template, {{probe::question()}});
  for (const char* variable : {"enable_thinking", "thinking"}) {
    const auto on = probe::text_of(chat_template, switched({probe::question()}, variable, true));
    const auto off = probe::text_of(chat_template, switched({probe::question()}, variable, false));
    if (on.empty() || off.empty() || on.size() == off.size()) continue;  // A clock may differ.
    think.switch_variable = variable;
    const std::string_view header = around(off, probe::kQuestion).after;
    const std::size_t block = header.rfind(think.open);
    if (!strip_end(header).ends_with(think.close)) {
      think.empty_block.clear();
    } else if (block != header.npos) {
      think.empty_block = header.substr(block);
    }
    headers.append(around(on, probe::kQuestion).after).append(around(off, probe::kQuestion).after);
    break;
  }
  think.known =
      think.known || around(headers, think.open).found || around(headers, think.close).found;
  return think;
}

std::optional<Token> discover_end_token(const ChatTemplate& chat_template,
                                        const Tokenizer& tokenizer, const ReplySyntax& syntax) {
  // A template that closes no turn ends one with the header of the next.
  std::vector<Message> messages{probe::question(), {Role::assistant, probe::kAnswer}};
  for (int trial = 0; trial < 2; ++trial, messages.push_back(probe::question())) {
    const std::string shown = probe::text_of(chat_template, {messages, {}, "", false});
    const std::string_view after = around(shown, probe::kAnswer).after;
    const std::string closer(strip(after.substr(0, after.find(probe::kQuestion))));
    for (const Token token : tokenizer.encode({closer})) {
      if (tokenizer.shown(token, syntax.marker_tokens).empty()) return token;
    }
    if (!closer.empty()) break;
  }
  return {};
}

ReplySyntax discover_reply_syntax(const ChatTemplate& chat_template, const Tokenizer& tokenizer) {
  ReplySyntax syntax{discover_call_syntax(chat_template), discover_think_syntax(chat_template)};
  const auto& [calls, think, tokens] = syntax;
  for (const std::string* marker : {&calls.open, &calls.close, &think.open, &think.close}) {
    for (const Token token : tokenizer.encode({*marker})) {
      if (tokenizer.is_control(token)) syntax.marker_tokens.push_back(token);
    }
  }
  return syntax;
}

bool switches_only_the_header(const ChatTemplate& chat_template, const ThinkSyntax& think) {
  const auto messages_with = [&](bool on) {
    Conversation conversation = switched({probe::question()}, think.switch_variable, on);
    conversation.add_generation_prompt = false;
    return probe::text_of(chat_template, conversation);
  };
  return think.switch_variable.empty() || messages_with(true) == messages_with(false);
}

ThinkSyntax::Start start_after(const PromptText& prompt, const ThinkSyntax& think) {
  const std::size_t own = prompt.literal.empty() ? 0 : prompt.literal.back().end;
  const std::string_view header = strip_end(std::string_view(prompt.text).substr(own));
  if (header.ends_with(think.open)) return ThinkSyntax::Start::inside;
  return header.ends_with(think.close) ? ThinkSyntax::Start::closed : ThinkSyntax::Start::undecided;
}

}  // namespace reprise::chat
