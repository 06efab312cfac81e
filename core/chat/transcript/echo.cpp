#include "core/chat/transcript/echo.hpp"

#include <algorithm>

#include "core/chat/transcript/canonical.hpp"
#include "core/lib/base/unicode.hpp"

namespace reprise::transcript {
namespace {

/// In a longer list, only the last call is tried as the abandoned one.
constexpr std::size_t kMaxCallsTried = 16;

using Calls = std::vector<std::string>;

Key form(std::string_view reasoning, std::string_view answer, const Calls& calls = {}) {
  KeyBuilder key("reprise echo");
  key.text(trim(reasoning)).text(trim(answer));
  for (const std::string& part : calls) key.text(part);
  return key.finish();
}

/// Each call's name and then its arguments. Ids are the protocol's, and do not count.
Calls reduce(const std::vector<ToolCall>& calls, const reply::ToolSchemas& tools, LineEnds ends) {
  Calls parts;
  for (const ToolCall& call : calls) {
    parts.push_back(call.name);
    parts.push_back(canonical_arguments(call.arguments, tools.parameters(call.name), ends));
  }
  return parts;
}

Calls tagged(Calls calls, const std::string& tag) {
  calls.push_back(tag);
  return calls;
}

/// A client may keep the start of an abandoned call, with whatever arguments it made of it.
Calls with_abandoned(Calls complete, const std::string& name) {
  return tagged(std::move(complete), "abandoned " + name);
}

struct Thought {
  std::string_view reasoning;
  std::string_view answer;
  bool closed = false;
};

Thought split_thought(std::string_view text, const ThinkSyntax& think) {
  text = trim(text);
  if (text.starts_with(think.open)) text.remove_prefix(think.open.size());
  const std::size_t end = text.find(think.close);
  if (end == text.npos) return {text, ""};
  return {text.substr(0, end), text.substr(end + think.close.size()), true};
}

/// The bytes that become one U+FFFD: the longest start of a character, or else one byte.
std::size_t broken_length(std::string_view bytes) {
  Utf8Recognizer recognizer;
  std::size_t length = 0;
  while (length < bytes.size() && recognizer.push(bytes[length])) ++length;
  return std::max<std::size_t>(length, 1);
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

std::vector<Key> text_forms(std::string_view text, const ThinkSyntax& think) {
  if (think.start != ThinkSyntax::Start::inside && !trim(text).starts_with(think.open)) {
    return {form("", text)};
  }
  const Thought thought = split_thought(text, think);
  std::vector<Key> forms{form("", thought.answer)};
  if (!trim(thought.reasoning).empty()) forms.push_back(form(thought.reasoning, thought.answer));
  if (!thought.closed && !trim(text).empty()) forms.push_back(form("", text));
  return forms;
}

std::vector<Key> call_forms(const ParsedReply& reply, std::span<const std::string> tools) {
  const reply::ToolSchemas schemas(tools);
  std::vector<Calls> spellings{reduce(reply.calls, schemas, LineEnds::as_written)};
  // Only a reply that has trailing spaces gets this form, so adding some is an edit.
  const Calls trimmed = reduce(reply.calls, schemas, LineEnds::trimmed);
  if (trimmed != spellings.front()) spellings.push_back(tagged(trimmed, "trimmed"));
  if (!reply.abandoned.empty()) {
    spellings.push_back(with_abandoned(spellings.front(), reply.abandoned.back()));
  }
  std::vector<Key> forms;
  for (const Calls& calls : spellings) {
    forms.push_back(form("", reply.content, calls));
    if (!trim(reply.reasoning).empty())
      forms.push_back(form(reply.reasoning, reply.content, calls));
  }
  return forms;
}

std::vector<Key> echo_forms(const Message& message, const ThinkSyntax& think,
                            std::span<const std::string> tools) {
  if (message.role != Role::assistant) return {};
  const std::vector<ToolCall>& made = message.tool_calls;
  const reply::ToolSchemas schemas(made.empty() ? tools.first(0) : tools);
  std::vector<Calls> spellings{reduce(made, schemas, LineEnds::as_written)};
  if (!made.empty()) {
    spellings.push_back(tagged(reduce(made, schemas, LineEnds::trimmed), "trimmed"));
  }
  // An abandoned call's text is in the content.
  const std::size_t first = made.size() > kMaxCallsTried ? made.size() - 1 : 0;
  for (std::size_t index = first; index < made.size() && !message.content.empty(); ++index) {
    Calls others = spellings.front();
    others.erase(others.begin() + 2 * index, others.begin() + 2 * index + 2);
    spellings.push_back(with_abandoned(std::move(others), made[index].name));
  }
  const Thought thought = split_thought(message.content, think);
  std::vector<Key> forms;
  for (const Calls& calls : spellings) {
    forms.push_back(form(message.reasoning, message.content, calls));
    if (message.reasoning.empty() && thought.closed) {
      forms.push_back(form(thought.reasoning, thought.answer, calls));
    }
  }
  return forms;
}

std::optional<std::string> closer_after_calls(const std::string& closer, const ReplySyntax& syntax,
                                              const Tokenizer& tokenizer) {
  const CallSyntax& calls = syntax.calls;
  if (calls.body == CallSyntax::Body::none) {
    // Whatever a call looks like, a token that never shows in a reply is no part of one.
    for (const Token token : tokenizer.encode({closer})) {
      if (!syntax.has_reader || !tokenizer.shown(token, syntax.marker_tokens).empty()) continue;
      const std::size_t place = closer.find(tokenizer.piece(token));
      if (place != std::string::npos) return closer.substr(place);
    }
    return {};
  }
  const std::string end = calls.close.empty() ? "}" : calls.close;
  const std::size_t place = closer.rfind(end);
  if (place != std::string::npos) return closer.substr(place + end.size());
  // The last brace of the arguments is the client's text, and not the template's.
  return calls.after_arguments.empty() ? std::optional(closer) : std::nullopt;
}

std::string bytes_after(const Tokenizer& tokenizer, std::span<const Token> markers,
                        std::span<const Token> tokens, std::string_view text) {
  std::string sampled;
  for (const Token token : tokens) sampled += tokenizer.shown(token, markers);
  for (std::string_view rest = sampled; !rest.empty();) {
    const Character character = first_character(rest);
    const bool whole = character.code >= 0;
    const std::string_view bytes = rest.substr(0, whole ? character.bytes : broken_length(rest));
    const std::string_view shown = whole || text.starts_with(rest) ? bytes : kReplacementCharacter;
    if (!text.starts_with(shown)) return "";
    text.remove_prefix(shown.size());
    rest.remove_prefix(bytes.size());
  }
  return std::string(text);
}

}  // namespace reprise::transcript
