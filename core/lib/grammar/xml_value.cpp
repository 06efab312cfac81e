#include "core/lib/grammar/xml_value.hpp"

#include <algorithm>
#include <utility>

#include "core/lib/base/strings.hpp"

namespace reprise::grammar {
namespace {

using Ending = XmlValueEnd::Ending;

constexpr std::size_t kMaxSpacesBetweenTags = 32;

/// Reads an ending from left to right. Once the text has run out, all that is asked for may come.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  Cursor then(std::string_view word) const {
    Cursor next = *this;
    next.fits_ = fits_ && (rest_.starts_with(word) || word.starts_with(rest_));
    next.short_ = short_ || rest_.size() < word.size();
    next.rest_.remove_prefix(std::min(word.size(), rest_.size()));
    return next;
  }

  /// `to_line_start`: the last of them must be a line break.
  Cursor then_spaces(bool to_line_start = false) const {
    Cursor next = *this;
    next.rest_ = trim_start(rest_);
    const std::string_view spaces = rest_.substr(0, rest_.size() - next.rest_.size());
    next.fits_ = fits_ && spaces.size() <= kMaxSpacesBetweenTags &&
                 (!to_line_start || next.rest_.empty() || spaces.ends_with('\n'));
    return next;
  }

  Cursor then_awaited_name(const XmlContext& context) const {
    const std::string& end = context.tags().key_close;
    const std::string_view name = rest_.substr(0, rest_.find(end.front()));
    Cursor next = then(name).then(end);
    next.fits_ = next.fits_ && context.awaits(name, name.size() < rest_.size());
    return next;
  }

  void add_to(Ending& ending, XmlValueEnd::Tags tag) const {
    if (!fits_ || !rest_.empty() || ending.complete) return;
    ending = {(short_ ? ending.tags : 0) | tag, !short_};
  }

 private:
  std::string_view rest_;
  bool fits_ = true;
  bool short_ = false;
};

}  // namespace

bool is_plain_name(std::string_view name) {
  return name.size() <= kMaxXmlNameBytes && std::ranges::none_of(name, [](unsigned char byte) {
           return byte < ' ' || byte == '"' || byte == '\\' || byte == '>';
         });
}

bool XmlValueEnd::skips(char byte, const XmlContext& context) {
  return !std::exchange(begun_, true) && context.tags().padded && byte == '\n';
}

Ending XmlValueEnd::ending_in(std::string_view text, const XmlContext& context) const {
  const XmlTags& tags = context.tags();
  const bool after_break = tags.padded && text.starts_with('\n');
  const Cursor start(text.substr(after_break ? 1 : 0));
  Ending ending;
  if (text.size() > (after_break ? 1U : 0U) && !tags.is_lead(text[after_break ? 1 : 0]))
    return ending;
  const Cursor closed = start.then(tags.value_close);
  closed.then_spaces().then(tags.key_open).add_to(ending, kNextParameter);
  if (tags.function_close.empty()) {
    closed.then_spaces().then(tags.call_close).add_to(ending, kCallClosed);
  } else {
    closed.then_spaces().then(tags.function_close).add_to(ending, kFunctionClosed);
  }
  if (function_ == tags.call_start().size()) return ending;

  closed.then_spaces(true).then(tags.call_close).add_to(ending, kCallClosed);
  const auto add_unclosed = [&](const Cursor& from) {
    from.then(tags.key_open).then_awaited_name(context).add_to(ending, kAwaitedParameter);
    from.then(tags.function_close).then_spaces().then(tags.call_close).add_to(ending, kCallClosed);
  };
  if (after_break || !has_bytes_) add_unclosed(start);
  if (!key_.empty() && own_tag_ <= key_.size())
    add_unclosed(start.then("</").then(key_).then(">").then_spaces());
  return ending;
}

Ending XmlValueEnd::push(char byte, const XmlContext& context, std::string* value) {
  held_ += byte;
  for (; !held_.empty(); held_.erase(0, 1)) {
    if (const Ending ending = ending_in(held_, context); ending.tags != kNoTag) return ending;
    note(held_.front(), context.tags());
    if (value != nullptr) *value += held_.front();
  }
  return {};
}

void XmlValueEnd::note(char byte, const XmlTags& tags) {
  has_bytes_ = true;
  const auto advance = [byte](std::uint16_t& matched, char lead, std::string_view name) {
    if (matched > name.size()) return;
    matched = matched > 0 && name[matched - 1] == byte ? matched + 1 : byte == lead ? 1 : 0;
  };
  const std::string_view call_start = tags.call_start();
  advance(function_, call_start.front(), call_start.substr(1));
  advance(own_tag_, '<', key_);
  if (byte == '\n') line_tag_ = 0;
  const bool goes_on =
      !past_line_tag_ && std::string_view(tags.value_close).substr(line_tag_).starts_with(byte);
  line_tag_ += goes_on ? 1 : 0;
  past_line_tag_ = !goes_on && byte != '\n';
}

bool XmlValueEnd::has_garbled_tag(const XmlTags& tags) const {
  return line_tag_ > tags.value_close.size() / 2 && line_tag_ < tags.value_close.size() &&
         !trim_start(held_).starts_with(tags.value_close);
}

bool XmlValueEnd::ends_with_reply(const XmlTags& tags) const {
  const std::string_view last = trim(held_);
  return last == tags.value_close ||
         (!tags.function_close.empty() && last.ends_with(tags.function_close));
}

std::string_view XmlValueEnd::awaited_name(const XmlTags& tags) const {
  const std::size_t begin = held_.rfind(tags.key_open) + tags.key_open.size();
  return std::string_view(held_).substr(begin, held_.size() - begin - tags.key_close.size());
}

}  // namespace reprise::grammar
