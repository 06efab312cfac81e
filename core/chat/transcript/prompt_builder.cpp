#include "core/chat/transcript/prompt_builder.hpp"

#include <fmt/core.h>

#include <mutex>
#include <utility>

#include "core/chat/transcript/composer.hpp"
#include "core/chat/transcript/echo.hpp"
#include "core/chat/transcript/pictures.hpp"
#include "core/chat/transcript/results.hpp"
#include "core/chat/transcript/staging.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/jinja/fault.hpp"

namespace reprise {

namespace transcript {
namespace {

/// Puts what was found out about the staged messages in terms of the request's.
void restate(Prompt& prompt, const std::vector<std::size_t>& places, PromptInput& input) {
  std::vector<std::uint32_t> boundaries;
  for (std::size_t index = 0; index < places.size(); ++index) {
    boundaries.push_back(prompt.boundaries[places[index]]);
    if (const auto echo = input.echoes.find(places[index]); echo != input.echoes.end()) {
      prompt.conversation.messages[index] = std::exchange(echo->second, {Role::assistant});
    }
  }
  boundaries.push_back(prompt.boundaries.back());
  prompt.boundaries = std::move(boundaries);
  prompt.conversation.template_variables = input.variables.identity;
  prompt.warnings.insert(prompt.warnings.begin(), input.warnings.begin(), input.warnings.end());
}

}  // namespace
}  // namespace transcript

struct PromptBuilder::Impl : transcript::Composer {
  using Composer::Composer;

  /// `messages` stand in the place of the conversation's.
  Prompt compose(const Conversation& conversation, const std::vector<Message>& messages,
                 const Partition& partition, const transcript::Habits& shapes,
                 ChatTemplate::ToolUse tool_use) {
    transcript::Staged staged = transcript::stage(messages, shapes);
    const auto variables =
        transcript::Variables::of(conversation, syntax.think, efforts, switches_only_header);
    transcript::PromptInput input{{.messages = std::move(staged.messages),
                                   .tools = conversation.tools,
                                   .template_variables = variables.for_template,
                                   .add_generation_prompt = conversation.add_generation_prompt,
                                   .prefill = conversation.prefill},
                                  variables,
                                  std::move(staged.warnings),
                                  tool_use,
                                  partition};
    Prompt prompt = mode == Mode::append ? along_records(input, input.conversation.messages.size())
                                         : from_template(input);
    std::set<std::size_t> sampled;
    for (const auto& [index, reply] : input.echoes) sampled.insert(index);
    prompt.picture_token = picture_token.value_or(0);
    transcript::place_pictures(prompt, input.conversation.messages, sampled);
    prompt.has_effort = variables.has_effort;
    prompt.conversation.messages = messages;
    prompt.conversation.add_generation_prompt = conversation.add_generation_prompt;
    transcript::restate(prompt, staged.places, input);
    return prompt;
  }

  /// A client sends its history again with every turn, so a refusal would be for good. Trials
  /// cannot foresee all that a template refuses; questions and replies in turn are what each one
  /// takes.
  Prompt compose_in_any_shape(const Conversation& conversation,
                              const std::vector<Message>& messages, const Partition& partition) {
    using ToolUse = ChatTemplate::ToolUse;
    try {
      return compose(conversation, messages, partition, habits, ToolUse::as_template);
    } catch (const Error& refusal) {
      const auto* fault = dynamic_cast<const jinja::Fault*>(&refusal);
      if (fault != nullptr && fault->cause == jinja::Fault::Cause::limit) throw;
      transcript::Habits plainest = transcript::Habits::strictest();
      plainest.takes_system = habits.takes_system && !habits.system_needs_question_last;
      try {
        Prompt prompt = compose(conversation, messages, partition, plainest, ToolUse::as_text);
        prompt.warnings.push_back(fmt::format(
            "the history is given as plain questions and replies, since {}", refusal.what()));
        return prompt;
      } catch (const Error&) {
        // The first refusal is the one about what the client sent.
      }
      throw;
    }
  }

  std::mutex saving;
  bool durable = false;
};

PromptBuilder::PromptBuilder(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                             const Options& options)
    : impl_(std::make_unique<Impl>(chat_template, tokenizer, options)) {
  impl_->durable = options.durable;
  if (impl_->habits.append_only || options.model.empty()) return;
  const bool append = options.mode == Mode::append;
  log::info(fmt::format("the chat template of {} is not append-only: it rewrites earlier turns; {}",
                        quote(options.model),
                        append ? "history.render = \"append\" keeps them as they were"
                               : "with history.render = \"template\" they are read again"));
}

PromptBuilder::~PromptBuilder() = default;

bool PromptBuilder::is_append_only() const { return impl_->habits.append_only; }

Prompt PromptBuilder::render(const Conversation& conversation, const Partition& partition) const {
  std::vector<Message> messages = conversation.messages;
  std::vector<std::string> warnings;
  if (transcript::drop_unshown_pictures(messages, impl_->picture_token.has_value())) {
    warnings.emplace_back("a picture that the chat template cannot show is left out of the prompt");
  }
  transcript::order_results(messages);
  if (transcript::drop_billing_lines(messages)) {
    warnings.emplace_back(
        "the system prompt's billing line (x-anthropic-billing-header) is left out of the prompt, "
        "because it changes from one request to the next");
  }
  Prompt prompt = impl_->compose_in_any_shape(conversation, messages, partition);
  prompt.warnings.insert(prompt.warnings.begin(), warnings.begin(), warnings.end());
  return prompt;
}

void PromptBuilder::remember(const PendingTurn& turn, std::string_view text,
                             std::span<const Token> tokens, const ParsedReply* parsed) {
  const Tokenizer& tokenizer = impl_->tokenizer;
  transcript::Segment reply{.tokens = turn.rest.header, .starts = {0}};
  reply.tokens.insert(reply.tokens.end(), tokens.begin(), tokens.end());
  reply.replayed = static_cast<std::uint32_t>(tokens.size());
  const std::string more =
      transcript::bytes_after(tokenizer, impl_->syntax.marker_tokens, tokens, text);
  for (const Token token : tokenizer.encode({more, {{0, more.size()}}})) {
    reply.tokens.push_back(token);
  }
  const std::string whole = turn.prefill + std::string(text);
  reply.said = parsed != nullptr
                   ? Message{Role::assistant, parsed->content, parsed->reasoning, parsed->calls}
                   : Message{Role::assistant, whole};
  const bool calls = parsed != nullptr && !(parsed->calls.empty() && parsed->abandoned.empty());
  const std::vector<Key> forms = calls ? transcript::call_forms(*parsed, turn.tools)
                                       : transcript::text_forms(whole, turn.think);

  // Another request may have recorded some of these turns meanwhile, and others after them.
  std::unique_lock lock(impl_->saving);
  transcript::TranscriptCursor cursor = turn.cursor;
  const std::vector<transcript::Segment>& turns = turn.rest.turns;
  auto fresh = turns.begin();
  for (; fresh != turns.end(); ++fresh) {
    const transcript::Segment* known = cursor.peek(fresh->messages);
    if (known == nullptr || *known != *fresh) break;
    cursor.follow();
  }
  if (fresh != turns.end()) cursor.extend({fresh, turns.end()});
  transcript::file_opening(cursor, turn.openings, turn.opening_tools);
  cursor.save(forms, reply, turn.snapshot, turn.owner);
  lock.unlock();
  if (impl_->durable) impl_->records.await_writes();
}

}  // namespace reprise
