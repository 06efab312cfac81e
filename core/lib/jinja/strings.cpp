#include "core/lib/jinja/strings.hpp"

#include <algorithm>

#include "core/lib/jinja/access.hpp"
#include "core/lib/jinja/print.hpp"
#include "core/lib/jinja/unicode.hpp"

namespace reprise::jinja {
namespace {

/// How many bytes at one side of `text` are characters that pass `test`.
template <class Test>
std::size_t run_length(std::string_view text, Side side, const Test& test) {
  std::size_t length = 0;
  while (length < text.size()) {
    const Char c =
        side == Side::left ? char_at(text, length) : char_before(text, text.size() - length);
    if (!test(c)) break;
    length += c.end - c.begin;
  }
  Budget::spend(1 + length / 4);
  return length;
}

/// Removes `length` bytes from one side of `text`, and returns them.
Text take(Text& text, std::size_t length, Side side) {
  const std::size_t cut = side == Side::left ? length : text.size() - length;
  Text before = text.slice(0, cut);
  Text after = text.slice(cut);
  text = side == Side::left ? after : before;
  return side == Side::left ? before : after;
}

List split_words(Text rest, std::int64_t limit, Side from) {
  const auto in_word = [](const Char& c) { return !is_space(c.code); };
  List words;
  for (rest = strip(rest, from); !rest.empty(); rest = strip(rest, from)) {
    words.add(
        take(rest, limit-- == 0 ? rest.size() : run_length(rest.view(), from, in_word), from));
  }
  return words;
}

List split_at(Text rest, std::string_view separator, std::int64_t limit, Side from) {
  if (separator.empty()) fail("a string cannot be split at an empty separator");
  List parts;
  for (; limit != 0; --limit) {
    const std::size_t at = search(rest.view(), separator, from);
    if (at == kNotFound) break;
    parts.add(take(rest, from == Side::left ? at : rest.size() - at - separator.size(), from));
    take(rest, separator.size(), from);
  }
  parts.add(rest);
  return parts;
}

}  // namespace

// The library's search can take quadratic time, which the budget would not see.
std::size_t search(std::string_view text, std::string_view needle, Side from) {
  if (needle.size() > text.size()) return kNotFound;
  if (needle.empty()) return from == Side::left ? 0 : text.size();
  std::string_view starts = text.substr(0, text.size() - needle.size() + 1);
  while (true) {
    const std::size_t found = from == Side::left ? starts.find(needle[0]) : starts.rfind(needle[0]);
    if (found == kNotFound) break;
    const char* start = starts.data() + found;
    const auto matched = std::mismatch(needle.begin(), needle.end(), start).first;
    const std::size_t passed = from == Side::left ? found + 1 : starts.size() - found;
    Budget::spend_on_bytes(passed + (matched - needle.begin()));
    if (matched == needle.end()) return start - text.data();
    from == Side::left ? starts.remove_prefix(passed) : starts.remove_suffix(passed);
  }
  Budget::spend_on_bytes(starts.size());
  return kNotFound;
}

Text strip(const Text& text, Side side, const Value& characters) {
  Text rest = text;
  const auto unwanted = [&](const Char& c) {
    if (characters.is(Kind::none)) return is_space(c.code);
    return search(characters.text().view(), rest.view().substr(c.begin, c.end - c.begin)) !=
           kNotFound;
  };
  for (const Side end : {Side::left, Side::right}) {
    if (side == end || side == Side::both) take(rest, run_length(rest.view(), end, unwanted), end);
  }
  return rest;
}

List split(const Text& text, const Value& separator, std::int64_t limit, Side from) {
  limit = std::max<std::int64_t>(limit, -1);
  List parts = separator.is(Kind::none) ? split_words(text, limit, from)
                                        : split_at(text, separator.text().view(), limit, from);
  if (from == Side::right) return reversed(parts);
  return parts;
}

List split_lines(const Text& text, bool keep_ends) {
  List lines;
  std::size_t begin = 0;
  for (const Char c : Chars(text.view())) {
    if (c.begin < begin || !is_line_break(c.code)) continue;
    const std::size_t end = text.view().substr(c.begin, 2) == "\r\n" ? c.end + 1 : c.end;
    lines.add(text.slice(begin, keep_ends ? end : c.begin));
    begin = end;
  }
  if (begin < text.size()) lines.add(text.slice(begin));
  return lines;
}

Text replace(const Text& text, const Text& old, const Text& with, std::int64_t limit) {
  Text result;
  Text rest = text;
  for (std::int64_t done = 0; done != limit; ++done) {
    std::size_t at = search(rest.view(), old.view());
    if (old.empty() && done > 0) at = rest.empty() ? kNotFound : char_at(rest.view(), 0).end;
    if (at == kNotFound) break;
    result.append(rest.slice(0, at)).append(with);
    rest = rest.slice(at + old.size());
  }
  return result.append(rest);
}

Text repeat(const Text& text, std::int64_t count) {
  if (text.empty() || count <= 0) return {};
  Text result = repeat(text, count / 2);
  result.append(Text(result));
  return count % 2 == 0 ? result : result.append(text);
}

Text pad(const Text& text, std::int64_t width, Side side, const Text& fill) {
  if (count_chars(fill.view()) != 1) fail("a string must be padded with one character");
  const auto length = static_cast<std::int64_t>(count_chars(text.view()));
  if (width <= length) return text;
  const std::int64_t missing = width - length;
  // Python's center() puts an odd space on the left if the width is odd.
  const std::int64_t half = missing / 2 + (missing & width & 1);
  const std::int64_t left = side == Side::both ? half : side == Side::left ? missing : 0;
  return repeat(fill, left).append(text).append(repeat(fill, missing - left));
}

Text escape(const Value& value) {
  if (value.is_markup()) return value.text();
  return substitute(to_text(value), [](std::int32_t code) -> std::string {
    if (code == '"' || code == '\'') return fmt::format("&#{};", code);
    return code == '&' ? "&amp;" : code == '<' ? "&lt;" : code == '>' ? "&gt;" : "";
  });
}

}  // namespace reprise::jinja
