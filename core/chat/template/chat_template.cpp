#include "core/chat/template/chat_template.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "core/chat/reply/spaces.hpp"
#include "core/chat/reply/syntax.hpp"
#include "core/chat/template/dialect.hpp"
#include "core/chat/template/inlining.hpp"
#include "core/chat/template/request_values.hpp"
#include "core/lib/jinja/template.hpp"

namespace reprise {
namespace {

using chat::Script;
using jinja::Dict;
using jinja::Text;
using jinja::Value;
using Warnings = std::vector<std::string>;

constexpr std::size_t kTrialSteps = 1'000'000;
constexpr std::size_t kMaxNamesInWarning = 8;
constexpr std::array<std::string_view, 10> kReservedVariables = {
    "messages",  "tools",     "add_generation_prompt",
    "bos_token", "eos_token", "unk_token",
    "sep_token", "pad_token", "cls_token",
    "mask_token"};

std::string_view without_byte_order_mark(std::string_view source) {
  return source.substr(source.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

/// A template that takes a call's arguments apart would fail on a string, or drop it.
void wrap_string_arguments(Script& script, Warnings& warnings) {
  bool wrapped = false;
  for (Script::Turn& turn : script.turns) {
    for (Script::Call& call : turn.calls) {
      if (call.arguments.is(jinja::Kind::dict)) continue;
      Dict object;
      if (!call.sent.empty()) object.set("arguments", call.sent);
      wrapped = wrapped || !object.empty();
      call.arguments = std::move(object);
    }
  }
  if (wrapped) {
    warnings.emplace_back(
        "the arguments of a call in the history are not a JSON object, which the chat template "
        "needs, so it got them as {\"arguments\": text}");
  }
}

void shorten_call_ids(Script& script) {
  const auto shorten = [](Text& id) {
    constexpr std::size_t kLength = 9;
    const auto is_plain = [](char byte) { return std::isalnum(byte & 0xFF) != 0; };
    if (id.size() == kLength && std::ranges::all_of(id.view(), is_plain)) return;
    id = Text(to_hex(KeyBuilder("reprise call id").text(id.view()).finish()).substr(0, kLength),
              true);
  };
  for (Script::Turn& turn : script.turns) {
    if (turn.role == Role::tool) shorten(turn.call_id);
    for (Script::Call& call : turn.calls) shorten(call.id);
  }
}

/// Whether the template has written a think block of its own just before one of ours.
bool doubles_think_blocks(const PromptText& prompt) {
  const ThinkSyntax think;
  const std::string_view text = prompt.text;
  return std::ranges::any_of(prompt.literal, [&](const PromptText::Span& span) {
    const std::string_view before = text.substr(0, span.begin);
    return before.ends_with(think.before_reasoning) &&
           reply::strip_end(before.substr(0, before.size() - think.before_reasoning.size()))
               .ends_with(think.close);
  });
}

}  // namespace

struct ChatTemplate::Impl {
  Impl(const std::string& source, const std::string& origin,
       const std::map<std::string, std::string>& tokens)
      : jinja_template(without_byte_order_mark(source), origin), special_tokens(tokens) {
    KeyBuilder key("reprise chat template");
    key.text(source);
    for (const auto& [name, token] : tokens) key.text(name).text(token);
    identity = key.finish();
    try {
      render(chat::plain_script(), {}, kTrialSteps);
    } catch (const jinja::Fault& fault) {
      // A template may want another conversation, but it will never get what we lack.
      if (fault.cause == jinja::Fault::Cause::unsupported) throw;
    }
    learn(demands.tools, chat::plain_script());
    Script replied = chat::plain_script();
    replied.turns.insert(replied.turns.end(), {{Role::assistant, Text("Words")}, replied.turns[0]});
    learn(demands.reasoning, replied);
    dialect = chat::discover_dialect(trial(), source.find(ThinkSyntax().close) != source.npos);
  }

  /// Sets one of `demands` if the template takes the script only then.
  void learn(bool& demand, const Script& script) {
    if (trial()(script)) return;
    demand = true;
    if (!trial()(script)) demand = false;
  }

  PromptText render(const Script& script, const Dict& request_variables, std::size_t steps) const {
    Dict variables;
    variables.set("documents", Value::none());
    for (const auto& [name, token] : special_tokens) variables.set(name, Text(token));
    for (const auto& [name, value] : request_variables) variables.set(name, value);
    script.export_to(variables, demands);
    return jinja_template.render(variables, steps);
  }

  /// It sees no request variables, so what it shows is the template's own text.
  chat::Trial trial() const {
    return [this](const Script& script) -> std::optional<std::string> {
      try {
        return render(script, {}, kTrialSteps).text;
      } catch (const jinja::Fault&) {
        return {};
      }
    };
  }

  Value read_variables(const std::string& json, Warnings& warnings) const {
    if (json.empty()) return Dict();
    Value variables = chat::parse_request_value(json, "the text of the template variables");
    if (!variables.is(jinja::Kind::dict)) {
      throw Error("the template variables are not a JSON object; send them as one");
    }
    std::vector<std::string> unused;
    for (const auto& entry : variables.dict()) {
      const std::string name(entry.first.text().view());
      if (special_tokens.contains(name) ||
          std::count(kReservedVariables.begin(), kReservedVariables.end(), name) > 0) {
        throw Error(
            fmt::format("a request cannot set the template variable {}; remove it", quote(name)));
      }
      if (jinja_template.mentions(name) || unused.size() > kMaxNamesInWarning) continue;
      unused.push_back(unused.size() < kMaxNamesInWarning ? quote(name) : "...");
    }
    if (!unused.empty()) {
      warnings.push_back(
          "these template variables have no effect, because the chat template never mentions "
          "them: " +
          join(unused));
    }
    return variables;
  }

  /// Moves into the messages' text what the template would drop.
  void fall_back_to_hermes(Script& script, ToolUse tool_use, Warnings& warnings) const {
    const auto any_turn = [&](const auto& test) {
      return std::any_of(script.turns.begin(), script.turns.end(), test);
    };
    // A model that is told to call in the Hermes format must find its earlier calls in it too.
    const bool as_text = tool_use == ToolUse::as_text;
    const bool tools = (as_text || !dialect.shows_tools) && !script.tools.empty();
    const bool calls = as_text || tools || !dialect.shows_calls;
    const bool results =
        as_text || tools || !dialect.shows_results || (calls && !dialect.shows_tools);

    std::vector<std::string_view> moved;
    if (tools) moved.emplace_back("tool definitions");
    if (calls && any_turn([](const Script::Turn& turn) { return !turn.calls.empty(); })) {
      moved.emplace_back("tool calls");
      chat::inline_calls(script);
    }
    if (results && any_turn([](const Script::Turn& turn) { return turn.role == Role::tool; })) {
      moved.emplace_back("tool results");
      chat::inline_results(script, dialect);
    }
    // The default is found anew, because it may hold today's date.
    if (tools) chat::inline_tools(script, dialect, Text(chat::default_system_prompt(trial())));
    if (moved.empty()) return;
    warnings.push_back(fmt::format(
        "the chat template does not know {}, so the prompt has these in the Hermes format: {}{}",
        dialect.shows_tools ? "all of tool use" : "tools", join(moved),
        tools ? "; set model.template to use another format" : ""));
  }

  Script script_for(const Conversation& conversation, ToolUse tool_use, bool inlines_reasoning,
                    Warnings& warnings) const {
    Script script = Script::from(conversation);
    script.reasoning_key = dialect.reasoning_key;
    chat::inline_names(script, dialect);
    fall_back_to_hermes(script, tool_use, warnings);
    if (inlines_reasoning) chat::inline_reasoning(script);
    if (!dialect.takes_reasoning_and_text_with_calls) chat::join_text_to_reasoning(script);
    if (!dialect.takes_any_call_id) shorten_call_ids(script);
    if (!dialect.takes_object_arguments) script.unparse_arguments();
    if (!dialect.takes_string_arguments) wrap_string_arguments(script, warnings);
    return script;
  }

  RenderedPrompt render(const Conversation& conversation, ToolUse tool_use,
                        bool inlines_reasoning) const {
    const jinja::Budget for_the_request;
    RenderedPrompt result;
    Script script;
    Value variables;
    try {
      variables = read_variables(conversation.template_variables, result.warnings);
      script = script_for(conversation, tool_use, inlines_reasoning, result.warnings);
    } catch (const jinja::Fault& fault) {
      throw Error(fmt::format("the conversation is too large: {}; shorten it", fault.what()));
    }
    result.prompt = render(script, variables.dict(), jinja::kMaxSteps);
    return result;
  }

  jinja::Template jinja_template;
  std::map<std::string, std::string> special_tokens;
  Script::Demands demands;
  chat::Dialect dialect;
  Key identity{};
};

ChatTemplate::ChatTemplate(const std::string& source, const std::string& origin,
                           const std::map<std::string, std::string>& special_tokens)
    : impl_(std::make_unique<const Impl>(source, origin, special_tokens)) {}

ChatTemplate::~ChatTemplate() = default;

const Key& ChatTemplate::identity() const { return impl_->identity; }

bool ChatTemplate::mentions(std::string_view variable) const {
  return impl_->jinja_template.mentions(variable);
}

bool ChatTemplate::shows_name_of(Role role) const {
  return !impl_->dialect.hides_name_of.contains(role);
}

RenderedPrompt ChatTemplate::render(const Conversation& conversation, ToolUse tool_use) const {
  const bool inlines = impl_->dialect.needs_reasoning_inline;
  RenderedPrompt result = impl_->render(conversation, tool_use, inlines);
  // With reasoning off, a template may give every reply an empty block.
  return inlines && doubles_think_blocks(result.prompt)
             ? impl_->render(conversation, tool_use, false)
             : result;
}

}  // namespace reprise
