#include "core/chat/transcript/reply_start.hpp"

#include <algorithm>

#include "core/chat/reply/bytes.hpp"
#include "core/chat/transcript/echo.hpp"

namespace reprise::transcript {

ReplyStart ReplyStart::spell(const Message& message, const ThinkSyntax& think,
                             const Tokenizer& tokenizer) {
  using Start = ThinkSyntax::Start;
  PromptText prompt;
  const auto add_literal = [&](std::string_view words) {
    prompt.literal.push_back({prompt.text.size(), prompt.text.size() + words.size()});
    prompt.text += words;
  };
  std::string_view content = message.content;
  const bool may_reason =
      think.start == Start::inside || (think.known && think.start != Start::closed);
  const bool opens_block = may_reason && trim_start(content).starts_with(think.open);
  if (opens_block) {
    content = trim_start(content).substr(think.open.size());
    if (think.start == Start::inside) content = trim_start(content);
    if (think.start != Start::inside) prompt.text = think.open;
  } else if (may_reason && (think.start == Start::inside || !message.reasoning.empty())) {
    if (think.start != Start::inside) prompt.text = think.before_reasoning;
    add_literal(message.reasoning);
    if (!content.empty()) prompt.text += think.after_reasoning;
  } else if (may_reason && !content.empty()) {
    prompt.text = think.empty_block;
  }
  if (!content.empty() && !opens_block) prompt.text += think.before_text;
  add_literal(content);
  return {prompt.text, tokenizer.encode(prompt)};
}

std::optional<ReplyStart> ReplyStart::recall(const Message& message, TranscriptCursor& cursor,
                                             std::span<const Token> header,
                                             const ReplySyntax& syntax,
                                             const Tokenizer& tokenizer) {
  if (message.content.empty() && message.reasoning.empty()) return {};
  const std::string& last = message.content.empty() ? message.reasoning : message.content;
  for (const Key& form : echo_forms(message, syntax.think, {})) {
    const std::optional<Segment> reply = cursor.find_reply(form);
    // An echo may lack white space at its end, which the model would then not write again.
    if (!reply || !reply->said || reply->said->content != message.content) continue;
    const auto [past_header, rest] = std::ranges::mismatch(header, reply->tokens);
    if (past_header != header.end()) continue;
    ReplyStart reply_start{"", {rest, reply->tokens.end()}, reply->replayed};
    for (const Token token : reply_start.tokens)
      reply_start.text += tokenizer.shown(token, syntax.marker_tokens);
    if (reply_start.text.ends_with(last)) return reply_start;
  }
  return {};
}

std::string reply_start_to_read(const std::string& text, std::span<const Token> tokens,
                                const ReplySyntax& syntax, const Tokenizer& tokenizer) {
  if (syntax.exact_tokens.empty()) return text;
  std::string bytes;
  for (const Token token : tokens) {
    if (syntax.find_exact(token) != nullptr) bytes += reply::kTokenFlag;
    bytes += tokenizer.shown(token, syntax.marker_tokens);
  }
  return bytes;
}

}  // namespace reprise::transcript
