#include "core/chat/transcript/prompt_builder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "core/chat/template/reply_syntax.hpp"
#include "core/chat/template/template_traits.hpp"
#include "core/chat/transcript/echo.hpp"
#include "core/chat/transcript/message_offsets.hpp"
#include "core/chat/transcript/normalize.hpp"
#include "core/chat/transcript/pictures.hpp"
#include "core/chat/transcript/reply_start.hpp"
#include "core/chat/transcript/splicer.hpp"
#include "core/chat/transcript/transcript_match.hpp"
#include "core/chat/transcript/variables.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/jinja/fault.hpp"

namespace reprise {

struct PendingTurn {
  transcript::TranscriptCursor cursor;  ///< It stands after the last segment that was known.
  transcript::NewSegments rest;
  ThinkSyntax think;
  std::vector<std::string> tools;  ///< The definitions of those that the reply may call.
  Key openings;
  Key opening_tools;
  std::string reply_start;  ///< Its tokens end the header.
  Key snapshot;
  std::string owner;
};

namespace transcript {
namespace {

constexpr const char* kUnclearOffsets =
    "history.render = \"append\" cannot tell where the chat template puts these messages, so they "
    "are as the template renders them, and earlier turns may be read again";

/// One request on its way to a prompt.
struct PromptInput {
  Conversation conversation;  ///< Its messages are normalized.
  Variables variables;
  std::vector<std::string> warnings;
  ChatTemplate::ToolFormat tool_format = ChatTemplate::ToolFormat::native;
  Partition partition;
  /// The sampled replies that have been matched, by the index of the message that echoes each.
  std::map<std::size_t, Message> echoes;
};

/// The template's text for a whole conversation, before any of it is replaced by known segments.
struct TemplateRendering {
  Splicer splicer;
  bool exact;
  ThinkSyntax think;
  std::vector<std::string> warnings;

  Prompt join(std::span<const Segment> segments, const ReplySyntax& usual) {
    Prompt prompt = splicer.join(segments);
    prompt.syntax = usual;
    prompt.syntax.think = think;
    prompt.warnings = warnings;
    return prompt;
  }
};

/// The reply format counts because it says where earlier reasoning goes, and how replies were read.
Key root_key(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
             const ReplySyntax& syntax) {
  KeyBuilder key("reprise history");
  key.number(kRecordVersion).key(chat_template.identity());
  for (Token token = 0; static_cast<std::size_t>(token) < tokenizer.size(); ++token) {
    key.text(tokenizer.piece(token)).number(tokenizer.is_control(token) ? 1 : 0);
  }
  if (!tokenizer.build_id().empty()) key.text(tokenizer.build_id());
  if (!syntax.format.build_id.empty()) key.text(syntax.format.build_id);
  return key.finish();
}

void add_reply_start(Prompt& prompt, const ReplyStart& reply_start) {
  prompt.tokens.insert(prompt.tokens.end(), reply_start.tokens.begin(), reply_start.tokens.end());
  prompt.text += prompt.reply_start = reply_start.text;
  prompt.reply_start_tokens = reply_start.tokens;
  prompt.replayed += reply_start.replayed;
}

/// Gives the newest segments their tools, and the prompt all that `remember` will need.
void attach_pending_turn(Prompt& prompt, TranscriptMatch& match, NewSegments rest,
                         const std::string& owner) {
  std::size_t end = match.matched;
  for (Segment& segment : rest.segments) {
    end += segment.starts.size();
    segment.tools = end > match.last_input ? match.tools.current().key : match.tools_before;
  }
  match.cursor.stop_fetching();
  prompt.turn = std::make_shared<const PendingTurn>(
      PendingTurn{std::move(match.cursor), std::move(rest), prompt.syntax.think,
                  match.tools.current().definitions, match.openings, match.tools.opening().key,
                  prompt.reply_start, match.snapshot, owner});
}

/// Puts what was found out about the normalized messages in terms of the request's.
void map_to_request(Prompt& prompt, const std::vector<std::size_t>& indices, PromptInput& input) {
  std::vector<std::uint32_t> boundaries;
  for (std::size_t index = 0; index < indices.size(); ++index) {
    boundaries.push_back(prompt.boundaries[indices[index]]);
    if (const auto echo = input.echoes.find(indices[index]); echo != input.echoes.end()) {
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

using transcript::PromptInput;
using transcript::ReplyStart;
using transcript::Segment;
using transcript::TemplateRendering;

struct PromptBuilder::Impl {
  Impl(const ChatTemplate& source, const Tokenizer& tokens, const Options& options)
      : chat_template(source),
        tokenizer(tokens),
        mode(options.mode),
        appends_tools(options.appends_tools),
        durable(options.durable),
        traits(source, tokens),
        syntax(chat::discover_reply_syntax(source, tokens)),
        efforts(chat::EffortSyntax::of(source, syntax.think)),
        switches_only_header(chat::switches_only_the_header(source, syntax.think)),
        picture_marks(transcript::discover_picture_marks(source, tokens)),
        identity(transcript::root_key(source, tokens, syntax)),
        store(options.store, options.model, tokens.size(), options.memory, options.max_age) {}

  /// In both, `messages` stand in the place of the conversation's.
  Prompt build_or_simplify(const Conversation& conversation, const std::vector<Message>& messages,
                           const Partition& partition);
  Prompt build(const Conversation& conversation, const std::vector<Message>& messages,
               const Partition& partition, const chat::OrderTraits& order,
               ChatTemplate::ToolFormat tool_format);

  /// Of the prompt's conversation, both fill in only the tools. The second uses the transcript for
  /// the messages before `limit`.
  Prompt from_template(const PromptInput& input) const;
  Prompt from_transcript(PromptInput& input, std::size_t limit);

  TemplateRendering render(const Conversation& conversation, const PromptInput& input) const;

  const ChatTemplate& chat_template;
  const Tokenizer& tokenizer;
  const Mode mode;
  const bool appends_tools;
  const bool durable;
  const chat::TemplateTraits traits;
  const ReplySyntax syntax;
  const chat::EffortSyntax efforts;
  const bool switches_only_header;
  const std::vector<Token> picture_marks;
  const Key identity;
  transcript::TranscriptStore store;
  std::mutex saving;  ///< It is held while a reply is added to the tree.
};

TemplateRendering PromptBuilder::Impl::render(const Conversation& conversation,
                                              const PromptInput& input) const {
  const std::optional<bool> reasoning = input.variables.reasoning;
  auto [text, warnings] = chat_template.render(conversation, input.tool_format);
  transcript::MessageOffsets offsets =
      transcript::find_message_offsets(chat_template, traits.delimiters, conversation, text);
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
  return {{tokenizer, traits.delimiters, conversation, std::move(text), std::move(offsets.starts)},
          offsets.exact,
          think,
          std::move(warnings)};
}

Prompt PromptBuilder::Impl::from_template(const PromptInput& input) const {
  Prompt prompt = render(input.conversation, input).join({}, syntax);
  if (const auto& message = input.conversation.reply_start) {
    transcript::add_reply_start(prompt,
                                ReplyStart::spell(*message, prompt.syntax.think, tokenizer));
  }
  prompt.conversation.tools = input.conversation.tools;
  if (mode == Mode::append &&
      std::ranges::count(input.conversation.messages, Role::assistant, &Message::role) > 0) {
    prompt.warnings.emplace_back(transcript::kUnclearOffsets);
  }
  return prompt;
}

Prompt PromptBuilder::Impl::from_transcript(PromptInput& input, std::size_t limit) {
  const Key root = input.partition.scoped(KeyBuilder("reprise history variables")
                                              .key(identity)
                                              .text(input.variables.identity)
                                              .finish());
  const transcript::MatchContext context{tokenizer,
                                         traits.delimiters,
                                         syntax,
                                         store,
                                         !traits.fields.hides_name_of.contains(Role::assistant),
                                         appends_tools};
  transcript::TranscriptMatch match =
      transcript::match_transcript(context, root, input.conversation, limit);
  Conversation shown = input.conversation;
  shown.tools = match.tools.opening().definitions;
  for (const auto& [index, notice] : match.notices)
    shown.messages[index].content += "\n\n" + notice;

  TemplateRendering rendering = render(shown, input);
  if (!rendering.exact) return from_template(input);
  if (const auto mismatch = rendering.splicer.first_mismatch(match.segments)) {
    Prompt prompt = from_transcript(input, *mismatch);
    prompt.warnings.push_back(fmt::format(
        "the chat template has moved text into or out of message {}, so that message and those "
        "after it are as the template renders them, in spite of history.render = \"append\"",
        *mismatch));
    return prompt;
  }

  Prompt prompt = rendering.join(match.segments, syntax);
  prompt.conversation.tools = shown.tools;
  prompt.withdrawn_tools = match.tools.withdrawn();
  if (const auto warning = match.tools.warning()) prompt.warnings.push_back(*warning);
  if (limit == shown.messages.size())
    prompt.recalled = {match.has_all_replies, match.cursor.loss()};
  if (!match.has_all_replies && match.cursor.loss().kind != Loss::Kind::unknown) {
    prompt.warnings.push_back(fmt::format(
        "the record of an earlier turn is lost ({}), so message {} and those after it are as the "
        "template renders them",
        match.cursor.loss().detail, match.matched));
  }
  std::size_t index = 0;
  for (Segment& segment : match.segments) {
    if (segment.said) input.echoes[index] = std::move(*segment.said);
    index += segment.starts.size();
  }
  if (!shown.add_generation_prompt) return prompt;
  auto rest = rendering.splicer.new_segments(input.conversation.messages);
  if (const auto& message = input.conversation.reply_start) {
    std::optional<ReplyStart> reply_start;
    if (rest && rest->segments.empty()) {
      reply_start =
          ReplyStart::recall(*message, match.cursor, rest->header, prompt.syntax, tokenizer);
    }
    if (!reply_start) reply_start = ReplyStart::spell(*message, prompt.syntax.think, tokenizer);
    transcript::add_reply_start(prompt, *reply_start);
    if (rest) std::ranges::copy(reply_start->tokens, std::back_inserter(rest->header));
  }
  if (rest) {
    transcript::attach_pending_turn(prompt, match, std::move(*rest), input.partition.owner());
  } else {
    prompt.warnings.emplace_back(transcript::kUnclearOffsets);
  }
  return prompt;
}

Prompt PromptBuilder::Impl::build(const Conversation& conversation,
                                  const std::vector<Message>& messages, const Partition& partition,
                                  const chat::OrderTraits& order,
                                  ChatTemplate::ToolFormat tool_format) {
  transcript::NormalizedMessages normalized = transcript::normalize_messages(messages, order);
  const auto variables =
      transcript::Variables::of(conversation, syntax.think, efforts, switches_only_header);
  PromptInput input{{.messages = std::move(normalized.messages),
                     .tools = conversation.tools,
                     .template_variables = variables.for_template,
                     .add_generation_prompt = conversation.add_generation_prompt,
                     .reply_start = conversation.reply_start},
                    variables,
                    std::move(normalized.warnings),
                    tool_format,
                    partition};
  Prompt prompt = mode == Mode::append ? from_transcript(input, input.conversation.messages.size())
                                       : from_template(input);
  std::set<std::size_t> sampled;
  for (const auto& [index, reply] : input.echoes) sampled.insert(index);
  transcript::place_pictures(prompt, input.conversation.messages, sampled);
  prompt.has_effort = variables.has_effort;
  prompt.conversation.messages = messages;
  prompt.conversation.add_generation_prompt = conversation.add_generation_prompt;
  transcript::map_to_request(prompt, normalized.indices, input);
  return prompt;
}

/// A client sends its history again with every turn, so a refusal would be for good. Trials
/// cannot foresee all that a template refuses; questions and replies in alternation are what each
/// one takes.
Prompt PromptBuilder::Impl::build_or_simplify(const Conversation& conversation,
                                              const std::vector<Message>& messages,
                                              const Partition& partition) {
  using ToolFormat = ChatTemplate::ToolFormat;
  try {
    return build(conversation, messages, partition, traits.order, ToolFormat::native);
  } catch (const Error& refusal) {
    const auto* fault = dynamic_cast<const jinja::Fault*>(&refusal);
    if (fault != nullptr && fault->cause == jinja::Fault::Cause::limit) throw;
    auto plainest = chat::OrderTraits::alternating();
    plainest.takes_system = traits.order.takes_system && !traits.order.system_needs_question_last;
    try {
      Prompt prompt = build(conversation, messages, partition, plainest, ToolFormat::hermes);
      prompt.warnings.push_back(fmt::format(
          "the history is given as plain questions and replies, since {}", refusal.what()));
      return prompt;
    } catch (const Error&) {
      // The first refusal is the one about what the client sent.
    }
    throw;
  }
}

PromptBuilder::PromptBuilder(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                             const Options& options)
    : impl_(std::make_unique<Impl>(chat_template, tokenizer, options)) {
  if (impl_->traits.append_only || options.model.empty()) return;
  const bool append = options.mode == Mode::append;
  log::info(fmt::format("the chat template of {} is not append-only: it rewrites earlier turns; {}",
                        quote(options.model),
                        append ? "history.render = \"append\" keeps them as they were"
                               : "with history.render = \"template\" they are read again"));
}

PromptBuilder::~PromptBuilder() = default;

Prompt PromptBuilder::render(const Conversation& conversation, const Partition& partition) const {
  std::vector<Message> messages = conversation.messages;
  std::vector<std::string> warnings;
  if (transcript::drop_unshown_pictures(messages, impl_->picture_marks)) {
    warnings.emplace_back("a picture that the chat template cannot show is left out of the prompt");
  }
  transcript::order_results(messages);
  Prompt prompt = impl_->build_or_simplify(conversation, messages, partition);
  prompt.warnings.insert(prompt.warnings.begin(), warnings.begin(), warnings.end());
  return prompt;
}

void PromptBuilder::remember(const PendingTurn& pending, std::string_view text,
                             std::span<const Token> tokens, const ParsedReply* parsed) {
  const Tokenizer& tokenizer = impl_->tokenizer;
  Segment reply{.tokens = pending.rest.header, .starts = {0}};
  reply.tokens.insert(reply.tokens.end(), tokens.begin(), tokens.end());
  reply.replayed = static_cast<std::uint32_t>(tokens.size());
  const std::string more =
      transcript::bytes_after(tokenizer, impl_->syntax.marker_tokens, tokens, text);
  for (const Token token : tokenizer.encode({more, {{0, more.size()}}})) {
    reply.tokens.push_back(token);
  }
  const std::string whole = pending.reply_start + std::string(text);
  reply.said = parsed != nullptr
                   ? Message{Role::assistant, parsed->content, parsed->reasoning, parsed->calls}
                   : Message{Role::assistant, whole};
  const bool calls = parsed != nullptr && !(parsed->calls.empty() && parsed->abandoned.empty() &&
                                            impl_->syntax.is_plain_text());
  const std::vector<Key> forms = calls ? transcript::call_forms(*parsed, pending.tools)
                                       : transcript::text_forms(whole, pending.think);

  // Another request may have added some of these segments meanwhile, and others after them.
  std::unique_lock lock(impl_->saving);
  transcript::TranscriptCursor cursor = pending.cursor;
  const std::vector<Segment>& segments = pending.rest.segments;
  auto fresh = segments.begin();
  for (; fresh != segments.end(); ++fresh) {
    const Segment* known = cursor.peek(fresh->messages);
    if (known == nullptr || *known != *fresh) break;
    cursor.follow();
  }
  if (fresh != segments.end()) cursor.extend({fresh, segments.end()});
  transcript::remember_opening_tools(cursor, pending.openings, pending.opening_tools);
  cursor.save(forms, reply, pending.snapshot, pending.owner);
  lock.unlock();
  if (impl_->durable) impl_->store.await_writes();
}

}  // namespace reprise
