#include "core/chat/transcript/composer.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/chat/template/reply_syntax.hpp"
#include "core/chat/transcript/pictures.hpp"
#include "core/chat/transcript/prefill.hpp"

namespace reprise::transcript {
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

void add_prefill(Prompt& prompt, const Prefill& prefill) {
  prompt.tokens.insert(prompt.tokens.end(), prefill.tokens.begin(), prefill.tokens.end());
  prompt.text += prompt.prefill = prefill.text;
  prompt.replayed += prefill.replayed;
}

/// Gives the newest turns their tools, and the prompt all that `remember` will need.
void await_reply(Prompt& prompt, TranscriptMatch& found, Splice::Rest rest,
                 const std::string& owner) {
  std::size_t end = found.done;
  for (Segment& turn : rest.turns) {
    end += turn.starts.size();
    turn.tools = end > found.change ? found.tools.current().key : found.tools_before;
  }
  found.cursor.stop_asking();
  prompt.turn = std::make_shared<const PendingTurn>(
      PendingTurn{std::move(found.cursor), std::move(rest), prompt.syntax.think,
                  found.tools.current().definitions, found.openings, found.tools.opening().key,
                  prompt.prefill, found.snapshot, owner});
}

}  // namespace

struct Composer::Rendering {
  Splice splice;
  bool exact;
  ThinkSyntax think;
  std::vector<std::string> warnings;

  Prompt join(std::span<const Segment> turns, const ReplySyntax& usual) {
    Prompt prompt = splice.join(turns);
    prompt.syntax = {usual.calls, think, usual.marker_tokens};
    prompt.warnings = warnings;
    return prompt;
  }
};

Composer::Composer(const ChatTemplate& source, const Tokenizer& tokens,
                   const PromptBuilder::Options& options)
    : chat_template(source),
      tokenizer(tokens),
      mode(options.mode),
      appends_tools(options.appends_tools),
      seams(source, tokens),
      habits(Habits::of(source, seams)),
      syntax(chat::discover_reply_syntax(source, tokens)),
      efforts(chat::EffortSyntax::of(source, syntax.think.switch_variable)),
      switches_only_header(chat::switches_only_the_header(source, syntax.think)),
      picture_token(discover_picture_token(source, tokens)),
      identity(identity_of(source, tokens)),
      records(options.store, options.model, tokens.size(), options.memory, options.max_age) {}

Composer::Rendering Composer::render(const Conversation& conversation,
                                     const PromptInput& input) const {
  const std::optional<bool> reasoning = input.variables.reasoning;
  auto [text, warnings] = chat_template.render(conversation, input.tool_use);
  Layout layout = lay_out(chat_template, seams, conversation, text);
  ThinkSyntax think = syntax.think;
  think.switched_off = reasoning == false;
  if (conversation.add_generation_prompt) think.start = chat::start_after(text, think);
  if (think.switched_off && think.start == ThinkSyntax::Start::inside) {
    text.text += think.after_reasoning;
    think.start = ThinkSyntax::Start::closed;
  }
  // A switch may give way to words in the system prompt, or be missing.
  if (think.switched_off && think.known && conversation.add_generation_prompt &&
      think.start == ThinkSyntax::Start::undecided && !think.empty_block.empty()) {
    text.text += think.empty_block;
    think.start = ThinkSyntax::Start::closed;
  }
  const bool has_no_means =
      !think.known && think.switch_variable.empty() && efforts.variable.empty();
  if (reasoning == true && (think.start == ThinkSyntax::Start::closed || has_no_means)) {
    warnings.emplace_back(
        "switching reasoning on has no effect, because the chat template does not switch it on");
  }
  return {{tokenizer, seams, conversation, std::move(text), std::move(layout.starts)},
          layout.exact,
          think,
          std::move(warnings)};
}

Prompt Composer::from_template(const PromptInput& input) const {
  Prompt prompt = render(input.conversation, input).join({}, syntax);
  if (const auto& message = input.conversation.prefill) {
    add_prefill(prompt, Prefill::spell(*message, prompt.syntax.think, tokenizer));
  }
  prompt.conversation.tools = input.conversation.tools;
  if (mode == PromptBuilder::Mode::append &&
      std::ranges::count(input.conversation.messages, Role::assistant, &Message::role) > 0) {
    prompt.warnings.emplace_back(kUnclear);
  }
  return prompt;
}

Prompt Composer::along_records(PromptInput& input, std::size_t limit) {
  const Key root = input.partition.scoped(KeyBuilder("reprise history variables")
                                              .key(identity)
                                              .text(input.variables.identity)
                                              .finish());
  const Setting setting{
      tokenizer,    seams, syntax, records, chat_template.shows_name_of(Role::assistant),
      appends_tools};
  TranscriptMatch found = recall(setting, root, input.conversation, limit);
  Conversation shown = input.conversation;
  shown.tools = found.tools.opening().definitions;
  for (const auto& [index, notice] : found.notices)
    shown.messages[index].content += "\n\n" + notice;

  Rendering rendering = render(shown, input);
  if (!rendering.exact) return from_template(input);
  if (const auto misfit = rendering.splice.first_misfit(found.turns)) {
    Prompt prompt = along_records(input, *misfit);
    prompt.warnings.push_back(fmt::format(
        "the chat template has moved text into or out of message {}, so that message and those "
        "after it are as the template renders them, in spite of history.render = \"append\"",
        *misfit));
    return prompt;
  }

  Prompt prompt = rendering.join(found.turns, syntax);
  prompt.conversation.tools = shown.tools;
  prompt.withdrawn_tools = found.tools.withdrawn();
  if (const auto warning = found.tools.warning()) prompt.warnings.push_back(*warning);
  if (limit == shown.messages.size())
    prompt.recalled = {found.has_all_replies, found.cursor.loss()};
  if (!found.has_all_replies && found.cursor.loss().kind != Loss::Kind::unknown) {
    prompt.warnings.push_back(fmt::format(
        "the record of an earlier turn is lost ({}), so message {} and those after it are as the "
        "template renders them",
        found.cursor.loss().detail, found.done));
  }
  std::size_t index = 0;
  for (Segment& turn : found.turns) {
    if (turn.said) input.echoes[index] = std::move(*turn.said);
    index += turn.starts.size();
  }
  if (!shown.add_generation_prompt) return prompt;
  auto rest = rendering.splice.cut_rest(input.conversation.messages);
  if (const auto& message = input.conversation.prefill) {
    std::optional<Prefill> prefill;
    if (rest && rest->turns.empty()) {
      prefill = Prefill::recall(*message, found.cursor, rest->header, prompt.syntax, tokenizer);
    }
    if (!prefill) prefill = Prefill::spell(*message, prompt.syntax.think, tokenizer);
    add_prefill(prompt, *prefill);
    if (rest) std::ranges::copy(prefill->tokens, std::back_inserter(rest->header));
  }
  if (rest) {
    await_reply(prompt, found, std::move(*rest), input.partition.owner());
  } else {
    prompt.warnings.emplace_back(kUnclear);
  }
  return prompt;
}

}  // namespace reprise::transcript
