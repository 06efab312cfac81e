#include "core/chat/compress/cuts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/chat/compress/fields.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/key.hpp"
#include "core/lib/base/unicode.hpp"

namespace reprise::compress {
namespace {

bool splits_character(std::string_view text, std::size_t place) {
  return place > 0 && place < text.size() && (text[place] & 0xC0) == 0x80;
}

/// Where a byte's place is after the cuts. One within a cut comes after that cut's mark.
std::size_t moved(std::size_t place, std::span<const sdk::Cut> cuts) {
  std::size_t result = place;
  for (const sdk::Cut& cut : cuts) {
    if (cut.begin < place)
      result = result + cut.mark.size() - (std::min(cut.end, place) - cut.begin);
  }
  return result;
}

Message with_cuts(Message message, const MessageCuts& cuts) {
  const std::vector<Field> fields = fields_of(message);
  std::map<std::size_t, std::string> texts;
  for (const auto& [field, list] : cuts) texts[field] = sdk::shortened(fields[field].text, list);
  replace_fields(message, fields, texts);
  if (const auto content = cuts.find(kContentField); content != cuts.end()) {
    for (MessagePicture& each : message.pictures) each.at = moved(each.at, content->second);
  }
  return message;
}

/// A whole turn, since some templates refuse two messages in a row from one side.
void add_stand_in(Shortened& result, std::size_t count) {
  result.conversation.messages.push_back(
      {.role = Role::assistant,
       .content = fmt::format("[… {} messages dropped to save context]", count)});
  result.conversation.messages.push_back({.role = Role::user, .content = "[…]"});
  result.origins.insert(result.origins.end(), 2, Shortened::kStandIn);
}

}  // namespace

bool Cuts::is_dropped(std::size_t index) const {
  const auto next = gaps.upper_bound(index);
  return next != gaps.begin() && index < std::prev(next)->second;
}

std::size_t Cuts::dropped() const {
  std::size_t count = 0;
  for (const auto& [first, end] : gaps) count += end - first;
  return count;
}

void Cuts::drop(std::size_t first, std::size_t end) {
  messages.erase(messages.lower_bound(first), messages.lower_bound(end));
  reasonings.erase(reasonings.lower_bound(first), reasonings.lower_bound(end));
  auto next = gaps.upper_bound(end);
  while (next != gaps.begin() && std::prev(next)->second >= first) {
    --next;
    first = std::min(first, next->first);
    end = std::max(end, next->second);
    next = gaps.erase(next);
  }
  gaps[first] = end;
}

std::string digest_of(std::string_view reasoning) {
  return to_hex(KeyBuilder("reprise cut reasoning").text(reasoning).finish());
}

std::shared_ptr<const Cuts> fitted(std::shared_ptr<const Cuts> cuts,
                                   std::span<const Message> messages) {
  if (!cuts || cuts->reasonings.empty()) return cuts;
  Cuts result = *cuts;
  for (const auto& [index, digest] : cuts->reasonings) {
    if (index < messages.size() && digest == digest_of(messages[index].reasoning)) continue;
    result.messages[index].erase(kReasoningField);
    result.reasonings.erase(index);
  }
  return std::make_shared<const Cuts>(std::move(result));
}

bool opens_reply(std::span<const Message> messages, std::size_t index) {
  return index > 0 && index < messages.size() && messages[index].role == Role::assistant &&
         messages[index - 1].role != Role::assistant;
}

void check_cuts(const Message& message, std::string_view text, std::span<const sdk::Cut> cuts) {
  if (message.role == Role::system) throw Error("a system message cannot be cut");
  std::size_t done = 0;
  for (const sdk::Cut& cut : cuts) {
    const auto refuse = [&](std::string_view fault) {
      throw Error(fmt::format("the cut of bytes {} to {} {}", cut.begin, cut.end, fault));
    };
    if (cut.begin < done || cut.begin >= cut.end || cut.end > text.size()) {
      refuse("is empty, out of order or outside the text");
    }
    if (splits_character(text, cut.begin) || splits_character(text, cut.end)) {
      refuse("splits a character");
    }
    if (cut.mark.empty() || valid_utf8_length(cut.mark) < cut.mark.size()) {
      refuse("has no mark in UTF-8");
    }
    done = cut.end;
  }
}

void check_drop(std::span<const Message> messages, std::size_t first, std::size_t end) {
  if (first < end && opens_reply(messages, first) && opens_reply(messages, end)) return;
  throw Error(fmt::format("messages {} up to {} are not whole turns", first, end));
}

void check_all(std::span<const Message> messages, const Cuts& cuts) {
  for (const auto& [index, message_cuts] : cuts.messages) {
    if (index >= messages.size()) throw Error(fmt::format("there is no message {}", index));
    const std::vector<Field> fields = fields_of(messages[index]);
    for (const auto& [field, list] : message_cuts) {
      if (field >= fields.size()) throw Error(fmt::format("there is no field {}", field));
      check_cuts(messages[index], fields[field].text, list);
    }
  }
  for (const auto& [first, end] : cuts.gaps) check_drop(messages, first, end);
}

Shortened shorten(Conversation frame, std::span<const Message> messages, const Cuts& cuts) {
  Shortened result{std::move(frame)};
  for (std::size_t index = 0; index < messages.size(); ++index) {
    if (const auto gap = cuts.gaps.find(index); gap != cuts.gaps.end()) {
      add_stand_in(result, gap->second - index);
      index = gap->second;
    }
    const auto found = cuts.messages.find(index);
    result.conversation.messages.push_back(
        found == cuts.messages.end() ? messages[index] : with_cuts(messages[index], found->second));
    result.origins.push_back(index);
  }
  return result;
}

}  // namespace reprise::compress
