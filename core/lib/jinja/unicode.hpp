// Characters as Python sees them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/lib/base/unicode.hpp"
#include "core/lib/jinja/text.hpp"

namespace reprise::jinja {

/// A code point and its bytes. A byte that is not UTF-8 is a character of its own, U+FFFD.
struct Char {
  std::int32_t code = 0;
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// At the end of `text`, an empty character.
Char char_at(std::string_view text, std::size_t begin);
/// `end` must be above 0.
Char char_before(std::string_view text, std::size_t end);

/// The characters of a text, for a range-based loop. Charges the budget for a whole pass.
class Chars {
 public:
  struct Iterator {
    std::string_view text;
    Char current;
    Char operator*() const { return current; }
    void operator++() { current = char_at(text, current.end); }
    bool operator!=(std::size_t end) const { return current.begin != end; }
  };

  explicit Chars(std::string_view text);
  Iterator begin() const { return {text_, char_at(text_, 0)}; }
  std::size_t end() const { return text_.size(); }

 private:
  std::string_view text_;
};

std::size_t count_chars(std::string_view text);
/// Where character number `index` begins; the size of `text` if it has too few.
std::size_t char_offset(std::string_view text, std::size_t index);

bool is_space(std::int32_t code);
bool is_line_break(std::int32_t code);
bool is_printable(std::int32_t code);
bool is_letter(std::int32_t code);
bool is_digit(std::int32_t code);
bool is_number(std::int32_t code);
bool is_lower(std::int32_t code);
bool is_upper(std::int32_t code);

enum class Case { lower, upper, capitalized, title };
Text change_case(const Text& text, Case target);

/// Replaces each character for which `spell(code)` gives a string that is not empty.
template <class Spell>
Text substitute(const Text& text, const Spell& spell) {
  Text result;
  std::size_t copied = 0;
  for (const Char c : Chars(text.view())) {
    const std::string spelling = spell(c.code);
    if (spelling.empty()) continue;
    result.append(text.slice(copied, c.begin)).append(spelling, text.literal_at(c.begin));
    copied = c.end;
  }
  return result.append(text.slice(copied));
}

}  // namespace reprise::jinja
