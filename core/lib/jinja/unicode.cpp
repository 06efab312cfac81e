#include "core/lib/jinja/unicode.hpp"

#include <utf8proc.h>

#include <array>

#include "core/lib/jinja/budget.hpp"

namespace reprise::jinja {
namespace {

constexpr std::int32_t kReplacementCode = 0xFFFD;

bool in_categories(std::int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= first && category <= last;
}

bool is_cased(std::int32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT);
}

std::string lowered(std::int32_t code, bool ends_word) {
  if (code == U'İ') return "i\u0307";
  return to_utf8(code == U'Σ' && ends_word ? U'ς' : utf8proc_tolower(code));
}

// The small letters whose capitals are several (ß, ﬁ) are those that fold to several.
std::string raised(std::int32_t code, bool only_first) {
  std::array<utf8proc_int32_t, 4> folded{};
  const utf8proc_ssize_t count =
      utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count < 2 || is_upper(code)) {
    return to_utf8(only_first ? utf8proc_totitle(code) : utf8proc_toupper(code));
  }
  std::string result;
  for (utf8proc_ssize_t i = 0; i < count; ++i) {
    result += to_utf8(only_first && i > 0 ? folded.at(i) : utf8proc_toupper(folded.at(i)));
  }
  return result;
}

}  // namespace

Char char_at(std::string_view text, std::size_t begin) {
  if (begin >= text.size()) return {0, text.size(), text.size()};
  const auto [code, bytes] = first_character(text.substr(begin));
  return {code < 0 ? kReplacementCode : code, begin, begin + bytes};
}

Char char_before(std::string_view text, std::size_t end) {
  const auto [code, bytes] = last_character(text.substr(0, end));
  return {code < 0 ? kReplacementCode : code, end - bytes, end};
}

Chars::Chars(std::string_view text) : text_(text) { Budget::spend(1 + text.size() / 8); }

std::size_t count_chars(std::string_view text) {
  std::size_t count = 0;
  for ([[maybe_unused]] const Char c : Chars(text)) ++count;
  return count;
}

std::size_t char_offset(std::string_view text, std::size_t index) {
  std::size_t offset = 0;
  for (; index > 0 && offset < text.size(); --index) offset = char_at(text, offset).end;
  Budget::spend(1 + offset / 8);
  return offset;
}

bool is_space(std::int32_t code) {
  return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ') || code == 0x85 ||
         in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_line_break(std::int32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

bool is_printable(std::int32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_letter(std::int32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_number(std::int32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_digit(std::int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_ND; }
bool is_lower(std::int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LL; }
bool is_upper(std::int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LU; }

Text change_case(const Text& text, Case target) {
  Text result;
  bool in_word = false;
  for (const Char c : Chars(text.view())) {
    const bool initial =
        (target == Case::title && !in_word) || (target == Case::capitalized && c.begin == 0);
    const bool literal = text.literal_at(c.begin);
    if (c.code == 0xFFFD) {
      result.append(text.slice(c.begin, c.end));
    } else if (initial || target == Case::upper) {
      result.append(raised(c.code, initial), literal);
    } else {
      const bool ends_word = in_word && !is_cased(char_at(text.view(), c.end).code);
      result.append(lowered(c.code, ends_word), literal);
    }
    in_word = is_cased(c.code);
  }
  return result;
}

}  // namespace reprise::jinja
