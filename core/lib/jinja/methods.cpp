#include <algorithm>

#include "core/lib/jinja/access.hpp"
#include "core/lib/jinja/builtin.hpp"
#include "core/lib/jinja/format.hpp"
#include "core/lib/jinja/strings.hpp"
#include "core/lib/jinja/unicode.hpp"

namespace reprise::jinja {
namespace {

template <Side side>
Value stripped(const Call& call) {
  return call.like_self(strip(call.self.text(), side, call.get(0)));
}

template <Side from>
Value parts(const Call& call) {
  return split(call.self.text(), call.get(0), call.get(1, -1).integer(), from);
}

template <Case target>
Value recased_text(const Call& call) {
  return call.like_self(change_case(call.self.text(), target));
}

template <Side side>
Value padded(const Call& call) {
  return call.like_self(
      pad(call.self.text(), call[0].integer(), side, call.get(1, Text(" ")).text()));
}

Value zero_filled(const Call& call) {
  const Text& text = call.self.text();
  const int sign = text.view().starts_with('-') || text.view().starts_with('+') ? 1 : 0;
  const std::int64_t width = std::max<std::int64_t>(call[0].integer(), 0) - sign;
  return text.slice(0, sign).append(pad(text.slice(sign), width, Side::left, Text("0")));
}

/// The part of the string between the arguments `start` and `end`.
Text window(const Call& call) {
  if (!call.has(1) && !call.has(2)) return call.self.text();
  return get_slice(call.self, call.get(1), call.get(2), Value::none()).text();
}

bool has_affix(const Text& text, const Value& affix, Side side) {
  const std::string_view bytes = affix.text().view();
  Budget::spend_on_bytes(bytes.size());
  return side == Side::left ? text.view().starts_with(bytes) : text.view().ends_with(bytes);
}

template <Side side>
Value has_any_affix(const Call& call) {
  const Text text = window(call);
  if (!call[0].is(Kind::tuple)) return has_affix(text, call[0], side);
  return std::any_of(call[0].items().begin(), call[0].items().end(),
                     [&](const Value& affix) { return has_affix(text, affix, side); });
}

template <Side side>
Value without_affix(const Call& call) {
  const Text& text = call.self.text();
  const std::size_t size = has_affix(text, call[0], side) ? call[0].text().size() : 0;
  return call.like_self(side == Side::left ? text.slice(size) : text.slice(0, text.size() - size));
}

template <Side from, bool required>
Value position(const Call& call) {
  const Text part = window(call);
  const std::size_t at = search(part.view(), call[0].text().view(), from);
  if (at == kNotFound && required) fail("the substring was not found");
  if (at == kNotFound) return -1;
  const std::size_t skipped =
      call.has(1) ? length(get_slice(call.self, 0, call[1], Value::none())) : 0;
  return skipped + count_chars(part.view().substr(0, at));
}

Value count_substrings(const Call& call) {
  if (call[0].text().empty()) return count_chars(window(call).view()) + 1;
  return split(window(call), call[0], -1, Side::left).size() - 1;
}

template <Side from>
Value partition(const Call& call) {
  const Text& text = call.self.text();
  if (call[0].text().empty()) fail("a string cannot be split at an empty separator");
  std::size_t begin = search(text.view(), call[0].text().view(), from);
  const std::size_t size = begin == kNotFound ? 0 : call[0].text().size();
  if (begin == kNotFound) begin = from == Side::left ? text.size() : 0;
  return {List{text.slice(0, begin), text.slice(begin, begin + size), text.slice(begin + size)},
          Kind::tuple};
}

Value joined(const Call& call) {
  const Value all = iterate(call[0]);
  Budget::spend(all.items().size());
  Text result;
  for (std::size_t i = 0; i < all.items().size(); ++i) {
    if (i > 0) result.append(call.self.text());
    result.append(all.items()[i].text());
  }
  return result;
}

Value replaced_text(const Call& call) {
  return call.like_self(
      replace(call.self.text(), call[0].text(), call[1].text(), call.get(2, -1).integer()));
}

using CharTest = bool (*)(std::int32_t);

bool is_alphanumeric(std::int32_t code) { return is_letter(code) || is_number(code); }
bool is_ascii(std::int32_t code) { return code < 0x80; }

template <CharTest test, bool if_empty = false>
Value consists_of(const Call& call) {
  for (const Char c : Chars(call.self.text().view())) {
    if (!test(c.code)) return false;
  }
  return if_empty || call.self.truthy();
}

template <CharTest wanted, CharTest unwanted>
Value has_only_case(const Call& call) {
  bool found = false;
  for (const Char c : Chars(call.self.text().view())) {
    if (unwanted(c.code)) return false;
    found = found || wanted(c.code);
  }
  return found;
}

constexpr Builtin kStringMethods[] = {
    {"capitalize", "", recased_text<Case::capitalized>},
    {"center", "width fillchar", padded<Side::both>},
    {"count", "sub start end", count_substrings},
    {"endswith", "suffix start end", has_any_affix<Side::right>},
    {"find", "sub start end", position<Side::left, false>},
    {"format", "*",
     [](const Call& c) -> Value { return format_braces(c.self.text(), c.arguments); }},
    {"index", "sub start end", position<Side::left, true>},
    {"isalnum", "", consists_of<is_alphanumeric>},
    {"isalpha", "", consists_of<is_letter>},
    {"isascii", "", consists_of<is_ascii, true>},
    {"isdecimal", "", consists_of<is_digit>},
    {"isdigit", "", consists_of<is_digit>},
    {"islower", "", has_only_case<is_lower, is_upper>},
    {"isspace", "", consists_of<is_space>},
    {"isupper", "", has_only_case<is_upper, is_lower>},
    {"join", "iterable", joined},
    {"ljust", "width fillchar", padded<Side::right>},
    {"lower", "", recased_text<Case::lower>},
    {"lstrip", "chars", stripped<Side::left>},
    {"partition", "sep", partition<Side::left>},
    {"removeprefix", "prefix", without_affix<Side::left>},
    {"removesuffix", "suffix", without_affix<Side::right>},
    {"replace", "old new count", replaced_text},
    {"rfind", "sub start end", position<Side::right, false>},
    {"rindex", "sub start end", position<Side::right, true>},
    {"rjust", "width fillchar", padded<Side::left>},
    {"rpartition", "sep", partition<Side::right>},
    {"rsplit", "sep maxsplit", parts<Side::right>},
    {"rstrip", "chars", stripped<Side::right>},
    {"split", "sep maxsplit", parts<Side::left>},
    {"splitlines", "keepends",
     [](const Call& c) -> Value { return split_lines(c.self.text(), c.flag(0)); }},
    {"startswith", "prefix start end", has_any_affix<Side::left>},
    {"strip", "chars", stripped<Side::both>},
    {"title", "", recased_text<Case::title>},
    {"upper", "", recased_text<Case::upper>},
    {"zfill", "width", zero_filled},
};

Value count_items(const Call& call) {
  return std::count(call.self.items().begin(), call.self.items().end(), call[0]);
}

Value item_index(const Call& call) {
  const List& items = call.self.items();
  const auto found = std::find(items.begin(), items.end(), call[0]);
  if (found == items.end()) fail("the item was not found");
  return found - items.begin();
}

Value unchanged(const Call& call) { return call.self; }

constexpr Builtin kListMethods[] = {
    {"copy", "", unchanged},
    {"count", "value", count_items},
    {"index", "value", item_index},
};

Value entry(const Call& call) {
  const Value* found = call.self.dict().find(call[0]);
  return found != nullptr ? *found : call.get(1);
}

template <bool keys>
Value column(const Call& call) {
  List items;
  for (const auto& [key, value] : call.self.dict()) items.add(keys ? key : value);
  return Value::view(std::move(items), keys ? "dict_keys" : "dict_values");
}

constexpr Builtin kDictMethods[] = {
    {"copy", "", unchanged},
    {"get", "key default", entry},
    {"items", "", [](const Call& c) { return Value::view(pairs(c.self.dict()), "dict_items"); }},
    {"keys", "", column<true>},
    {"values", "", column<false>},
    // The sandbox forbids these, and they hide entries of the same name.
    {"clear"},
    {"pop"},
    {"popitem"},
    {"setdefault"},
    {"update"},
};

}  // namespace

const Builtin* find_method(Kind kind, std::string_view name) {
  if (kind == Kind::string) return find_in(kStringMethods, name);
  if (kind == Kind::dict) return find_in(kDictMethods, name);
  return kind >= Kind::list && kind <= Kind::range ? find_in(kListMethods, name) : nullptr;
}

bool is_supported_method(std::string_view name) {
  for (const Kind kind : {Kind::string, Kind::list, Kind::dict}) {
    const Builtin* method = find_method(kind, name);
    if (method != nullptr && method->run != nullptr) return true;
  }
  return false;
}

}  // namespace reprise::jinja
