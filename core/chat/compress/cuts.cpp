#include "core/chat/compress/cuts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/key.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/base/unicode.hpp"

namespace reprise::compress {
namespace {

bool is_json(std::string_view text) {
  try {
    parse_json(text, "the arguments");
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Finds the string values in valid JSON. The library's parser, SAX included, does not say where
/// they lie, and writing its values again would respell the client's arguments.
void add_strings(std::string_view json, std::size_t call, std::vector<MessageField>& fields) {
  for (std::size_t begin = json.find('"'); begin != json.npos;) {
    std::size_t end = begin + 1;
    while (json[end] != '"') end += json[end] == '\\' ? 2 : 1;
    ++end;
    if (!trim_start(json.substr(end)).starts_with(':')) {
      const Json value = parse_json(json.substr(begin, end - begin), "an argument");
      fields.push_back({REPRISE_FIELD_ARGUMENT, value.get<std::string>(), call, begin, end});
    }
    begin = json.find('"', end);
  }
}

/// Gives some of the message's `fields` new texts, by number. All else keeps its bytes.
void replace_fields(Message& message, const std::vector<MessageField>& fields,
                    const std::map<std::size_t, std::string>& texts) {
  // From the last byte, so that the places of the others hold.
  std::vector<std::size_t> order;
  order.reserve(texts.size());
  for (const auto& [number, text] : texts) order.push_back(number);
  std::ranges::sort(order, std::greater(),
                    [&](std::size_t number) { return fields[number].begin; });
  for (const std::size_t number : order) {
    const MessageField& field = fields[number];
    if (field.kind == REPRISE_FIELD_ARGUMENT) {
      message.tool_calls[field.call].arguments.replace(field.begin, field.end - field.begin,
                                                       dump_json(texts.at(number)));
    } else {
      (field.kind == REPRISE_FIELD_CONTENT ? message.content : message.reasoning) =
          texts.at(number);
    }
  }
}

bool splits_character(std::string_view text, std::size_t place) {
  return place > 0 && place < text.size() && is_continuation_byte(text[place]);
}

/// Returns a byte's place after the cuts. One within a cut comes after that cut's mark.
std::size_t moved(std::size_t place, std::span<const sdk::Cut> cuts) {
  std::size_t result = place;
  for (const sdk::Cut& cut : cuts) {
    if (cut.begin < place)
      result = result + cut.mark.size() - (std::min(cut.end, place) - cut.begin);
  }
  return result;
}

Message with_cuts(Message message, const MessageCuts& cuts) {
  const std::vector<MessageField> fields = fields_of(message);
  std::map<std::size_t, std::string> texts;
  for (const auto& [field, list] : cuts) texts[field] = sdk::shortened(fields[field].text, list);
  replace_fields(message, fields, texts);
  if (const auto content = cuts.find(kContentField); content != cuts.end()) {
    for (MessagePicture& each : message.pictures) each.at = moved(each.at, content->second);
  }
  return message;
}

/// A whole turn, since some templates refuse two messages in a row from one side.
void add_stand_in(ShortenedConversation& result, std::size_t count) {
  result.conversation.messages.push_back(
      {.role = Role::assistant,
       .content = fmt::format("[… {} messages dropped to save context]", count)});
  result.conversation.messages.push_back({.role = Role::user, .content = "[…]"});
  result.origins.insert(result.origins.end(), 2, ShortenedConversation::kStandIn);
}

}  // namespace

std::vector<MessageField> fields_of(const Message& message) {
  std::vector<MessageField> fields{{REPRISE_FIELD_CONTENT, message.content},
                                   {REPRISE_FIELD_REASONING, message.reasoning}};
  for (std::size_t call = 0; call < message.tool_calls.size(); ++call) {
    const std::string& arguments = message.tool_calls[call].arguments;
    const std::size_t first = fields.size();
    if (is_json(arguments)) add_strings(arguments, call, fields);
    std::ranges::stable_sort(fields.begin() + first, fields.end(), {}, &MessageField::text);
  }
  return fields;
}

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

std::string hash_reasoning(std::string_view reasoning) {
  return to_hex(KeyBuilder("reprise cut reasoning").text(reasoning).finish());
}

std::shared_ptr<const Cuts> without_stale_cuts(std::shared_ptr<const Cuts> cuts,
                                               std::span<const Message> messages) {
  if (!cuts || cuts->reasonings.empty()) return cuts;
  Cuts result = *cuts;
  for (const auto& [index, digest] : cuts->reasonings) {
    if (index < messages.size() && digest == hash_reasoning(messages[index].reasoning)) continue;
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
    const std::vector<MessageField> fields = fields_of(messages[index]);
    for (const auto& [field, list] : message_cuts) {
      if (field >= fields.size()) throw Error(fmt::format("there is no field {}", field));
      check_cuts(messages[index], fields[field].text, list);
    }
  }
  for (const auto& [first, end] : cuts.gaps) check_drop(messages, first, end);
}

ShortenedConversation apply_cuts(Conversation frame, std::span<const Message> messages,
                                 const Cuts& cuts) {
  ShortenedConversation result{std::move(frame)};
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
