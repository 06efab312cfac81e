#include "core/chat/template/inlining.hpp"

#include <utility>

#include "core/chat/reply/syntax.hpp"
#include "core/lib/jinja/print.hpp"

namespace reprise::chat {
namespace {

using jinja::Text;

constexpr std::string_view kBeforeTools =
    "# Tools\n\nYou can call these functions, each described by one line of JSON:\n<tools>\n";
constexpr std::string_view kAfterTools =
    "</tools>\n\nTo call a function, write its name and arguments as JSON in this form:\n"
    "<tool_call>\n{\"name\": <function-name>, \"arguments\": <args-json-object>}\n</tool_call>";

Text joined(Text first, std::string_view separator, const Text& second) {
  if (!first.empty() && !second.empty()) first.append(separator);
  return first.append(second);
}

}  // namespace

void inline_tools(Script& script, const Dialect& dialect, const Text& default_system) {
  Text section(kBeforeTools);
  for (const jinja::Value& tool : script.tools) section.append(jinja::to_json(tool)).append("\n");
  section.append(kAfterTools);
  script.tools.clear();

  auto& turns = script.turns;
  if (dialect.shows_system) {
    if (turns.empty() || turns[0].role != Role::system) {
      turns.insert(turns.begin(), {Role::system, default_system});
    }
    turns[0].content = joined(turns[0].content, "\n\n", section);
    return;
  }
  auto first = turns.begin();
  while (first != turns.end() && first->role == Role::system) ++first;
  if (first == turns.end() || first->role != Role::user) first = turns.insert(first, {Role::user});
  first->content = joined(section, "\n\n", first->content);
}

void inline_calls(Script& script) {
  for (Script::Turn& turn : script.turns) {
    for (const Script::Call& call : turn.calls) {
      Text block("<tool_call>\n{\"name\": ");
      block.append(jinja::to_json(call.name)).append(", \"arguments\": ");
      block.append(call.sent.empty() ? Text("{}") : jinja::to_json(call.arguments));
      turn.content = joined(turn.content, "\n", block.append("}\n</tool_call>"));
    }
    turn.calls.clear();
  }
}

void inline_results(Script& script, const Dialect& dialect) {
  std::vector<Script::Turn> turns;
  bool after_result = false;
  for (Script::Turn& turn : script.turns) {
    const bool is_result = turn.role == Role::tool;
    if (is_result) {
      turn = {Role::user,
              Text("<tool_response>\n").append(turn.content).append("\n</tool_response>")};
    }
    if (after_result && turn.role == Role::user && (is_result || !dialect.takes_two_user_turns)) {
      turns.back().content = joined(turns.back().content, "\n", turn.content);
    } else {
      turns.push_back(std::move(turn));
    }
    after_result = is_result;
  }
  script.turns = std::move(turns);
}

void inline_reasoning(Script& script) {
  const ThinkSyntax think;
  for (Script::Turn& turn : script.turns) {
    if (turn.reasoning.empty()) continue;
    Text block(think.before_reasoning);
    block.append(std::exchange(turn.reasoning, {})).append(think.after_reasoning);
    turn.content = block.append(turn.content);
  }
}

void inline_names(Script& script, const Dialect& dialect) {
  for (Script::Turn& turn : script.turns) {
    if (!dialect.hides_name_of.contains(turn.role)) continue;
    const Text name = std::exchange(turn.name, {});
    if (!turn.content.empty()) turn.content = joined(name, ": ", turn.content);
  }
}

void join_text_to_reasoning(Script& script) {
  for (Script::Turn& turn : script.turns) {
    if (turn.calls.empty() || turn.reasoning.empty()) continue;
    turn.reasoning = joined(turn.reasoning, "\n\n", std::exchange(turn.content, {}));
  }
}

}  // namespace reprise::chat
