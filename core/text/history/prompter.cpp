#include "core/text/history/prompter.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text/chat/reply_syntax.hpp"
#include "core/text/history/echo.hpp"
#include "core/text/history/layout.hpp"
#include "core/text/history/trail.hpp"

namespace reprise {

struct PendingTurn {
  history::Trail trail;       ///< Up to the last turn that was known.
  history::Record fresh;      ///< The turns after that.
  std::vector<Token> header;  ///< The rest of the prompt, which opens the reply.
};

namespace history {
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

Key root_of(const Key& identity, const Conversation& conversation) {
  KeyBuilder key("reprise history root");
  key.key(identity).text(conversation.template_variables);
  for (const std::string& tool : conversation.tools) key.text(tool);
  return key.finish();
}

Key digest(std::span<const Message> messages) {
  KeyBuilder key("reprise history messages");
  for (const Message& message : messages) {
    key.text(role_name(message.role)).text(message.content).text(message.reasoning);
    key.text(message.tool_call_id).text(message.name).number(message.tool_calls.size());
    for (const ToolCall& call : message.tool_calls) {
      key.text(call.id).text(call.name).text(call.arguments);
    }
  }
  return key.finish();
}

/// Adds the closer, less the control tokens at its start that the model has written itself.
void close_reply(const Tokenizer& tokenizer, const std::string& closer, Turn& reply) {
  const std::vector<Token> tokens = tokenizer.encode({closer});
  const auto text = std::ranges::find_if_not(
      tokens, [&](const Token token) { return tokenizer.is_control(token); });
  auto written = std::min<std::ptrdiff_t>(text - tokens.begin(), reply.replayed);
  while (!std::equal(reply.tokens.end() - written, reply.tokens.end(), tokens.begin())) --written;
  reply.tokens.insert(reply.tokens.end(), tokens.begin() + written, tokens.end());
}

/// Makes one prompt: recorded turns for as long as there are any, then the template's own text.
class Splice {
 public:
  Splice(const Tokenizer& tokenizer, const Seams& seams, const Conversation& conversation,
         RenderedPrompt rendered, Layout layout)
      : tokenizer_(tokenizer),
        seams_(seams),
        conversation_(conversation),
        text_(std::move(rendered.prompt)),
        starts_(std::move(layout.starts)),
        prompt_{.warnings = std::move(rendered.warnings), .conversation = conversation} {}

  Prompt from_template() && {
    add_rest();
    return std::move(prompt_);
  }

  Prompt along(Trail trail) && {
    // An opening alone is a new conversation, which gets today's date and not an earlier one's.
    if (end_of_turn(0) < count()) {
      while (done_ < count() && (add_recorded(trail) || add_echo(trail))) {
      }
    }
    if (!trail.loss().empty() && done_ < count()) {
      prompt_.warnings.push_back(fmt::format(
          "the record of an earlier turn is lost ({}), so message {} and those after it are as the "
          "template renders them",
          trail.loss(), done_));
    }
    const Encoded rest = add_rest();
    if (conversation_.add_generation_prompt) keep(std::move(trail), rest);
    return std::move(prompt_);
  }

 private:
  std::size_t count() const { return conversation_.messages.size(); }

  std::size_t end_of_turn(std::size_t first) const {
    while (!starts_turn(conversation_, ++first)) {
    }
    return first;
  }

  std::size_t first_byte(std::size_t message) const { return message == 0 ? 0 : starts_[message]; }

  /// The template may rewrite what the assistant said, and its own words. If it moves the request's
  /// other text between turns, old and new turns together would lose that text or repeat it.
  Turn describe(std::size_t first, const Seam& seam) const {
    const std::size_t end = end_of_turn(first);
    KeyBuilder context("reprise history context");
    context.text(seam.closer);
    if (conversation_.messages[first].role != Role::assistant) {
      const PromptText part = slice(text_, first_byte(first), starts_[end]);
      for (const PromptText::Span& span : part.literal) {
        context.bytes(
            std::as_bytes(std::span(part.text).subspan(span.begin, span.end - span.begin)));
      }
    }
    return {digest(std::span(conversation_.messages).subspan(first, end - first)),
            context.finish()};
  }

  const Seam* seam_after_turn(std::size_t first) const {
    return seams_.after(conversation_, end_of_turn(first) - 1);
  }

  bool add_recorded(Trail& trail) {
    const Seam* seam = seam_after_turn(done_);
    if (seam == nullptr) return false;
    const Turn wanted = describe(done_, *seam);
    const Turn* turn = trail.peek(wanted.messages);
    if (turn == nullptr || turn->starts.size() != end_of_turn(done_) - done_) return false;
    if (turn->context != wanted.context) {
      if (conversation_.messages[done_].role == Role::assistant) return false;
      prompt_.warnings.push_back(fmt::format(
          "the chat template has moved text into or out of message {}, so that message and those "
          "after it are as the template renders them, in spite of history.render = \"append\"",
          done_));
      return false;
    }
    add(*turn);
    trail.follow();
    return true;
  }

  bool add_echo(Trail& trail) {
    const Seam* seam = seam_after_turn(done_);
    if (seam == nullptr || !seam->whole_closer) return false;
    for (const Key& form : echo_forms(conversation_.messages[done_])) {
      const auto reply = trail.find_reply(form);
      if (!reply) continue;
      Turn turn = describe(done_, *seam);
      turn.tokens = reply->front().tokens;
      turn.starts = {0};
      turn.replayed = reply->front().replayed;
      close_reply(tokenizer_, seam->closer, turn);
      add(turn);
      // Recorded alone, so that the turns after it are found whichever way it is spelled next time,
      // and so that a later reply with the same text does not take its place.
      trail.extend({std::move(turn)});
      return true;
    }
    return false;
  }

  void add(const Turn& turn) {
    for (const std::uint32_t start : turn.starts) add_boundary(start);
    prompt_.tokens.insert(prompt_.tokens.end(), turn.tokens.begin(), turn.tokens.end());
    prompt_.replayed += turn.replayed;
    spill_ = turn.spill;
    done_ += turn.starts.size();
  }

  void add_boundary(std::uint32_t token) {
    prompt_.boundaries.push_back(static_cast<std::uint32_t>(prompt_.tokens.size()) + token);
  }

  Encoded add_rest() {
    const std::size_t begin = first_byte(done_);
    PromptText rest = slice(text_, begin, text_.text.size());
    rest.text.insert(0, spill_);
    for (auto& span : rest.literal) span = {span.begin + spill_.size(), span.end + spill_.size()};
    if (!spill_.empty()) rest.literal.insert(rest.literal.begin(), {0, spill_.size()});
    std::vector<std::size_t> bytes(starts_.begin() + done_, starts_.end());
    for (std::size_t& byte : bytes) byte = byte - begin + spill_.size();

    Encoded encoded = encode_with_places(tokenizer_, rest, std::move(bytes));
    if (done_ > 0) encoded.places.front().token = 0;
    for (const Encoded::Place& place : encoded.places) add_boundary(place.token);
    prompt_.text = spell(tokenizer_, prompt_.tokens) + rest.text;
    prompt_.tokens.insert(prompt_.tokens.end(), encoded.tokens.begin(), encoded.tokens.end());
    return encoded;
  }

  /// Cuts what the template rendered into turns.
  void keep(Trail trail, const Encoded& rest) {
    PendingTurn pending{std::move(trail)};
    std::uint32_t begin = 0;
    for (std::size_t first = done_; first < count(); first = end_of_turn(first)) {
      const Encoded::Place& end = rest.places[end_of_turn(first) - done_];
      const bool cuts_control = !end.spill.empty() && end.token < rest.tokens.size() &&
                                tokenizer_.is_control(rest.tokens[end.token]);
      if (!rest.exact || cuts_control) {
        prompt_.warnings.emplace_back(kUnclear);
        return;
      }
      Turn& turn = pending.fresh.emplace_back(describe(first, *seam_after_turn(first)));
      turn.tokens.assign(rest.tokens.begin() + begin, rest.tokens.begin() + end.token);
      for (std::size_t index = first; index < end_of_turn(first); ++index) {
        turn.starts.push_back(rest.places[index - done_].token - begin);
      }
      turn.spill = end.spill;
      begin = end.token;
    }
    pending.header.assign(rest.tokens.begin() + begin, rest.tokens.end());
    prompt_.turn = std::make_shared<const PendingTurn>(std::move(pending));
  }

  const Tokenizer& tokenizer_;
  const Seams& seams_;
  const Conversation& conversation_;
  PromptText text_;
  std::vector<std::size_t> starts_;

  Prompt prompt_;
  std::size_t done_ = 0;  ///< Messages that came from records.
  std::string spill_;     ///< Of the last of those.
};

}  // namespace
}  // namespace history

struct Prompter::Impl {
  const ChatTemplate& chat_template;
  const Tokenizer& tokenizer;
  Mode mode;
  history::Seams seams;
  Key identity;
  history::Records records;
  ReplySyntax syntax;
  std::mutex saving;
};

Prompter::Prompter(const ChatTemplate& chat_template, const Tokenizer& tokenizer, Options options)
    : impl_(new Impl{chat_template,
                     tokenizer,
                     options.mode,
                     {chat_template, tokenizer},
                     history::identity_of(chat_template, tokenizer),
                     {options.store, std::move(options.model), tokenizer.size(), options.memory},
                     {chat::discover_call_syntax(chat_template),
                      chat::discover_think_syntax(chat_template)}}) {}

Prompter::~Prompter() = default;

Prompt Prompter::render(const Conversation& conversation) const {
  RenderedPrompt rendered = impl_->chat_template.render(conversation);
  history::Layout layout =
      history::lay_out(impl_->chat_template, impl_->seams, conversation, rendered.prompt);
  const bool append = impl_->mode == Mode::append;
  const bool exact = layout.exact;
  const bool has_history =
      std::ranges::count(conversation.messages, Role::assistant, &Message::role) > 0;
  if (append && !exact && has_history) rendered.warnings.emplace_back(history::kUnclear);
  history::Splice splice(impl_->tokenizer, impl_->seams, conversation, std::move(rendered),
                         std::move(layout));
  Prompt prompt = !append || !exact
                      ? std::move(splice).from_template()
                      : std::move(splice).along(
                            {impl_->records, history::root_of(impl_->identity, conversation)});
  prompt.syntax = impl_->syntax;
  prompt.syntax.think.start = chat::start_after(prompt.text, prompt.syntax.think);
  return prompt;
}

void Prompter::remember(const PendingTurn& turn, std::string_view text,
                        std::span<const Token> tokens, const ParsedReply* /*parsed*/) {
  const Tokenizer& tokenizer = impl_->tokenizer;
  history::Turn reply{.tokens = turn.header, .starts = {0}};
  reply.tokens.insert(reply.tokens.end(), tokens.begin(), tokens.end());
  reply.replayed = static_cast<std::uint32_t>(tokens.size());
  const std::string more = history::bytes_after(tokenizer, tokens, text);
  for (const Token token : tokenizer.encode({more, {{0, more.size()}}})) {
    reply.tokens.push_back(token);
  }

  // Another request may have recorded some of these turns meanwhile, and others after them.
  const std::lock_guard lock(impl_->saving);
  history::Trail trail = turn.trail;
  auto fresh = turn.fresh.begin();
  for (; fresh != turn.fresh.end(); ++fresh) {
    const history::Turn* known = trail.peek(fresh->messages);
    if (known == nullptr || *known != *fresh) break;
    trail.follow();
  }
  if (fresh != turn.fresh.end()) trail.extend({fresh, turn.fresh.end()});
  trail.save(history::reply_forms(history::spell(tokenizer, turn.header), text), reply);
}

}  // namespace reprise
