#include "core/text/history/echo.hpp"

#include <algorithm>

#include "core/text/tokenizer/unicode.hpp"

namespace reprise::history {
namespace {

constexpr std::string_view kOpen = "<think>";
constexpr std::string_view kClose = "</think>";
constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

Key form(std::string_view reasoning, std::string_view answer) {
  return KeyBuilder("reprise echo").text(trim(reasoning)).text(trim(answer)).finish();
}

struct Thought {
  std::string_view reasoning;
  std::string_view answer;
  bool closed = false;
};

Thought split_thought(std::string_view text) {
  text = trim(text);
  if (text.starts_with(kOpen)) text.remove_prefix(kOpen.size());
  const std::size_t end = text.find(kClose);
  if (end == text.npos) return {text, ""};
  return {text.substr(0, end), text.substr(end + kClose.size()), true};
}

/// The bytes that become one U+FFFD: the longest start of a character, or else one byte.
std::size_t broken_length(std::string_view bytes) {
  for (std::size_t length = std::min<std::size_t>(bytes.size(), 3); length > 1; --length) {
    const std::string padded = std::string(bytes.substr(0, length)) + "\x80\x80";
    if (first_character(padded).bytes > length) return length;
  }
  return 1;
}

}  // namespace

std::string_view trim(std::string_view text) {
  while (!text.empty() && is_white_space(first_character(text).code)) {
    text.remove_prefix(first_character(text).bytes);
  }
  while (!text.empty() && is_white_space(last_character(text).code)) {
    text.remove_suffix(last_character(text).bytes);
  }
  return text;
}

std::vector<Key> reply_forms(std::string_view header, std::string_view text) {
  if (!trim(header).ends_with(kOpen) && !trim(text).starts_with(kOpen)) return {form("", text)};
  const Thought thought = split_thought(text);
  std::vector<Key> forms{form("", thought.answer)};
  if (!trim(thought.reasoning).empty()) forms.push_back(form(thought.reasoning, thought.answer));
  if (!thought.closed && !trim(text).empty()) forms.push_back(form("", text));
  return forms;
}

std::vector<Key> echo_forms(const Message& message) {
  if (message.role != Role::assistant || !message.tool_calls.empty() || !message.name.empty()) {
    return {};
  }
  std::vector<Key> forms{form(message.reasoning, message.content)};
  const Thought thought = split_thought(message.content);
  if (message.reasoning.empty() && thought.closed) {
    forms.push_back(form(thought.reasoning, thought.answer));
  }
  return forms;
}

std::string bytes_after(const Tokenizer& tokenizer, std::span<const Token> tokens,
                        std::string_view text) {
  std::string sampled;
  for (const Token token : tokens) {
    if (!tokenizer.is_control(token)) sampled += tokenizer.piece(token);
  }
  for (std::string_view rest = sampled; !rest.empty();) {
    const Character character = first_character(rest);
    const bool whole = character.code >= 0;
    const std::string_view bytes = rest.substr(0, whole ? character.bytes : broken_length(rest));
    const std::string_view shown = whole || text.starts_with(rest) ? bytes : kReplacement;
    if (!text.starts_with(shown)) return "";
    text.remove_prefix(shown.size());
    rest.remove_prefix(bytes.size());
  }
  return std::string(text);
}

}  // namespace reprise::history
