#include "core/text/chat/dialect.hpp"

#include <algorithm>
#include <cctype>

#include "core/text/chat/probes.hpp"

namespace reprise::chat {
namespace {

using probe::kArgument;
using probe::kArguments;
using probe::kQuestion;
using probe::kToolName;

constexpr const char* kSystem = "ProbeSystem";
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
}

}  // namespace

Script plain_script() { return {.turns = {{Role::user, jinja::Text(kQuestion)}}}; }

Dialect discover_dialect(const Trial& trial) {
  Dialect dialect;
  Script script = plain_script();
  dialect.shows_system = shows(trial(with_system(script)), kSystem);
  if (!dialect.shows_system && !trial(script)) return {};

  script.tools = tool_round(true).tools;
  dialect.shows_tools =
      shows(trial(script), kToolName) || shows(trial(with_system(script)), kToolName);
  discover_calls(trial, dialect);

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
