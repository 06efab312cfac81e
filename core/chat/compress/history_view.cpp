#include "core/chat/compress/history_view.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::compress {
namespace {

std::int32_t role_code(Role role) {
  if (role == Role::system) return REPRISE_ROLE_SYSTEM;
  if (role == Role::user) return REPRISE_ROLE_USER;
  return role == Role::assistant ? REPRISE_ROLE_ASSISTANT : REPRISE_ROLE_TOOL;
}

}  // namespace

HistoryView::HistoryView(std::span<const Message> messages, const Cuts& cuts, const Sizes& sizes,
                         const Tokenizer& tokenizer, std::function<bool()> interrupted, Call call,
                         const Partition& partition)
    : source_(messages),
      tokenizer_(tokenizer),
      interrupted_(std::move(interrupted)),
      call_(call),
      edited_(cuts),
      first_changed_(messages.size()) {
  texts_.reserve(messages.size());
  const auto& list = messages_.lists.emplace_back();
  for (std::size_t index = 0; index < messages.size(); ++index) {
    add_message(index, cuts, sizes.messages.empty() ? 0 : sizes.messages[index]);
  }
  history_ = {sizeof history_, this, list.data(), list.size(), sizes.tokens};
  std::memcpy(&history_.partition, partition.scoped({}).data(), sizeof history_.partition);
  add_functions();
}

void HistoryView::add_message(std::size_t index, const Cuts& cuts, std::uint32_t tokens) {
  const bool dropped = cuts.is_dropped(index);
  const std::vector<MessageField>& texts =
      texts_.emplace_back(dropped ? std::vector<MessageField>() : fields_of(source_[index]));
  const auto earlier = cuts.messages.find(index);
  auto& fields = fields_.lists.emplace_back();
  for (std::size_t number = 0; number < texts.size(); ++number) {
    auto& list = cuts_.lists.emplace_back();
    if (earlier != cuts.messages.end() && earlier->second.contains(number)) {
      for (const sdk::Cut& cut : earlier->second.at(number)) {
        cuts_.add(list, {sizeof(reprise_cut), cut.begin, cut.end, cut.mark.c_str()});
      }
    }
    const MessageField& field = texts[number];
    fields_.add(fields, {sizeof(reprise_field), field.kind, field.text.c_str(), field.text.size(),
                         list.data(), list.size()});
  }
  messages_.add(messages_.lists.front(),
                {.size = sizeof(reprise_message),
                 .role = role_code(source_[index].role),
                 .dropped = dropped ? 1 : 0,
                 .tokens = tokens,
                 .attachments = static_cast<std::uint32_t>(source_[index].pictures.size()),
                 .fields = fields.data(),
                 .field_count = fields.size()});
}

void HistoryView::add_functions() {
  history_.count_tokens = [](const reprise_history* history, const char* text,
                             std::size_t length) noexcept {
    try {
      const PromptText plain{{text, length}, {{0, length}}};
      return static_cast<std::uint32_t>(self(history).tokenizer_.encode(plain).size());
    } catch (const std::exception&) {
      // The most that it could be. Rendering the same text will report the fault.
      return static_cast<std::uint32_t>(length);
    }
  };
  history_.cut = [](const reprise_history* history, std::size_t message, std::size_t field,
                    const reprise_cut* const* cuts, std::size_t count, reprise_error* error) {
    return sdk::guarded(error, [&] { self(history).cut(message, field, {cuts, count}); });
  };
  history_.drop = [](const reprise_history* history, std::size_t first, std::size_t end,
                     reprise_error* error) {
    return sdk::guarded(error, [&] { self(history).drop(first, end); });
  };
  history_.warn = [](const reprise_history* history, const char* line) noexcept {
    if (line != nullptr) self(history).warnings_.push_back(printable(line));
  };
  history_.interrupted = [](const reprise_history* history) -> std::int32_t {
    return self(history).interrupted_() ? 1 : 0;
  };
}

void HistoryView::cut(std::size_t message, std::size_t field,
                      std::span<const reprise_cut* const> list) {
  if (call_ != Call::compress) throw Error("only an epoch can cut");
  if (message >= source_.size() || field >= texts_[message].size() || edited_.is_dropped(message)) {
    throw Error(fmt::format("there is no field {} of message {} to cut", field, message));
  }
  std::vector<sdk::Cut> cuts;
  for (const reprise_cut* given : list) {
    const reprise_cut cut = sdk::read_sized(given);
    cuts.push_back({cut.begin, cut.end, cut.mark != nullptr ? cut.mark : ""});
  }
  check_cuts(source_[message], texts_[message][field].text, cuts);
  edited_.messages[message][field] = std::move(cuts);
  if (field == kReasoningField)
    edited_.reasonings[message] = hash_reasoning(source_[message].reasoning);
  first_changed_ = std::min(first_changed_, message);
}

void HistoryView::drop(std::size_t first, std::size_t end) {
  if (call_ != Call::compress) throw Error("only an epoch can drop turns");
  check_drop(source_, first, end);
  edited_.drop(first, end);
  first_changed_ = std::min(first_changed_, first);
}

}  // namespace reprise::compress
