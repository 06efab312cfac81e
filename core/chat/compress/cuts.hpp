// All that the epochs so far have left out of a conversation.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <reprise/compressor.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/chat/conversation.hpp"

namespace reprise::compress {

/// By the field's number.
using MessageCuts = std::map<std::size_t, std::vector<sdk::Cut>>;

struct Cuts {
  std::map<std::size_t, MessageCuts> messages;  ///< None of them is dropped.
  std::map<std::size_t, std::size_t> gaps;      ///< Dropped messages: first and end. None touch.
  /// By message, a digest of the reasoning that was cut. Clients may stop sending it.
  std::map<std::size_t, std::string> reasonings;

  std::size_t step = 0;       ///< How many messages the last epoch saw.
  std::uint32_t settled = 0;  ///< The prompt's length after it.
  std::uint32_t removed = 0;  ///< Tokens, over all epochs.
  std::string rewrite;        ///< For people: what it did, if it changed text of earlier turns.

  bool is_dropped(std::size_t index) const;
  std::size_t dropped() const;
  void drop(std::size_t first, std::size_t end);
};

std::string digest_of(std::string_view reasoning);

/// The same cuts, less those of reasoning that is no longer what it was.
std::shared_ptr<const Cuts> fitted(std::shared_ptr<const Cuts> cuts,
                                   std::span<const Message> messages);

/// Whether the message at `index` is the assistant's, and the one before is not.
bool opens_reply(std::span<const Message> messages, std::size_t index);

/// Each throws Error, which says what is wrong.
void check_cuts(const Message& message, std::string_view text, std::span<const sdk::Cut> cuts);
void check_drop(std::span<const Message> messages, std::size_t first, std::size_t end);
void check_all(std::span<const Message> messages, const Cuts& cuts);

struct Shortened {
  static constexpr std::size_t kStandIn = SIZE_MAX;

  Conversation conversation;
  std::vector<std::size_t> origins;  ///< Of each message: its index before, or kStandIn.
};

/// `frame`, which has no messages, with these and their checked cuts.
Shortened shorten(Conversation frame, std::span<const Message> messages, const Cuts& cuts);

}  // namespace reprise::compress
