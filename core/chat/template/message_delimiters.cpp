#include "core/chat/template/message_delimiters.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/chat/template/probes.hpp"

namespace reprise::chat {
namespace {

using Kind = MessageDelimiters::Kind;
using Messages = std::vector<Message>;
using Span = PromptText::Span;
using probe::result;

constexpr const char* kBefore = "ProbeBefore";  // The last words before the delimiter.
constexpr const char* kAfter = "ProbeAfter";    // The first words after it.

Message say(Role role, const char* text = probe::kFiller, const char* reasoning = "") {
  return {role, text, reasoning};
}

Message call(const char* name, const std::string& arguments, const char* text = "") {
  return {
      .role = Role::assistant, .content = text, .tool_calls = {{probe::kCallId, name, arguments}}};
}

std::vector<std::pair<Kind, Messages>> beginnings() {
  const Message user = say(Role::user);
  const Message assistant = say(Role::assistant);
  const std::string text_argument = fmt::format(R"({{"place": "{}"}})", kBefore);
  return {
      {Kind::first_system, {say(Role::system, kBefore)}},
      {Kind::system, {user, assistant, say(Role::system, kBefore)}},
      {Kind::user, {say(Role::user, kBefore)}},
      {Kind::user, {say(Role::system), user, assistant, say(Role::user, kBefore)}},
      {Kind::assistant, {user, say(Role::assistant, kBefore)}},
      {Kind::assistant, {user, say(Role::assistant, kBefore, "Thoughts")}},
      {Kind::calls, {user, call(probe::kToolName, text_argument, probe::kFiller)}},
      {Kind::calls, {user, call(probe::kToolName, fmt::format(R"({{"{}": 1}})", kBefore))}},
      {Kind::calls, {user, call(kBefore, "{}")}},
      {Kind::tool, {user, call(probe::kToolName, R"({"place": "Here"})"), result(kBefore)}},
  };
}

/// Each kind of message, as the newest and as an older one. The empty one is the reply's header.
std::vector<Messages> continuations() {
  const Message user = say(Role::user);
  const Message assistant = say(Role::assistant);
  const Message calling = call(kAfter, R"({"place": "Here"})");
  return {
      {},
      {say(Role::assistant, kAfter), user},
      {say(Role::assistant, kAfter, "Thoughts"), user},
      {calling, result()},
      {calling, result(), assistant, user},
      {say(Role::user, kAfter)},
      {say(Role::user, kAfter), assistant, user},
      {result(kAfter)},
      {result(kAfter), assistant, user},
      {say(Role::system, kAfter), user},
  };
}

std::size_t shared_start(std::string_view a, std::string_view b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

class DelimiterFinder {
 public:
  explicit DelimiterFinder(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  /// `alone` ends with the message before the delimiter, and `whole` goes on.
  std::optional<MessageDelimiter> find(const PromptText& alone, const PromptText& whole,
                                       bool to_reply) const {
    const std::size_t mark = std::string_view(kBefore).size();
    const std::size_t last_words = alone.text.find(kBefore);
    std::size_t begin = whole.text.find(kBefore);
    const std::size_t end = to_reply ? whole.text.size() : whole.text.find(kAfter);
    if (last_words == std::string::npos || begin == std::string::npos || end == std::string::npos ||
        end < begin)
      return {};
    begin += mark;
    const std::size_t cut = begin + closer_length(alone.text.substr(last_words + mark),
                                                  whole.text.substr(begin, end - begin));
    Span own{begin, end};
    for (const Span& span : whole.literal) {
      if (span.begin < cut) own.begin = std::clamp(span.end, own.begin, cut);
      if (span.end > cut) own.end = std::clamp(span.begin, cut, own.end);
    }
    return MessageDelimiter{whole.text.substr(own.begin, cut - own.begin),
                            whole.text.substr(cut, own.end - cut), own.begin == begin};
  }

  /// Keeps of `delimiter` only what it has in common with `other`.
  void narrow(MessageDelimiter& delimiter, const MessageDelimiter& other) const {
    delimiter.whole_closer =
        delimiter.whole_closer && other.whole_closer && delimiter.closer == other.closer;
    const auto differs = std::mismatch(delimiter.closer.rbegin(), delimiter.closer.rend(),
                                       other.closer.rbegin(), other.closer.rend());
    delimiter.closer.erase(delimiter.closer.begin(), differs.first.base());
    delimiter.header.resize(shared_tokens(delimiter.header, other.header));
  }

 private:
  std::vector<Span> controls(const std::string& text) const {
    std::vector<Span> spans;
    for (const Token token : tokenizer_.encode({text})) {
      if (!tokenizer_.is_control(token)) continue;
      const std::string_view piece = tokenizer_.piece(token);
      const std::size_t begin = text.find(piece, spans.empty() ? 0 : spans.back().end);
      if (begin != std::string::npos) spans.push_back({begin, begin + piece.size()});
    }
    return spans;
  }

  /// The length of the common start, which never ends inside a control token.
  std::size_t shared_tokens(const std::string& text, const std::string& other) const {
    const std::size_t length = shared_start(text, other);
    if (length == text.size()) return length;
    for (const Span& span : controls(text)) {
      if (span.begin < length && length < span.end) return span.begin;
    }
    return length;
  }

  /// How much of `gap` closes a message that ends with `tail` when it is the last.
  std::size_t closer_length(const std::string& tail, const std::string& gap) const {
    if (gap.starts_with(tail)) return tail.size();
    // The newest message may get some words of its own before the token that ends it.
    for (const Span& span : controls(tail)) {
      const std::size_t place = gap.find(tail.substr(span.begin));
      if (place != std::string::npos) return place + tail.size() - span.begin;
    }
    return shared_tokens(gap, tail);
  }

  const Tokenizer& tokenizer_;
};

/// With no header in common, only equal closers show that all trials cut at the same place. Those
/// of calls and of the first system message differ for good reason: they hold arguments and tools.
bool is_usable(Kind kind, const MessageDelimiter& delimiter) {
  if (!delimiter.header.empty()) return true;
  const bool varies = kind == Kind::calls || kind == Kind::first_system;
  return !delimiter.closer.empty() && (delimiter.whole_closer || varies);
}

Kind kind_of(const Message& message, bool first) {
  switch (message.role) {
    case Role::system:
      return first ? Kind::first_system : Kind::system;
    case Role::user:
      return Kind::user;
    case Role::assistant:
      return message.tool_calls.empty() ? Kind::assistant : Kind::calls;
    case Role::tool:
      break;
  }
  return Kind::tool;
}

}  // namespace

MessageDelimiters::MessageDelimiters(const ChatTemplate& chat_template,
                                     const Tokenizer& tokenizer) {
  const DelimiterFinder finder(tokenizer);
  const std::vector<Messages> rests = continuations();
  for (const auto& tools : {std::vector<std::string>(), std::vector<std::string>{probe::kTool}}) {
    for (const auto& [kind, beginning] : beginnings()) {
      const auto alone = probe::try_render(chat_template, {beginning, tools, "", false});
      if (!alone) continue;
      for (const Messages& rest : rests) {
        Conversation conversation{beginning, tools};
        conversation.messages.insert(conversation.messages.end(), rest.begin(), rest.end());
        const auto whole = probe::try_render(chat_template, conversation);
        if (!whole) continue;
        // A trial without a delimiter leaves nothing in common.
        const MessageDelimiter delimiter =
            finder.find(*alone, *whole, rest.empty()).value_or(MessageDelimiter());
        const Role next = rest.empty() ? Role::assistant : rest.front().role;
        for (const bool with_tools : {false, true}) {
          // The first system message may end with the tools, and a request's are not the trial's.
          if (with_tools == tools.empty() && kind != Kind::first_system) continue;
          const auto [entry, is_first] =
              delimiters_.try_emplace({kind, next, with_tools}, delimiter);
          if (!is_first) finder.narrow(entry->second, delimiter);
        }
      }
    }
  }
  std::erase_if(delimiters_, [](const auto& entry) {
    return !is_usable(std::get<Kind>(entry.first), entry.second);
  });
}

const MessageDelimiter* MessageDelimiters::between(Kind kind, Role next, bool with_tools) const {
  const auto found = delimiters_.find({kind, next, with_tools});
  return found == delimiters_.end() ? nullptr : &found->second;
}

const MessageDelimiter* MessageDelimiters::after(const Conversation& conversation,
                                                 std::size_t index, bool with_tools) const {
  const Messages& messages = conversation.messages;
  const bool last = index + 1 == messages.size();
  if (last && !conversation.add_generation_prompt) return nullptr;
  return between(kind_of(messages[index], index == 0),
                 last ? Role::assistant : messages[index + 1].role, with_tools);
}

}  // namespace reprise::chat
