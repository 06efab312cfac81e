// What a compressor has left out of a conversation, and how that is checked and applied. A *cut*
// replaces a range of bytes in one text of a message by a mark. Whole turns can be dropped too.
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
#include "core/engine/store/store.hpp"

namespace reprise::compress {

/// One of the texts of a message that may be cut.
struct MessageField {
  std::int32_t kind = 0;  ///< A REPRISE_FIELD_ constant.
  std::string text;
  /// For an argument, these are its call and the bytes of its JSON string in that call's arguments.
  std::size_t call = 0;
  std::size_t begin = 0;
  std::size_t end = 0;
};

inline constexpr std::size_t kContentField = 0;
inline constexpr std::size_t kReasoningField = 1;

/// Returns the fields as the ABI and the stored cuts number them: the content, the reasoning, and
/// then each call's string values. Those are sorted, so that their numbers do not depend on how a
/// client spells the arguments. Arguments that are not JSON have no fields, and so stay whole.
std::vector<MessageField> fields_of(const Message& message);

/// The cuts in one message, by the number of the field.
using MessageCuts = std::map<std::size_t, std::vector<sdk::Cut>>;

/// All that the epochs so far have left out. Indices are those of the client's messages.
struct Cuts {
  /// The cuts in the messages that are not dropped.
  std::map<std::size_t, MessageCuts> messages;
  /// The runs of dropped messages, from the first index to the one past the last. No two touch.
  std::map<std::size_t, std::size_t> gaps;
  /// The hash_reasoning of each message whose reasoning was cut, since clients may stop sending it.
  std::map<std::size_t, std::string> reasonings;

  std::size_t message_count = 0;  ///< How many messages the last epoch saw.
  std::uint32_t settled = 0;      ///< The prompt's length in tokens after that epoch.
  std::uint32_t removed = 0;      ///< The tokens that all epochs have removed.
  /// What the last epoch did, for people, if it changed the text of earlier turns.
  std::string rewrite;

  bool is_dropped(std::size_t index) const;
  /// Counts the dropped messages.
  std::size_t dropped() const;
  /// Drops the messages from `first` up to `end`, and forgets the cuts in them.
  void drop(std::size_t first, std::size_t end);

  /// These make it a record of a RecordStore. The format is in cut_store.cpp.
  std::size_t size_in_memory() const;
  std::uint32_t token_count() const { return settled; }
  Payload encode() const;
};

std::string hash_reasoning(std::string_view reasoning);

/// Returns the same cuts, less those in reasoning that is no longer what it was. Null stays null.
std::shared_ptr<const Cuts> without_stale_cuts(std::shared_ptr<const Cuts> cuts,
                                               std::span<const Message> messages);

/// Returns whether the message at `index` is the assistant's, and the one before it is another's.
bool opens_reply(std::span<const Message> messages, std::size_t index);

/// Throws Error unless the cuts are in order, lie between characters of `text` and have marks in
/// UTF-8, and the message is not a system message.
void check_cuts(const Message& message, std::string_view text, std::span<const sdk::Cut> cuts);
/// Throws Error unless both `first` and a later `end` open a reply.
void check_drop(std::span<const Message> messages, std::size_t first, std::size_t end);
/// Throws Error unless every cut and every gap passes its check.
void check_all(std::span<const Message> messages, const Cuts& cuts);

struct ShortenedConversation {
  static constexpr std::size_t kStandIn = SIZE_MAX;

  Conversation conversation;
  /// For each message, the index that it had before, or kStandIn if it stands for dropped ones.
  std::vector<std::size_t> origins;
};

/// Returns `frame`, which must have no messages, with these messages after their cuts, which must
/// have been checked. Arguments stay valid JSON, and keep their bytes outside the strings that are
/// cut. Each gap becomes one short turn that says how many messages were dropped.
ShortenedConversation apply_cuts(Conversation frame, std::span<const Message> messages,
                                 const Cuts& cuts);

}  // namespace reprise::compress
