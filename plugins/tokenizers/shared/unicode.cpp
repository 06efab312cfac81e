#include "unicode.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

namespace reprise::tokenizers {
namespace {

constexpr auto kNfc = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
constexpr auto kNfd = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_DECOMPOSE);

int combining_class(std::int32_t code) { return utf8proc_get_property(code)->combining_class; }

void append_decomposed(std::int32_t code, std::vector<std::int32_t>& codes) {
  std::array<std::int32_t, 4> parts{};  // no canonical decomposition is longer
  const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), kNfc, nullptr);
  codes.insert(codes.end(), parts.begin(), parts.begin() + count);
}

// utf8proc's own ordering of marks takes quadratic time.
void order_marks(std::vector<std::int32_t>& codes) {
  const auto is_mark = [](std::int32_t code) { return combining_class(code) != 0; };
  for (auto end = codes.begin(); end != codes.end();) {
    const auto begin = std::find_if(end, codes.end(), is_mark);
    end = std::find_if_not(begin, codes.end(), is_mark);
    std::stable_sort(begin, end, [](std::int32_t a, std::int32_t b) {
      return combining_class(a) < combining_class(b);
    });
  }
}

/// Moves `codes`, in that form, to the end of `text`.
void flush(std::vector<std::int32_t>& codes, utf8proc_option_t form, std::string& text) {
  order_marks(codes);
  const auto count = static_cast<utf8proc_ssize_t>(codes.size());
  codes.push_back(0);  // room for the terminator of the UTF-8 that is written in place
  const utf8proc_ssize_t bytes = utf8proc_reencode(codes.data(), count, form);
  text.append(reinterpret_cast<const char*>(codes.data()), bytes);
  codes.clear();
}

std::string to_form(std::string_view text, utf8proc_option_t form) {
  // It composes with nothing, but utf8proc 2.8 drops it after a Hangul syllable.
  constexpr std::int32_t kJungseongOYae = 0x11A7;
  std::string result;
  std::vector<std::int32_t> codes;
  while (!text.empty()) {
    const Character character = first_character(text);
    if (character.code < 0 || character.code == kJungseongOYae) {
      flush(codes, form, result);
      result += text.substr(0, character.bytes);
    } else {
      append_decomposed(character.code, codes);
    }
    text.remove_prefix(character.bytes);
  }
  flush(codes, form, result);
  return result;
}

}  // namespace

Character first_character(std::string_view text) {
  if (static_cast<unsigned char>(text.front()) < 0x80) return {text.front(), 1};
  std::int32_t code = 0;
  const auto bytes = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                      static_cast<utf8proc_ssize_t>(text.size()), &code);
  return bytes > 0 ? Character{code, static_cast<std::size_t>(bytes)} : Character{};
}

Character last_character(std::string_view text) {
  for (std::size_t bytes = 1; bytes <= std::min<std::size_t>(text.size(), 4); ++bytes) {
    const Character character = first_character(text.substr(text.size() - bytes));
    if (character.code >= 0 && character.bytes == bytes) return character;
  }
  return {};
}

std::size_t valid_utf8_length(std::string_view text) {
  std::size_t length = 0;
  while (length < text.size()) {
    const Character character = first_character(text.substr(length));
    if (character.code < 0) break;
    length += character.bytes;
  }
  return length;
}

bool is_white_space(std::int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

bool is_word_character(std::int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  const bool is_joiner = code == 0x200C || code == 0x200D;
  const bool is_enclosed_letter =
      (code >= 0x24B6 && code <= 0x24E9) || (code >= 0x1F130 && code <= 0x1F149) ||
      (code >= 0x1F150 && code <= 0x1F169) || (code >= 0x1F170 && code <= 0x1F189);
  // That range of categories holds the letters, the marks, the digits and the letter numbers.
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || is_joiner || is_enclosed_letter;
}

bool is_punctuation(std::int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= UTF8PROC_CATEGORY_PC &&
         category <= (code < 0x80 ? UTF8PROC_CATEGORY_SO : UTF8PROC_CATEGORY_PO);
}

bool is_unprintable(std::int32_t code) { return utf8proc_category(code) >= UTF8PROC_CATEGORY_CC; }

bool is_nonspacing_mark(std::int32_t code) {
  return utf8proc_category(code) == UTF8PROC_CATEGORY_MN;
}

void append_lower_case(std::int32_t code, std::string& text) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t count = utf8proc_encode_char(utf8proc_tolower(code), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), count);
  // The one character that becomes two: the capital I with a dot keeps that, as U+0307.
  if (code == 0x130) text += "\xCC\x87";
}

std::string to_nfc(std::string_view text) { return to_form(text, kNfc); }
std::string to_nfd(std::string_view text) { return to_form(text, kNfd); }

}  // namespace reprise::tokenizers
