#include "core/chat/transcript/message_offsets.hpp"

#include <algorithm>
#include <optional>

#include "core/chat/transcript/echo.hpp"
#include "core/chat/transcript/segment.hpp"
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

bool is_template_text(const PromptText& prompt, std::size_t begin, std::size_t size) {
  const auto span = first_span_past(prompt, begin);
  return span == prompt.literal.end() || span->begin >= begin + size;
}

std::size_t find_in_template_text(const PromptText& prompt, const std::string& text,
                                  std::size_t from) {
  std::size_t place = prompt.text.find(text, from);
  while (place != std::string::npos && !is_template_text(prompt, place, text.size())) {
    place = prompt.text.find(text, first_span_past(prompt, place)->end);
  }
  return place;
}

/// The last place at which `text` ends no later than `end`.
std::size_t rfind_in_template_text(const PromptText& prompt, const std::string& text,
                                   std::size_t end) {
  while (true) {
    const std::size_t place = std::string_view(prompt.text).substr(0, end).rfind(text);
    if (place == std::string::npos || is_template_text(prompt, place, text.size())) return place;
    end = place + text.size() - 1;
  }
}

/// The earliest places at which these delimiters follow each other; empty if there are none.
std::optional<Starts> find_earliest(const Conversation& conversation, const PromptText& prompt,
                                    const std::vector<const chat::MessageDelimiter*>& delimiters) {
  const auto& messages = conversation.messages;
  const auto question = std::ranges::find(messages, Role::user, &Message::role);
  Starts starts(delimiters.size(), std::string::npos);
  std::size_t from = 0;
  for (std::size_t index = 0; index < delimiters.size(); ++index) {
    if (index > 0 && messages.begin() + (index - 1) == question) {
      // A system prompt of the template's own may be closed just like this message.
      const std::size_t content = prompt.text.find(transcript::trim(question->content), from);
      if (content != std::string::npos) from = content;
    }
    const chat::MessageDelimiter* delimiter = delimiters[index];
    if (delimiter == nullptr) continue;
    const std::size_t place =
        find_in_template_text(prompt, delimiter->closer + delimiter->header, from);
    if (place == std::string::npos) return {};
    starts[index] = place + delimiter->closer.size();
    from = starts[index] + delimiter->header.size();
  }
  return starts;
}

/// A template may write a reply's first words as a message of their own, and so repeat the
/// delimiter within the reply. Returns whether `stretch` has those words.
bool has_first_words(std::string_view stretch, const Message& reply) {
  if (reply.role != Role::assistant) return false;
  const bool starts_with_text = reply.reasoning.empty() && !reply.tool_calls.empty();
  const std::string_view words =
      transcript::trim(starts_with_text ? reply.content : reply.reasoning);
  return !words.empty() && stretch.find(words) != stretch.npos;
}

/// A delimiter is certain if it is also the latest that leaves room for the delimiters after it.
std::vector<bool> find_certain(const Conversation& conversation, const PromptText& prompt,
                               const std::vector<const chat::MessageDelimiter*>& delimiters,
                               const Starts& starts) {
  std::vector<bool> result(delimiters.size(), false);
  std::size_t end = prompt.text.size();
  for (std::size_t index = delimiters.size(); index-- > 0;) {
    const chat::MessageDelimiter* delimiter = delimiters[index];
    if (delimiter == nullptr) continue;
    const std::string text = delimiter->closer + delimiter->header;
    const std::size_t earliest = starts[index] - delimiter->closer.size();
    end = rfind_in_template_text(prompt, text, end);
    if (end != earliest && index < conversation.messages.size() &&
        rfind_in_template_text(prompt, text, end) == earliest &&
        has_first_words(std::string_view(prompt.text).substr(earliest, end - earliest),
                        conversation.messages[index])) {
      end = earliest;
    }
    result[index] = end == earliest;
  }
  return result;
}

/// A template may open with a system prompt of its own, or refuse a trial without a user.
void find_first_user(const chat::MessageDelimiters& delimiters, const Conversation& conversation,
                     const PromptText& prompt, Starts& starts) {
  const auto& messages = conversation.messages;
  const std::size_t index = messages.front().role == Role::system ? 1 : 0;
  const chat::MessageDelimiter* delimiter = delimiters.between(
      chat::MessageDelimiters::Kind::assistant, Role::user, !conversation.tools.empty());
  if (index == messages.size() || messages[index].role != Role::user ||
      starts[index] != std::string::npos || delimiter == nullptr) {
    return;
  }
  const std::size_t place = find_in_template_text(prompt, delimiter->header, 0);
  if (place < *std::min_element(starts.begin() + index, starts.end())) starts[index] = place;
}

/// With no delimiters, a message still starts no earlier than where the content before it ends.
Starts after_contents(const Conversation& conversation, const PromptText& prompt) {
  Starts starts{0};
  std::size_t lost = 0;
  for (const Message& message : conversation.messages) {
    const std::string_view content = transcript::trim(message.content);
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

MessageOffsets find_message_offsets(const ChatTemplate& chat_template,
                                    const chat::MessageDelimiters& delimiters,
                                    const Conversation& conversation, const PromptText& prompt) {
  const std::size_t count = conversation.messages.size();
  if (count == 0) return {{0}};
  std::vector<const chat::MessageDelimiter*> wanted(count + 1, nullptr);
  for (std::size_t index = 0; index < count; ++index) {
    wanted[index + 1] = delimiters.after(conversation, index, !conversation.tools.empty());
  }
  std::optional<Starts> found = find_earliest(conversation, prompt, wanted);
  if (!found) {
    // Such as when the template skips an empty system prompt.
    for (std::size_t index = 0; index < count; ++index) {
      if (!starts_segment(conversation, index)) wanted[index] = nullptr;
    }
    found = find_earliest(conversation, prompt, wanted);
  }
  if (std::ranges::count(wanted, nullptr) == std::ssize(wanted) && count > 1) found.reset();

  MessageOffsets offsets{found ? *found : after_contents(conversation, prompt), found.has_value()};
  std::vector<bool> sure(count + 1, false);
  if (found) sure = find_certain(conversation, prompt, wanted, *found);
  const std::size_t last_cut = conversation.add_generation_prompt ? count : count - 1;
  for (std::size_t index = 1; index <= last_cut; ++index) {
    if (starts_segment(conversation, index) && !sure[index]) offsets.exact = false;
  }
  if (!sure[count]) offsets.starts[count] = end_of_messages(chat_template, conversation, prompt);
  if (found) find_first_user(delimiters, conversation, prompt, offsets.starts);
  std::size_t previous = 0;
  for (std::size_t& start : offsets.starts) {
    previous = start = start == std::string::npos ? previous : std::max(start, previous);
  }
  return offsets;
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

}  // namespace reprise::transcript
