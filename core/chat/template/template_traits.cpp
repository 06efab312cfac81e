#include "core/chat/template/template_traits.hpp"

#include <algorithm>
#include <cctype>

#include "core/chat/template/fallbacks.hpp"
#include "core/chat/template/probes.hpp"

namespace reprise::chat {
namespace {

using probe::kAnswer;
using probe::kArgument;
using probe::kArguments;
using probe::kFiller;
using probe::kQuestion;
using probe::kToolName;

constexpr const char* kSystem = "ProbeSystem";
constexpr const char* kLater = "ProbeLater";
constexpr const char* kName = "ProbeName";
constexpr const char* kResult = "ProbeResult";
constexpr const char* kArgumentsInPython = "{'place': 'ProbeArgument'}";

bool in_order(const std::string& text, std::initializer_list<std::string_view> words) {
  std::size_t from = 0;
  for (const std::string_view word : words) {
    from = text.find(word, from);
    if (from++ == std::string::npos) return false;
  }
  return true;
}

/// Ignores case, which a template may change.
bool shows(const std::optional<std::string>& prompt, std::string_view text) {
  const auto alike = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  return prompt && std::search(prompt->begin(), prompt->end(), text.begin(), text.end(), alike) !=
                       prompt->end();
}

TemplateInput with_system(TemplateInput input, std::string_view text = kSystem) {
  input.messages.insert(input.messages.begin(), {Role::system, jinja::Text(text)});
  return input;
}

/// Returns a question, a call and its result.
TemplateInput tool_round(bool with_tools) {
  Conversation conversation{{probe::question(), probe::calls(1), probe::result(kResult)}};
  if (with_tools) conversation.tools = {probe::kTool};
  return TemplateInput::from(conversation);
}

void discover_needs(const TrialRender& trial, FieldTraits& fields) {
  const auto set_if_it_helps = [&](bool& need, const TemplateInput& input) {
    if (trial(input, fields)) return;
    need = true;
    if (!trial(input, fields)) need = false;
  };
  TemplateInput input = plain_input();
  set_if_it_helps(fields.needs_tools, input);
  if (!shows(trial(input, fields), kQuestion)) {
    fields.needs_parts = true;
    if (!shows(trial(input, fields), kQuestion)) fields.needs_parts = false;
  }
  input.messages.insert(input.messages.end(),
                        {{Role::assistant, jinja::Text(kFiller)}, input.messages[0]});
  set_if_it_helps(fields.needs_reasoning, input);
}

void discover_calls(const TrialRender& trial, FieldTraits& fields) {
  TemplateInput input = tool_round(fields.shows_tools);
  const auto with_object = trial(input, fields);
  input.use_raw_arguments();
  const auto with_string = trial(input, fields);
  // A template that lists tools and then fails on a call has its own format, and its own error.
  if (fields.shows_tools && !with_object && !with_string) return;

  fields.shows_calls = shows(with_object, kArgument) || shows(with_string, kArgument);
  fields.shows_results = shows(with_object, kResult) || shows(with_string, kResult);
  if (!fields.shows_calls) return;
  const bool meant_for_string =
      shows(with_object, kArgumentsInPython) && shows(with_string, kArguments);
  fields.takes_object_arguments = shows(with_object, kArgument) && !meant_for_string;
  fields.takes_string_arguments = shows(with_string, kArgument);
  if (fields.takes_object_arguments) input = tool_round(fields.shows_tools);
  input.messages[1].calls[0].id = input.messages[2].call_id = jinja::Text("call_of_another_length");
  fields.takes_any_call_id = trial(input, fields).has_value();
}

void discover_names(const TrialRender& trial, FieldTraits& fields) {
  for (const Role role : {Role::system, Role::user, Role::assistant}) {
    TemplateInput input =
        TemplateInput::from({{probe::question(), {Role::assistant, kFiller}, probe::question()}});
    if (role == Role::system) input = with_system(input);
    std::ranges::find(input.messages, role, &TemplateMessage::role)->name = jinja::Text(kName);
    if (!shows(trial(input, fields), kName)) fields.hides_name_of.insert(role);
  }
}

void discover_reasoning(const TrialRender& trial, bool has_think_blocks, FieldTraits& fields) {
  // Many templates show only the reasoning since the last question, and some only that of a call.
  TemplateInput answer =
      TemplateInput::from({{probe::question(), {Role::assistant, kFiller}}, {}, "", false});
  TemplateInput call = tool_round(fields.shows_tools);
  if (!fields.takes_object_arguments) call.use_raw_arguments();
  answer.messages[1].reasoning = call.messages[1].reasoning = jinja::Text(probe::kThought);
  for (const std::string_view key :
       {fields.reasoning_key, {"reasoning"}, {"thinking"}, TemplateInput::kReasoningAsPart}) {
    answer.reasoning_key = call.reasoning_key = key;
    const auto is_in = [&](const std::optional<std::string>& prompt) {
      const bool printed = shows(prompt, "'thinking'") || shows(prompt, R"("thinking")");
      return shows(prompt, probe::kThought) && !(key == TemplateInput::kReasoningAsPart && printed);
    };
    const std::optional<std::string> with_call = trial(call, fields);
    if (!is_in(with_call) && !is_in(trial(answer, fields))) continue;
    fields.reasoning_key = key;
    call.messages[1].content = jinja::Text(kFiller);
    fields.takes_reasoning_and_text_with_calls = !with_call || trial(call, fields);
    call.messages[1].content = jinja::Text(kAnswer);
    call.messages[1].reasoning = {};
    const std::optional<std::string> with_text = trial(call, fields);
    fields.shows_text_before_results = !is_in(with_call) || !fields.shows_calls ||
                                       !fields.shows_results || !with_text ||
                                       in_order(*with_text, {kAnswer, kResult});
    return;
  }
  inline_reasoning(answer);
  fields.needs_reasoning_inline = has_think_blocks && shows(trial(answer, fields), probe::kThought);
}

bool keeps_system_in_place(const ChatTemplate& chat_template, const MessageDelimiters& delimiters) {
  const Message later{Role::system, kLater};
  const Message reply{Role::assistant, kAnswer};
  const std::string shown = probe::text_of(
      chat_template,
      {{{Role::system, kFiller}, probe::question(), later, reply, later, probe::question()}});
  return in_order(shown, {kQuestion, kLater, kAnswer, kLater, kQuestion}) &&
         delimiters.between(MessageDelimiters::Kind::system, Role::assistant, false) != nullptr &&
         delimiters.between(MessageDelimiters::Kind::assistant, Role::system, false) != nullptr;
}

/// A template may show the time, to any precision.
std::string without_digits(std::string text) {
  std::erase_if(text, [](char byte) { return byte >= '0' && byte <= '9'; });
  return text;
}

bool is_append_only(const ChatTemplate& chat_template) {
  Message call = probe::calls(1);
  call.reasoning = probe::kThought;
  const std::vector<std::vector<Message>> rounds = {
      {{Role::system, kFiller}, probe::question()},
      {call, probe::result()},
      {{Role::assistant, kAnswer, probe::kThought}, probe::question()},
      {{Role::assistant, kAnswer}, probe::question()}};
  Conversation conversation{.tools = {probe::kTool}};
  std::string before;
  for (const std::vector<Message>& round : rounds) {
    conversation.messages.insert(conversation.messages.end(), round.begin(), round.end());
    const std::string after = without_digits(probe::text_of(chat_template, conversation));
    if (!after.empty() && !after.starts_with(before)) return false;
    before = after;
  }
  return true;
}

OrderTraits discover_order(const ChatTemplate& chat_template, const MessageDelimiters& delimiters) {
  const auto shown = [&](std::vector<Message> messages) {
    return probe::text_of(chat_template, {std::move(messages), {probe::kTool}});
  };
  const Message question = probe::question();
  const Message result = probe::result();
  const Message later{Role::user, kLater};
  Message two_calls = probe::calls(2);
  two_calls.tool_calls.back() = {"probe0002", kToolName, R"({"place": "ProbeLater"})"};
  Message second_result = result;
  second_result.tool_call_id = two_calls.tool_calls.back().id;
  const std::string one_call = shown({question, probe::calls(1), result});
  const Message reply{Role::assistant, kAnswer};
  const Message system{Role::system, kLater};
  // A template that fails on every trial tells nothing by that.
  const bool refuses_all = shown({question}).empty();
  const auto keeps = [&](std::vector<Message> messages,
                         std::initializer_list<std::string_view> words) {
    return refuses_all || in_order(shown(std::move(messages)), words);
  };
  return {
      .takes_system = keeps({system, question}, {kLater}),
      .system_needs_question_last =
          !one_call.empty() && !keeps({system, question, probe::calls(1), result}, {kLater}),
      .keeps_system_in_place = keeps_system_in_place(chat_template, delimiters),
      .takes_user_after_user = chat_template.fields().shows_user_after_user,
      .takes_user_after_result = !shown({question, probe::calls(1), result, later}).empty(),
      .takes_parallel_calls =
          !in_order(one_call, {kArgument}) ||
          in_order(shown({question, two_calls, result, second_result}), {kArgument, kLater}),
      .takes_empty_reply = !shown({question, {Role::assistant}, later}).empty(),
      .takes_reply_after_reply = keeps({question, reply, reply, later}, {kAnswer, kAnswer}),
      .needs_question_first = !keeps({reply, question}, {kAnswer}) || !keeps({reply}, {kAnswer}),
      .takes_result_without_call =
          keeps({question, reply, probe::result(kLater)}, {kLater}) &&
          keeps({question, result, result, question, probe::result(kLater)}, {kLater}),
      .takes_call_without_result = keeps({question, probe::calls(1), later}, {kLater})};
}

}  // namespace

TemplateInput plain_input() { return {.messages = {{Role::user, jinja::Text(kQuestion)}}}; }

FieldTraits FieldTraits::discover(const TrialRender& trial, bool has_think_blocks) {
  FieldTraits fields;
  discover_needs(trial, fields);
  TemplateInput input = plain_input();
  const bool shows_system = shows(trial(with_system(input), fields), kSystem);
  // A template that refuses both wants some other conversation, and is given it as it is.
  if (shows_system || trial(input, fields)) {
    fields.shows_system = shows_system;
    input.tools = tool_round(true).tools;
    fields.shows_tools = shows(trial(input, fields), kToolName) ||
                         shows(trial(with_system(input), fields), kToolName);
    input.tools = {parse_request_value(R"({"type": "function", "function": {"name": "f"}})", "")};
    fields.needs_whole_tools = fields.shows_tools && !trial(input, fields);
    discover_calls(trial, fields);
    discover_names(trial, fields);
    discover_reasoning(trial, has_think_blocks, fields);
  }
  input.tools = tool_round(fields.shows_tools).tools;
  input.messages.push_back({Role::user, jinja::Text(kLater)});
  fields.shows_user_after_user = in_order(trial(input, fields).value_or(""), {kQuestion, kLater});
  return fields;
}

std::string default_system_prompt(const TrialRender& trial, const FieldTraits& fields) {
  const auto bare = trial(plain_input(), fields);
  const auto probed = trial(with_system(plain_input()), fields);
  if (!bare || !probed) return "";
  const std::size_t begin = probed->find(kSystem);
  if (begin == std::string::npos) return "";
  const std::size_t around = probed->size() - std::string_view(kSystem).size();
  if (bare->size() <= around) return "";
  // It is what stands in the probe's place, if sending it changes nothing.
  const std::string candidate = bare->substr(begin, bare->size() - around);
  return trial(with_system(plain_input(), candidate), fields) == bare ? candidate : "";
}

OrderTraits OrderTraits::alternating() {
  return {.keeps_system_in_place = false,
          .takes_user_after_user = false,
          .takes_user_after_result = false,
          .takes_empty_reply = false,
          .takes_reply_after_reply = false,
          .needs_question_first = true,
          .takes_result_without_call = false,
          .takes_call_without_result = false};
}

TemplateTraits::TemplateTraits(const ChatTemplate& chat_template, const Tokenizer& tokenizer)
    : fields(chat_template.fields()),
      delimiters(chat_template, tokenizer),
      order(discover_order(chat_template, delimiters)),
      append_only(is_append_only(chat_template)) {}

}  // namespace reprise::chat
