#include "core/chat/miss/difference.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "core/chat/miss/outline.hpp"
#include "core/chat/miss/reasons.hpp"

namespace reprise::miss {
namespace {

std::string differs_at(const Fingerprint& before, const Fingerprint& after,
                       std::string_view part = "") {
  const auto [common, exact] = before.overlap(text_of(after));
  const std::string where = fmt::format("differs at byte {}{}", common, part);
  return exact ? where : fmt::format("{}, or up to {} bytes later", where, Fingerprint::kBlock - 1);
}

std::optional<std::string> tools_difference(const std::vector<Fingerprint>& before,
                                            const std::vector<Fingerprint>& after) {
  const std::size_t index =
      std::ranges::mismatch(before, after, &Fingerprint::equals, {}, text_of).in1 - before.begin();
  if (before.size() != after.size()) {
    return fmt::format(
        "the list went from {} to {} tools, and differs at tool {}; the tools stand where the "
        "template puts them, since a model that is told of the change later calls them less well",
        before.size(), after.size(), index);
  }
  if (index == before.size()) return std::nullopt;
  return fmt::format("tool {} {}", index, differs_at(before[index], after[index]));
}

std::string about_message(std::size_t index, const MessagePrint& message, const std::string& what) {
  return fmt::format("message {} ({}) {}", index, role_name(message.role), what);
}

std::optional<std::string> text_difference(const MessagePrint& before, const MessagePrint& after) {
  if (before.role != after.role) return fmt::format("had the role {}", role_name(before.role));
  if (!before.content.equals(text_of(after.content))) {
    return differs_at(before.content, after.content);
  }
  if (!before.reasoning.equals(text_of(after.reasoning))) {
    return differs_at(before.reasoning, after.reasoning, " of its reasoning");
  }
  if (before.calls != after.calls) return "differs in its tool calls";
  if (before.pictures == after.pictures) return std::nullopt;
  const auto picture = std::ranges::mismatch(after.pictures, before.pictures).in1;
  return fmt::format("differs in picture {}", picture - after.pictures.begin());
}

/// Describes tokens that part within the earlier prompt.
std::string prompt_difference(const InputPrint& before, const InputPrint& after,
                              std::size_t common) {
  const std::size_t count = std::min(before.messages.size(), after.messages.size());
  for (std::size_t index = 0; index < count; ++index) {
    if (const auto what = text_difference(before.messages[index], after.messages[index])) {
      return about_message(index, after.messages[index], *what);
    }
  }
  if (before.variables != after.variables) return "the template's variables changed";
  // Most templates print neither names nor ids, so these are suspected last.
  for (std::size_t index = 0; index < count; ++index) {
    if (before.messages[index].labels == after.messages[index].labels) continue;
    return about_message(index, after.messages[index], "differs in its name or a call's id");
  }
  if (count < before.messages.size()) return fmt::format("message {} was removed", count);
  if (count < after.messages.size() && after.messages[count].role != Role::assistant) {
    return about_message(count, after.messages[count], "stands where the reply did");
  }
  return fmt::format("the messages are the same, but the template rewrote them from token {}",
                     common);
}

/// Describes tokens that part within the earlier reply.
std::string reply_difference(const ChatTurnOutline& before, const InputPrint& after,
                             std::size_t common) {
  const std::size_t index = before.parts();
  if (index >= after.messages.size()) return prompt_difference(before.input(), after, common);
  const MessagePrint& echo = after.messages[index];
  // The turn has the reply as the model wrote it, in which such parts have no bytes of their own.
  const bool has_parts = echo.reasoning.size > 0 || echo.calls != 0;
  if (has_parts && !before.reply().content.equals(text_of(echo.content))) {
    return about_message(
        index, echo, fmt::format("parts from the reply as it was sampled, at token {}", common));
  }
  return about_message(
      index, echo,
      text_difference(before.reply(), echo)
          .value_or(fmt::format("is the reply as it was sent, but parts from the sampled tokens at "
                                "token {}: it tokenizes differently, or the template rewrote it",
                                common)));
}

}  // namespace

Miss describe_difference(const cache::ConversationSummary& earlier, const cache::PromptView& prompt,
                         std::size_t common) {
  const bool in_reply = common >= earlier.prompt_length;
  const ChatTurnOutline* const before = ChatTurnOutline::of(earlier);
  const ChatPromptOutline* const now = ChatPromptOutline::of(prompt);
  if (before == nullptr || now == nullptr) {
    return make_miss(Reason::history_edited,
                     fmt::format("token {}{} differs from the earlier {}", common,
                                 earlier.tokens.text ? "" : ", or one of the next 15,",
                                 in_reply ? "reply" : "prompt"));
  }
  const InputPrint& after = now->input();
  // A template may open a new reply otherwise than an old one, so an edit shows in its header.
  const std::size_t reply = before->parts();
  const bool is_other_reply =
      common + earlier.blur() >= earlier.input_end && reply < after.messages.size() &&
      after.messages[reply].role == Role::assistant &&
      !before->reply().content.equals(text_of(after.messages[reply].content)) && now->recalled() &&
      now->repeats_input(*before);
  if (in_reply || is_other_reply) {
    return make_miss(Reason::history_edited, reply_difference(*before, after, common));
  }
  if (const auto what = tools_difference(before->input().tools, after.tools)) {
    return make_miss(Reason::tools_changed, *what);
  }
  return make_miss(Reason::history_edited, prompt_difference(before->input(), after, common));
}

}  // namespace reprise::miss
