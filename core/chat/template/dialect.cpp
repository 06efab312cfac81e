#include "core/chat/template/dialect.hpp"

#include <algorithm>
#include <cctype>

#include "core/chat/template/inlining.hpp"
#include "core/chat/template/probes.hpp"

namespace reprise::chat {
namespace {

using probe::kArgument;
using probe::kArguments;
using probe::kQuestion;
using probe::kToolName;

constexpr const char* kSystem = "ProbeSystem";
constexpr const char* kName = "ProbeName";
constexpr const char* kResult = "ProbeResult";
constexpr const char* kArgumentsInPython = "{'place': 'ProbeArgument'}";

/// Ignores case, which a template may change.
bool shows(const std::optional<std::string>& prompt, std::string_view text) {
  const auto alike = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  return prompt && std::search(prompt->begin(), prompt->end(), text.begin(), text.end(), alike) !=
                       prompt->end();
}

Script with_system(Script script, std::string_view text = kSystem) {
  script.turns.insert(script.turns.begin(), {Role::system, jinja::Text(text)});
  return script;
}

/// A question, a call and its result.
Script tool_round(bool with_tools) {
  Conversation conversation{{probe::question(), probe::calls(1), probe::result(kResult)}};
  if (with_tools) conversation.tools = {probe::kTool};
  return Script::from(conversation);
}

void discover_calls(const Trial& trial, Dialect& dialect) {
  Script script = tool_round(dialect.shows_tools);
  const auto with_object = trial(script);
  script.unparse_arguments();
  const auto with_string = trial(script);
  // A template that lists tools and then fails on a call has its own format, and its own error.
  if (dialect.shows_tools && !with_object && !with_string) return;

  dialect.shows_calls = shows(with_object, kArgument) || shows(with_string, kArgument);
  dialect.shows_results = shows(with_object, kResult) || shows(with_string, kResult);
  if (!dialect.shows_calls) return;
  const bool meant_for_string =
      shows(with_object, kArgumentsInPython) && shows(with_string, kArguments);
  dialect.takes_object_arguments = shows(with_object, kArgument) && !meant_for_string;
  dialect.takes_string_arguments = shows(with_string, kArgument);
  if (dialect.takes_object_arguments) script = tool_round(dialect.shows_tools);
  script.turns[1].calls[0].id = script.turns[2].call_id = jinja::Text("call_of_another_length");
  dialect.takes_any_call_id = trial(script).has_value();
}

void discover_names(const Trial& trial, Dialect& dialect) {
  for (const Role role : {Role::system, Role::user, Role::assistant}) {
    Script script =
        Script::from({{probe::question(), {Role::assistant, "Words"}, probe::question()}});
    if (role == Role::system) script = with_system(script);
    std::ranges::find(script.turns, role, &Script::Turn::role)->name = jinja::Text(kName);
    if (!shows(trial(script), kName)) dialect.hides_name_of.insert(role);
  }
}

void discover_reasoning(const Trial& trial, bool has_think_blocks, Dialect& dialect) {
  // Many templates show only the reasoning since the last question, and some only that of a call.
  Script answer = Script::from({{probe::question(), {Role::assistant, "Words"}}, {}, "", false});
  Script call = tool_round(dialect.shows_tools);
  if (!dialect.takes_object_arguments) call.unparse_arguments();
  answer.turns[1].reasoning = call.turns[1].reasoning = jinja::Text(probe::kThought);
  for (const std::string_view key :
       {dialect.reasoning_key, {"reasoning"}, {"thinking"}, Script::kReasoningAsPart}) {
    answer.reasoning_key = call.reasoning_key = key;
    const auto is_in = [&](const std::optional<std::string>& prompt) {
      const bool printed = shows(prompt, "'thinking'") || shows(prompt, R"("thinking")");
      return shows(prompt, probe::kThought) && !(key == Script::kReasoningAsPart && printed);
    };
    const std::optional<std::string> with_call = trial(call);
    if (!is_in(with_call) && !is_in(trial(answer))) continue;
    dialect.reasoning_key = key;
    call.turns[1].content = jinja::Text("Words");
    dialect.takes_reasoning_and_text_with_calls = !with_call || trial(call);
    return;
  }
  inline_reasoning(answer);
  dialect.needs_reasoning_inline = has_think_blocks && shows(trial(answer), probe::kThought);
}

}  // namespace

Script plain_script() { return {.turns = {{Role::user, jinja::Text(kQuestion)}}}; }

Dialect discover_dialect(const Trial& trial, bool has_think_blocks) {
  Dialect dialect;
  Script script = plain_script();
  dialect.shows_system = shows(trial(with_system(script)), kSystem);
  if (!dialect.shows_system && !trial(script)) return {};

  script.tools = tool_round(true).tools;
  dialect.shows_tools =
      shows(trial(script), kToolName) || shows(trial(with_system(script)), kToolName);
  discover_calls(trial, dialect);
  discover_names(trial, dialect);
  discover_reasoning(trial, has_think_blocks, dialect);

  script = plain_script();
  script.turns.push_back({Role::user, jinja::Text(kResult)});
  dialect.takes_two_user_turns = trial(script).has_value();
  return dialect;
}

std::string default_system_prompt(const Trial& trial) {
  const auto bare = trial(plain_script());
  const auto marked = trial(with_system(plain_script()));
  if (!bare || !marked) return "";
  const std::size_t begin = marked->find(kSystem);
  if (begin == std::string::npos) return "";
  const std::size_t around = marked->size() - std::string_view(kSystem).size();
  if (bare->size() <= around) return "";
  // It is what stands in the marker's place, if sending it changes nothing.
  const std::string candidate = bare->substr(begin, bare->size() - around);
  return trial(with_system(plain_script(), candidate)) == bare ? candidate : "";
}

}  // namespace reprise::chat
