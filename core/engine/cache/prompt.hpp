#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <string_view>
#include "core/chat/conversation.hpp"
#include "core/chat/transcript/recalled.hpp"
#include "core/engine/partition.hpp"
#include "core/lib/base/token.hpp"

namespace reprise {

/// How many leading elements two ranges share.
template <class A, class B>
std::size_t common_prefix(const A& a, const B& b) {
  return std::mismatch(std::begin(a), std::end(a), std::begin(b), std::end(b)).first -
         std::begin(a);
}

template <class A, class B>
bool is_prefix(const A& part, const B& whole) {
  return std::size(part) <= std::size(whole) &&
         std::equal(std::begin(part), std::end(part), std::begin(whole));
}

}  // namespace reprise

namespace reprise::cache {

/// What a request asks the model to continue.
struct PromptView {
  std::span<const Token> tokens;               ///< Never empty.
  const Conversation* conversation = nullptr;  ///< Null for a raw completion.
  /// Where each message starts, and then the reply's header; empty for a raw completion.
  std::span<const std::uint32_t> boundaries;
  bool needs_all_logits = false;  ///< Then none of it can be reused.
  bool cacheable = true;          ///< False: nothing of it is kept, written or shared.
  /// For a request that was preempted: how many of the last tokens are its reply so far, and how
  /// many tokens the model had seen.
  std::uint32_t generated = 0;
  std::optional<std::uint32_t> preempted_at;
  std::string_view epoch;  ///< As Request::epoch.
  std::span<const PlacedPicture> pictures;
  Partition partition;
  std::optional<Recalled> recalled;  ///< As Request::recalled.

  /// As the client sent it.
  std::span<const Token> given() const { return tokens.first(tokens.size() - generated); }

  /// The most that can be reused: the logits of the last token are needed.
  std::uint32_t limit() const { return needs_all_logits ? 0 : tokens.size() - 1; }

  /// Where the last input message ends. Every reply to this prompt can start from there.
  std::uint32_t input_end() const {
    const std::uint32_t last = given().size() - 1;
    return boundaries.empty() ? last : std::min(boundaries.back(), last);
  }
};

/// The place of its last reply among its messages, if it has one.
inline std::optional<std::size_t> last_reply(const PromptView& prompt) {
  if (prompt.conversation == nullptr) return {};
  const std::vector<Message>& messages = prompt.conversation->messages;
  for (std::size_t index = messages.size(); index-- > 0;) {
    if (messages[index].role == Role::assistant) return index;
  }
  return {};
}

/// The messages after the system prompt.
inline std::span<const Message> dialogue(const Conversation& conversation) {
  const auto& all = conversation.messages;
  return {std::ranges::find_if(all, [](const Message& m) { return m.role != Role::system; }),
          all.end()};
}

}  // namespace reprise::cache
