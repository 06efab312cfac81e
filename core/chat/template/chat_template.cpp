#include "core/chat/template/chat_template.hpp"

#include <algorithm>
#include <array>

#include "core/chat/reply/formats.hpp"
#include "core/chat/template/fallbacks.hpp"
#include "core/chat/template/template_input.hpp"
#include "core/chat/template/template_traits.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/jinja/template.hpp"

namespace reprise {
namespace {

using chat::TemplateInput;
using chat::TemplateMessage;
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

/// Whether the template has written a think block of its own just before one of ours.
bool doubles_think_blocks(const PromptText& prompt) {
  const ThinkSyntax think;
  const std::string_view text = prompt.text;
  return std::ranges::any_of(prompt.literal, [&](const PromptText::Span& span) {
    const std::string_view before = text.substr(0, span.begin);
    return before.ends_with(think.before_reasoning) &&
           reprise::trim_end(before.substr(0, before.size() - think.before_reasoning.size()))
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
      render(chat::plain_input(), {}, {}, kTrialSteps);
    } catch (const jinja::Fault& fault) {
      // A template may want another conversation, but it will never get what we lack.
      if (fault.cause == jinja::Fault::Cause::unsupported) throw;
    }
    const bool has_think_blocks = source.find(ThinkSyntax().close) != source.npos;
    fields = chat::FieldTraits::discover(trial(), has_think_blocks);
  }

  PromptText render(const TemplateInput& input, const chat::FieldTraits& known,
                    const Dict& request_variables, std::size_t steps) const {
    Dict variables;
    variables.set("documents", Value::none());
    for (const auto& [name, token] : special_tokens) variables.set(name, Text(token));
    for (const auto& [name, value] : request_variables) variables.set(name, value);
    input.export_to(variables, known);
    return jinja_template.render(variables, steps);
  }

  /// A trial sees no request variables, so what it shows is the template's own text.
  chat::TrialRender trial() const {
    return [this](const TemplateInput& input,
                  const chat::FieldTraits& known) -> std::optional<std::string> {
      try {
        return render(input, known, {}, kTrialSteps).text;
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
  void fall_back_to_hermes(TemplateInput& input, ToolFormat tool_format, Warnings& warnings) const {
    const auto any_message = [&](const auto& test) {
      return std::any_of(input.messages.begin(), input.messages.end(), test);
    };
    // A model that is told to call in the Hermes format must find its earlier calls in it too.
    const bool as_text = tool_format == ToolFormat::hermes;
    const bool tools = (as_text || !fields.shows_tools) && !input.tools.empty();
    const bool calls = as_text || tools || !fields.shows_calls;
    const bool results =
        as_text || tools || !fields.shows_results || (calls && !fields.shows_tools);

    std::vector<std::string_view> moved;
    if (tools) moved.emplace_back("tool definitions");
    if (calls &&
        any_message([](const TemplateMessage& message) { return !message.calls.empty(); })) {
      moved.emplace_back("tool calls");
      chat::inline_calls(input);
    }
    if (results &&
        any_message([](const TemplateMessage& message) { return message.role == Role::tool; })) {
      moved.emplace_back("tool results");
      chat::inline_results(input, fields);
    }
    // The default is found anew, because it may hold today's date.
    if (tools)
      chat::inline_tools(input, fields, Text(chat::default_system_prompt(trial(), fields)));
    if (moved.empty()) return;
    warnings.push_back(fmt::format(
        "the chat template does not know {}, so the prompt has these in the Hermes format: {}{}",
        fields.shows_tools ? "all of tool use" : "tools", join(moved),
        tools ? "; set model.template to use another format" : ""));
  }

  TemplateInput input_for(const Conversation& conversation, ToolFormat tool_format,
                          bool inlines_reasoning, Warnings& warnings) const {
    TemplateInput input = TemplateInput::from(conversation);
    input.reasoning_key = fields.reasoning_key;
    chat::inline_names(input, fields);
    fall_back_to_hermes(input, tool_format, warnings);
    if (inlines_reasoning) chat::inline_reasoning(input);
    if (!fields.takes_reasoning_and_text_with_calls || !fields.shows_text_before_results) {
      chat::join_text_to_reasoning(input, !fields.shows_text_before_results);
    }
    if (fields.needs_whole_tools) chat::complete_tools(input);
    if (!fields.takes_any_call_id) chat::shorten_call_ids(input);
    if (!fields.takes_object_arguments) input.use_raw_arguments();
    if (!fields.takes_string_arguments && chat::wrap_string_arguments(input)) {
      warnings.emplace_back(
          "the arguments of a call in the history are not a JSON object, which the chat template "
          "needs, so it got them as {\"arguments\": text}");
    }
    return input;
  }

  RenderedPrompt render(const Conversation& conversation, ToolFormat tool_format,
                        bool inlines_reasoning) const {
    const jinja::Budget for_the_request;
    RenderedPrompt result;
    TemplateInput input;
    Value variables;
    try {
      variables = read_variables(conversation.template_variables, result.warnings);
      input = input_for(conversation, tool_format, inlines_reasoning, result.warnings);
    } catch (const jinja::Fault& fault) {
      throw Error(fmt::format("the conversation is too large: {}; shorten it", fault.what()));
    }
    try {
      result.prompt = render(input, fields, variables.dict(), jinja::kMaxSteps);
    } catch (const jinja::Fault& fault) {
      if (fault.cause == jinja::Fault::Cause::limit || !chat::mask_spelled_tokens(input)) throw;
      result.prompt = render(input, fields, variables.dict(), jinja::kMaxSteps);
      chat::unmask_spelled_tokens(result.prompt);
    }
    return result;
  }

  jinja::Template jinja_template;
  std::map<std::string, std::string> special_tokens;

  chat::FieldTraits fields;
  reply::Description reply_format;  ///< `fields` may point to its key for reasoning.
  Key identity{};
};

ChatTemplate::ChatTemplate(const std::string& source, const std::string& origin,
                           const std::map<std::string, std::string>& special_tokens)
    : impl_(std::make_unique<Impl>(source, origin, special_tokens)) {}

ChatTemplate::~ChatTemplate() = default;

const Key& ChatTemplate::identity() const { return impl_->identity; }

void ChatTemplate::set_reply_format(reply::Description format) {
  impl_->reply_format = std::move(format);
  const std::string& key = impl_->reply_format.syntax.think.reasoning_key;
  if (key.empty()) return;
  impl_->fields.reasoning_key = key;
  impl_->fields.needs_reasoning_inline = false;
}

const reply::Description& ChatTemplate::reply_format() const { return impl_->reply_format; }

bool ChatTemplate::mentions(std::string_view variable) const {
  return impl_->jinja_template.mentions(variable);
}

const chat::FieldTraits& ChatTemplate::fields() const { return impl_->fields; }

RenderedPrompt ChatTemplate::render(const Conversation& conversation,
                                    ToolFormat tool_format) const {
  const bool inlines = impl_->fields.needs_reasoning_inline;
  RenderedPrompt result = impl_->render(conversation, tool_format, inlines);
  // With reasoning off, a template may give every reply an empty block.
  return inlines && doubles_think_blocks(result.prompt)
             ? impl_->render(conversation, tool_format, false)
             : result;
}

}  // namespace reprise
