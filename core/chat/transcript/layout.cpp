#include "core/chat/transcript/layout.hpp"

#include <algorithm>
#include <utility>

#include "core/chat/transcript/echo.hpp"
#include "core/lib/base/error.hpp"

namespace reprise::transcript {
namespace {

using Span = PromptText::Span;
/// For each message, and for the end: where it starts, or std::string::npos.
using Starts = std::vector<std::size_t>;

constexpr std::size_t kMaxLostContents = 8;  // Each is a search of the whole prompt.

auto first_span_past(const PromptText& prompt, std::size_t byte) {
  return std::ranges::upper_bound(prompt.literal, byte, {}, &Span::end);
}

/// The template's own text is searched, so nothing that a client writes can pass for a seam.
bool is_own(const PromptText& prompt, std::size_t begin, std::size_t size) {
  const auto span = first_span_past(prompt, begin);
  return span == prompt.literal.end() || span->begin >= begin + size;
}

std::size_t find_own(const PromptText& prompt, const std::string& text, std::size_t from) {
  std::size_t place = prompt.text.find(text, from);
  while (place != std::string::npos && !is_own(prompt, place, text.size())) {
    place = prompt.text.find(text, first_span_past(prompt, place)->end);
  }
  return place;
}

/// The last place at which `text` ends no later than `end`.
std::size_t rfind_own(const PromptText& prompt, const std::string& text, std::size_t end) {
  while (true) {
    const std::size_t place = std::string_view(prompt.text).substr(0, end).rfind(text);
    if (place == std::string::npos || is_own(prompt, place, text.size())) return place;
    end = place + text.size() - 1;
  }
}

/// The earliest places at which these seams follow each other; empty if there are none.
std::optional<Starts> earliest(const Conversation& conversation, const PromptText& prompt,
                               const std::vector<const Seam*>& seams) {
  const auto& messages = conversation.messages;
  const auto question = std::ranges::find(messages, Role::user, &Message::role);
  Starts starts(seams.size(), std::string::npos);
  std::size_t from = 0;
  for (std::size_t index = 0; index < seams.size(); ++index) {
    if (index > 0 && messages.begin() + (index - 1) == question) {
      // A system prompt of the template's own may be closed just like this message.
      const std::size_t content = prompt.text.find(trim(question->content), from);
      if (content != std::string::npos) from = content;
    }
    const Seam* seam = seams[index];
    if (seam == nullptr) continue;
    const std::size_t place = find_own(prompt, seam->closer + seam->header, from);
    if (place == std::string::npos) return {};
    starts[index] = place + seam->closer.size();
    from = starts[index] + seam->header.size();
  }
  return starts;
}

/// A seam is certain if it is also the latest that leaves room for the seams after it.
std::vector<bool> certain(const PromptText& prompt, const std::vector<const Seam*>& seams,
                          const Starts& starts) {
  std::vector<bool> result(seams.size(), false);
  std::size_t end = prompt.text.size();
  for (std::size_t index = seams.size(); index-- > 0;) {
    const Seam* seam = seams[index];
    if (seam == nullptr) continue;
    end = rfind_own(prompt, seam->closer + seam->header, end);
    result[index] = end + seam->closer.size() == starts[index];
  }
  return result;
}

/// A template may open with a system prompt of its own, or refuse a trial without a user.
void find_first_user(const Seams& seams, const Conversation& conversation, const PromptText& prompt,
                     Starts& starts) {
  const auto& messages = conversation.messages;
  const std::size_t index = messages.front().role == Role::system ? 1 : 0;
  const Seam* seam =
      seams.between(Seams::Ending::assistant, Role::user, !conversation.tools.empty());
  if (index == messages.size() || messages[index].role != Role::user ||
      starts[index] != std::string::npos || seam == nullptr) {
    return;
  }
  const std::size_t place = find_own(prompt, seam->header, 0);
  if (place < *std::min_element(starts.begin() + index, starts.end())) starts[index] = place;
}

/// With no seams, a message still starts no earlier than where the content before it ends.
Starts after_contents(const Conversation& conversation, const PromptText& prompt) {
  Starts starts{0};
  std::size_t lost = 0;
  for (const Message& message : conversation.messages) {
    const std::string_view content = trim(message.content);
    const std::size_t from = starts.back();
    const auto span = first_span_past(prompt, from);
    std::size_t place = std::string::npos;
    if (!content.empty() && span != prompt.literal.end() && lost < kMaxLostContents) {
      place = prompt.text.find(content, std::max(from, span->begin));
      if (place == std::string::npos) ++lost;
    }
    starts.push_back(place == std::string::npos ? from : place + content.size());
  }
  return starts;
}

std::size_t end_of_messages(const ChatTemplate& chat_template, Conversation conversation,
                            const PromptText& prompt) {
  if (!conversation.add_generation_prompt) return prompt.text.size();
  conversation.add_generation_prompt = false;
  try {
    const std::string alone = chat_template.render(conversation).prompt.text;
    return std::ranges::mismatch(prompt.text, alone).in1 - prompt.text.begin();
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace

bool starts_turn(const Conversation& conversation, std::size_t index) {
  const auto& messages = conversation.messages;
  return index == 0 || index == messages.size() || messages[index].role == Role::assistant ||
         messages[index - 1].role == Role::assistant;
}

std::size_t end_of_turn(const Conversation& conversation, std::size_t first) {
  while (!starts_turn(conversation, ++first)) {
  }
  return first;
}

Key digest(std::span<const Message> messages) {
  KeyBuilder key("reprise history messages");
  for (const Message& message : messages) {
    key.text(role_name(message.role)).text(message.content).text(message.reasoning);
    key.text(message.tool_call_id).text(message.name).number(message.tool_calls.size());
    for (const ToolCall& call : message.tool_calls) {
      key.text(call.id).text(call.name).text(call.arguments);
    }
    key.number(message.pictures.size());
    for (const MessagePicture& picture : message.pictures) key.number(picture.at);
  }
  return key.finish();
}

Key context_of(const Seam& seam, const PromptText& text) {
  KeyBuilder context("reprise history context");
  context.text(seam.closer);
  for (const Span& span : text.literal) {
    context.bytes(std::as_bytes(std::span(text.text).subspan(span.begin, span.end - span.begin)));
  }
  return context.finish();
}

Layout lay_out(const ChatTemplate& chat_template, const Seams& seams,
               const Conversation& conversation, const PromptText& prompt) {
  const std::size_t count = conversation.messages.size();
  if (count == 0) return {{0}};
  std::vector<const Seam*> wanted(count + 1, nullptr);
  for (std::size_t index = 0; index < count; ++index) {
    wanted[index + 1] = seams.after(conversation, index, !conversation.tools.empty());
  }
  std::optional<Starts> found = earliest(conversation, prompt, wanted);
  if (!found) {
    // Such as when the template skips an empty system prompt.
    for (std::size_t index = 0; index < count; ++index) {
      if (!starts_turn(conversation, index)) wanted[index] = nullptr;
    }
    found = earliest(conversation, prompt, wanted);
  }
  if (std::ranges::count(wanted, nullptr) == std::ssize(wanted) && count > 1) found.reset();

  Layout layout{found ? *found : after_contents(conversation, prompt), found.has_value()};
  std::vector<bool> sure(count + 1, false);
  if (found) sure = certain(prompt, wanted, *found);
  const std::size_t last_cut = conversation.add_generation_prompt ? count : count - 1;
  for (std::size_t index = 1; index <= last_cut; ++index) {
    if (starts_turn(conversation, index) && !sure[index]) layout.exact = false;
  }
  if (!sure[count]) layout.starts[count] = end_of_messages(chat_template, conversation, prompt);
  if (found) find_first_user(seams, conversation, prompt, layout.starts);
  std::size_t previous = 0;
  for (std::size_t& start : layout.starts) {
    previous = start = start == std::string::npos ? previous : std::max(start, previous);
  }
  return layout;
}

PromptText slice(const PromptText& prompt, std::size_t begin, std::size_t end) {
  PromptText part{prompt.text.substr(begin, end - begin)};
  for (auto span = first_span_past(prompt, begin);
       span != prompt.literal.end() && span->begin < end; ++span) {
    part.literal.push_back(
        {std::max(span->begin, begin) - begin, std::min(span->end, end) - begin});
  }
  return part;
}

Encoded encode_with_places(const Tokenizer& tokenizer, const PromptText& prompt,
                           std::vector<std::size_t> bytes) {
  Encoded encoded{tokenizer.encode(prompt)};
  const std::string spelled = spell(tokenizer, encoded.tokens);
  if (spelled != prompt.text) {
    // The tokenizer has normalized or dropped something, so each part is measured as it spells it.
    std::string parts;
    std::size_t begin = 0;
    const auto add_part = [&](std::size_t end) {
      parts += spell(tokenizer, tokenizer.encode(slice(prompt, std::exchange(begin, end), end)));
      return parts.size();
    };
    for (std::size_t& byte : bytes) byte = add_part(byte);
    add_part(prompt.text.size());
    encoded.exact = parts == spelled;
  }
  std::uint32_t token = 0;
  std::size_t token_start = 0;
  for (const std::size_t byte : bytes) {
    for (; token < encoded.tokens.size(); ++token) {
      const std::size_t size = tokenizer.piece(encoded.tokens[token]).size();
      if (token_start + size > byte) break;
      token_start += size;
    }
    encoded.places.push_back({token, spelled.substr(token_start, byte - token_start)});
  }
  return encoded;
}

std::string spell(const Tokenizer& tokenizer, std::span<const Token> tokens) {
  std::string text;
  for (const Token token : tokens) text += tokenizer.piece(token);
  return text;
}

}  // namespace reprise::transcript
