#include "core/chat/template/reply_syntax.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <reprise/reply_trials.hpp>
#include <utility>

#include "core/chat/reply/bytes.hpp"
#include "core/chat/template/probes.hpp"

namespace reprise::chat {
namespace {

using sdk::trials::around;
using sdk::trials::Around;

static_assert(std::string_view(probe::kToolName) == REPRISE_TRIAL_TOOL &&
              std::string_view(probe::kArguments) == "{\"" REPRISE_TRIAL_KEY
                                                     "\": \"" REPRISE_TRIAL_VALUE "\"}" &&
              std::string_view(probe::kAnswer) == REPRISE_TRIAL_TEXT &&
              std::string_view(probe::kThought) == REPRISE_TRIAL_REASONING);

/// From the last marker or line break on, as a model spells that whatever it has written before.
std::string last_markup(std::string_view text) {
  const std::size_t start = trim_end(text).find_last_of("<[\n");
  return std::string(start == text.npos ? "" : trim_start(text.substr(start)));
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

std::string reasoning(const ChatTemplate& chat_template) {
  return after_question(
      chat_template,
      {{probe::question(), {Role::assistant, probe::kAnswer, probe::kThought}}, {}, "", false});
}

/// From a reply that the template shows with its reasoning.
bool find_think_markers(const ChatTemplate& chat_template, ThinkSyntax& think) {
  const std::string shown = reasoning(chat_template);
  const Around thought = around(shown, probe::kThought);
  const auto markers = sdk::trials::find_enclosure(thought.before, thought.after);
  if (!markers) return false;
  const std::string_view rest = thought.after.substr(markers->closing.size());
  think.open = trim(markers->opening);
  think.close = trim(markers->closing);
  think.before_reasoning = markers->opening;
  think.after_reasoning = thought.after.substr(0, thought.after.size() - trim_start(rest).size());
  return true;
}

/// Whether it takes the usual think block out of an earlier reply.
bool drops_think_blocks(const ChatTemplate& chat_template, const ThinkSyntax& think) {
  const std::string reply = think.open + probe::kThought + think.close + probe::kAnswer;
  const std::string shown = probe::text_of(
      chat_template, {{probe::question(), {Role::assistant, reply}, probe::question()}});
  return around(shown, probe::kAnswer).found && !around(shown, probe::kThought).found;
}

/// Returns nothing unless the vocabulary has one token of this spelling.
std::optional<Token> find_token(const Tokenizer& tokenizer, const std::string& spelling) {
  const std::vector<Token> tokens = tokenizer.encode({spelling});
  if (tokens.size() != 1 || tokenizer.piece(tokens.front()) != spelling) return {};
  return tokens.front();
}

void find_tokens(const reply::Description& description, const Tokenizer& tokenizer,
                 ReplySyntax& syntax) {
  for (const std::string& spelling : description.end_tokens) {
    if (const auto token = find_token(tokenizer, spelling)) syntax.end_tokens.push_back(*token);
  }
  const auto show = [&](const std::string& marker) {
    for (const Token token : tokenizer.encode({marker})) {
      if (tokenizer.is_control(token) && std::ranges::count(syntax.marker_tokens, token) == 0) {
        syntax.marker_tokens.push_back(token);
      }
    }
  };
  for (const std::string& spelling : description.exact_tokens) {
    if (const auto token = find_token(tokenizer, spelling)) {
      syntax.exact_tokens.push_back({*token, spelling});
      show(spelling);
    }
  }
  for (const auto* marker : {&syntax.think.open, &syntax.think.close, &syntax.think.before_text}) {
    show(*marker);
  }
  const CallSyntax& calls = syntax.calls;
  if (calls.body == CallSyntax::Body::none) return;
  for (const auto* marker : {&calls.before_name, &calls.after_name, &calls.before_key,
                             &calls.after_key, &calls.after_value, &calls.after_arguments,
                             &calls.before_recipient, &calls.after_recipient}) {
    show(*marker);
  }
}

}  // namespace

reply::Trials render_reply_trials(const ChatTemplate& chat_template) {
  return {.header = after_question(chat_template, {{probe::question()}, {probe::kTool}}),
          .one_call = calling(chat_template, 1, ""),
          .two_calls = calling(chat_template, 2, ""),
          .text_and_call = calling(chat_template, 1, probe::kAnswer),
          .reasoning = reasoning(chat_template)};
}

ThinkSyntax discover_think_syntax(const ChatTemplate& chat_template, ThinkSyntax think) {
  think.known = think.known || find_think_markers(chat_template, think) ||
                drops_think_blocks(chat_template, think);
  think.empty_block = think.before_reasoning + think.after_reasoning;
  std::string headers = after_question(chat_template, {{probe::question()}});
  const std::string named = std::exchange(think.switch_variable, {});
  for (const std::string& variable : {named, {"enable_thinking"}, {"thinking"}}) {
    if (variable.empty()) continue;
    const auto on = probe::text_of(chat_template, switched({probe::question()}, variable, true));
    const auto off = probe::text_of(chat_template, switched({probe::question()}, variable, false));
    if (on.empty() || off.empty() || on.size() == off.size()) continue;  // A clock may differ.
    think.switch_variable = variable;
    const std::string_view header = around(off, probe::kQuestion).after;
    const std::size_t block = header.rfind(think.open);
    if (!trim_end(header).ends_with(think.close)) {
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
    const std::string closer(trim(after.substr(0, after.find(probe::kQuestion))));
    for (const Token token : tokenizer.encode({closer})) {
      if (tokenizer.shown(token, syntax.marker_tokens).empty()) return token;
    }
    if (!closer.empty()) break;
  }
  return {};
}

void choose_reply_format(ChatTemplate& chat_template, const Tokenizer& tokenizer,
                         const ReplyFormats& formats) {
  const auto has_token = [&](const std::string& spelling) {
    return find_token(tokenizer, spelling).has_value();
  };
  auto chosen = reply::choose_format(formats, render_reply_trials(chat_template), has_token);
  if (chosen) chat_template.set_reply_format(std::move(*chosen));
}

ReplySyntax discover_reply_syntax(const ChatTemplate& chat_template, const Tokenizer& tokenizer) {
  const reply::Description& description = chat_template.reply_format();
  ReplySyntax syntax = description.syntax;
  if (!syntax.reads_calls()) {
    const std::string call = calling(chat_template, 1, "");
    syntax.calls.before_name = last_markup(around(call, probe::kToolName).before);
  }
  syntax.think = discover_think_syntax(chat_template, syntax.think);
  find_tokens(description, tokenizer, syntax);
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
  const std::string_view header = trim_end(std::string_view(prompt.text).substr(own));
  if (header.ends_with(think.open)) return ThinkSyntax::Start::inside;
  // Where each part of a reply has a header, what ends reasoning may also be how a turn opens.
  const bool was_opened = think.before_text.empty() || around(header, think.open).found;
  return header.ends_with(think.close) && was_opened ? ThinkSyntax::Start::closed
                                                     : ThinkSyntax::Start::undecided;
}

}  // namespace reprise::chat
