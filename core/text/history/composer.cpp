#include "core/text/history/composer.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text/chat/reply_syntax.hpp"
#include "core/text/history/pictures.hpp"

namespace reprise::history {
namespace {

constexpr const char* kUnclear =
    "history.render = \"append\" cannot tell where the chat template puts these messages, so they "
    "are as the template renders them, and earlier turns may be read again";

Key identity_of(const ChatTemplate& chat_template, const Tokenizer& tokenizer) {
  KeyBuilder key("reprise history");
  key.number(kRecordVersion).key(chat_template.identity());
  for (Token token = 0; static_cast<std::size_t>(token) < tokenizer.size(); ++token) {
    key.text(tokenizer.piece(token)).number(tokenizer.is_control(token) ? 1 : 0);
  }
  return key.finish();
}

/// A control token adds no text to a reply, so a marker that is one could never be read.
ReplySyntax readable_syntax(const ChatTemplate& chat_template, const Tokenizer& tokenizer) {
  const auto is_hidden = [&](const std::string& markers) {
    return std::ranges::any_of(tokenizer.encode({markers}),
                               [&](Token token) { return tokenizer.is_control(token); });
  };
  ReplySyntax syntax{chat::discover_call_syntax(chat_template),
                     chat::discover_think_syntax(chat_template)};
  if (is_hidden(syntax.calls.open + syntax.calls.close)) {
    syntax.calls = {.format = CallSyntax::Format::unknown};
  }
  if (is_hidden(syntax.think.open + syntax.think.close)) {
    syntax.think = {.switch_variable = syntax.think.switch_variable};
  }
  return syntax;
}

/// Gives the newest turns their tools, and the prompt all that `remember` will need.
void await_reply(Prompt& prompt, Recollection& found, Splice::Rest rest) {
  std::size_t end = found.done;
  for (Turn& turn : rest.turns) {
    end += turn.starts.size();
    turn.tools = end > found.change ? found.tools.current().key : found.tools_before;
  }
  prompt.turn = std::make_shared<const PendingTurn>(
      PendingTurn{std::move(found.trail), std::move(rest), prompt.syntax.think,
                  found.tools.current().definitions, found.openings, found.tools.opening().key});
}

}  // namespace

struct Composer::Rendering {
  Splice splice;
  bool exact;
  ThinkSyntax think;
  std::vector<std::string> warnings;

  Prompt join(std::span<const Turn> turns, const CallSyntax& calls) {
    Prompt prompt = splice.join(turns);
    prompt.syntax = {calls, think};
    prompt.warnings = warnings;
    return prompt;
  }
};

Composer::Composer(const ChatTemplate& source, const Tokenizer& tokens,
                   const Prompter::Options& options)
    : chat_template(source),
      tokenizer(tokens),
      mode(options.mode),
      seams(source, tokens),
      habits(Habits::of(source, seams)),
      syntax(readable_syntax(source, tokens)),
      switches_only_header(chat::switches_only_the_header(source, syntax.think)),
      picture_token(discover_picture_token(source, tokens)),
      identity(identity_of(source, tokens)),
      records(options.store, options.model, tokens.size(), options.memory) {}

Composer::Rendering Composer::render(const Conversation& conversation,
                                     std::optional<bool> reasoning) const {
  auto [text, warnings] = chat_template.render(conversation);
  Layout layout = lay_out(chat_template, seams, conversation, text);
  ThinkSyntax think = syntax.think;
  think.switched_off = reasoning == false;
  if (conversation.add_generation_prompt) think.start = chat::start_after(text, think);
  if (think.switched_off && think.start == ThinkSyntax::Start::inside) {
    text.text += think.after_reasoning;
    think.start = ThinkSyntax::Start::closed;
  }
  if (reasoning == true && (think.start == ThinkSyntax::Start::closed ||
                            (!think.known && think.switch_variable.empty()))) {
    warnings.emplace_back(
        "switching reasoning on has no effect, because the chat template has no such switch");
  }
  return {{tokenizer, seams, conversation, std::move(text), std::move(layout.starts)},
          layout.exact,
          think,
          std::move(warnings)};
}

Prompt Composer::from_template(const Draft& draft) const {
  Prompt prompt = render(draft.conversation, draft.variables.reasoning).join({}, syntax.calls);
  prompt.conversation.tools = draft.conversation.tools;
  if (mode == Prompter::Mode::append &&
      std::ranges::count(draft.conversation.messages, Role::assistant, &Message::role) > 0) {
    prompt.warnings.emplace_back(kUnclear);
  }
  return prompt;
}

Prompt Composer::along_records(Draft& draft, std::size_t limit) {
  const Key root =
      KeyBuilder("reprise history variables").key(identity).text(draft.variables.identity).finish();
  Recollection found = recall({tokenizer, seams, syntax, records}, root, draft.conversation, limit);
  Conversation shown = draft.conversation;
  shown.tools = found.tools.opening().definitions;
  for (const auto& [index, notice] : found.notices)
    shown.messages[index].content += "\n\n" + notice;

  Rendering rendering = render(shown, draft.variables.reasoning);
  if (!rendering.exact) return from_template(draft);
  if (const auto misfit = rendering.splice.first_misfit(found.turns)) {
    Prompt prompt = along_records(draft, *misfit);
    prompt.warnings.push_back(fmt::format(
        "the chat template has moved text into or out of message {}, so that message and those "
        "after it are as the template renders them, in spite of history.render = \"append\"",
        *misfit));
    return prompt;
  }

  Prompt prompt = rendering.join(found.turns, syntax.calls);
  prompt.conversation.tools = shown.tools;
  prompt.withdrawn_tools = found.tools.withdrawn();
  if (const auto warning = found.tools.warning()) prompt.warnings.push_back(*warning);
  if (!found.trail.loss().empty() && found.done < shown.messages.size()) {
    prompt.warnings.push_back(fmt::format(
        "the record of an earlier turn is lost ({}), so message {} and those after it are as the "
        "template renders them",
        found.trail.loss(), found.done));
  }
  std::size_t index = 0;
  for (Turn& turn : found.turns) {
    if (turn.said) draft.echoes[index] = std::move(*turn.said);
    index += turn.starts.size();
  }
  if (!shown.add_generation_prompt) return prompt;
  if (auto rest = rendering.splice.cut_rest(draft.conversation.messages)) {
    await_reply(prompt, found, std::move(*rest));
  } else {
    prompt.warnings.emplace_back(kUnclear);
  }
  return prompt;
}

}  // namespace reprise::history
