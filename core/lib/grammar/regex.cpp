#include "core/lib/grammar/regex.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <exception>
#include <map>
#include <string>

#include "core/lib/base/unicode.hpp"

namespace reprise::grammar {
namespace {

constexpr int kMaxGroupDepth = 64;
/// In all of an expression's classes. A general category has up to 700.
constexpr std::size_t kMaxRanges = 1 << 16;

struct Unreadable : std::exception {};

CodeSet merged(CodeSet codes) {
  std::ranges::sort(codes);
  CodeSet result;
  for (const CodeRange& range : codes) {
    if (result.empty() || range.first > result.back().last + 1) result.push_back(range);
    result.back().last = std::max(result.back().last, range.last);
  }
  return result;
}

CodeSet all_but(const CodeSet& codes) {
  CodeSet result;
  char32_t next = 0;
  for (const CodeRange& range : merged(codes)) {
    if (range.first > next) result.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= kLastCode) result.push_back({next, kLastCode});
  return result;
}

/// What `\s` is in every dialect, or in any.
CodeSet spaces(bool in_any) {
  if (!in_any) return {{'\t', '\r'}, {' ', ' '}};
  return {{'\t', '\r'},     {0x1C, ' '},      {0x85, 0x85},     {0xA0, 0xA0},
          {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F},
          {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
}

/// `name` is such as "L" or "Lu". Empty if there is no such category.
CodeSet general_category(std::string_view name) {
  static const auto categories = [] {
    std::map<std::string_view, CodeSet> all;
    for (char32_t code = 0; code <= kLastCode; ++code) {
      CodeSet& codes = all[utf8proc_category_string(static_cast<utf8proc_int32_t>(code))];
      if (codes.empty() || codes.back().last + 1 != code) codes.push_back({code, code});
      codes.back().last = code;
    }
    return all;
  }();
  CodeSet found;
  for (const auto& [category, codes] : categories) {
    if (category.starts_with(name)) found.insert(found.end(), codes.begin(), codes.end());
  }
  return found;
}

class RegexParser {
 public:
  explicit RegexParser(std::string_view text) : rest_(text) {}

  Regex whole() {
    Regex regex = choice(0);
    need(rest_.empty());
    return regex;
  }

 private:
  using Kind = Regex::Kind;

  static void need(bool holds) {
    if (!holds) throw Unreadable();
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t next() {
    need(!rest_.empty());
    const Character character = first_character(rest_);
    rest_.remove_prefix(character.bytes);
    return character.code;
  }

  std::string_view up_to(char end) {
    const std::string_view text = rest_.substr(0, rest_.find(end));
    need(!text.empty() && text.size() < rest_.size());
    rest_.remove_prefix(text.size() + 1);
    return text;
  }

  std::optional<std::uint32_t> number(int base, std::size_t most_digits = SIZE_MAX) {
    const std::string_view digits = rest_.substr(0, most_digits);
    std::uint32_t value = 0;
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    need(error != std::errc::result_out_of_range);
    rest_.remove_prefix(end - digits.data());
    return error == std::errc() ? std::optional(value) : std::nullopt;
  }

  char32_t hex(std::size_t digits) {
    const std::size_t before = rest_.size();
    const std::uint32_t value = number(16, digits).value_or(0);
    need(before - rest_.size() == digits);
    return value;
  }

  Regex choice(int depth) {
    need(depth <= kMaxGroupDepth);
    Regex result{Kind::choice};
    do {
      Regex& sequence = result.parts.emplace_back();
      while (!rest_.empty() && rest_.front() != '|' && rest_.front() != ')') {
        sequence.parts.push_back(repeated(atom(depth)));
      }
    } while (take("|"));
    return result;
  }

  Regex repeated(Regex part) {
    Regex repeat{.kind = Kind::repeat, .max = UINT32_MAX};
    if (take("+")) {
      repeat.min = 1;
    } else if (take("?")) {
      repeat.max = 1;
    } else if (!take("*") && !counts(repeat)) {
      return part;
    }
    take("?");  // Lazy or greedy, the same texts match.
    repeat.parts.push_back(std::move(part));
    return repeat;
  }

  /// A brace that opens no count is a character.
  bool counts(Regex& repeat) {
    const std::string_view before = rest_;
    if (!take("{")) return false;
    need(!rest_.starts_with(','));  // A count to Python, and text to ECMAScript.
    if (const auto least = number(10)) {
      repeat.min = *least;
      repeat.max = take(",") ? number(10).value_or(UINT32_MAX) : *least;
      need(repeat.min <= repeat.max);
      if (take("}")) return true;
    }
    rest_ = before;
    return false;
  }

  Regex atom(int depth) {
    if (take("^") || take("\\A")) return {Kind::start};
    if (take("$") || take("\\z") || take("\\Z")) return {Kind::end};
    if (take("(")) return group(depth);
    if (take(".")) return character(all_but({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}));
    if (take("[")) return character(bracket());
    need(std::string_view("*+?").find(rest_.front()) == std::string_view::npos);
    need(!rest_.starts_with("\\b"));
    return character(item(false));
  }

  Regex character(CodeSet codes) {
    need((ranges_ += codes.size()) <= kMaxRanges);
    return {.kind = Kind::character, .codes = merged(std::move(codes))};
  }

  Regex group(int depth) {
    Regex result{take("?=") ? Kind::ahead : take("?!") ? Kind::not_ahead : Kind::sequence};
    if (result.kind == Kind::sequence && !take("?:") && (take("?<") || take("?P<"))) {
      need(!take("=") && !take("!"));
      up_to('>');
    }
    result.parts.push_back(choice(depth + 1));
    need(take(")"));
    return result;
  }

  CodeSet bracket() {
    const bool negated = take("^");
    const auto is_single = [](const CodeSet& codes) {
      return codes.size() == 1 && codes.front().first == codes.front().last;
    };
    CodeSet all;
    while (!take("]")) {
      need(!rest_.starts_with("[:") && all.size() <= kMaxRanges);
      CodeSet codes = item(negated);
      if (is_single(codes) && !rest_.starts_with("-]") && take("-")) {
        const CodeSet end = item(negated);
        need(is_single(end) && end.front().last >= codes.front().first);
        codes.front().last = end.front().last;
      }
      all.insert(all.end(), codes.begin(), codes.end());
    }
    return negated ? all_but(all) : all;
  }

  /// A character, or an escape. `negated`: it is in a class that is.
  CodeSet item(bool negated) {
    const bool escaped = take("\\");
    char32_t code = next();
    if (escaped && code < 0x80 && std::isalnum(static_cast<int>(code)) != 0) {
      const bool opposite = std::isupper(static_cast<int>(code)) != 0;
      const CodeSet codes = named_class(std::tolower(static_cast<int>(code)), negated != opposite);
      if (!codes.empty()) return opposite ? all_but(codes) : codes;
      code = escaped_code(static_cast<char>(code));
    }
    return {{code, code}};
  }

  CodeSet named_class(int letter, bool negated) {
    if (letter == 'd') return {{'0', '9'}};
    if (letter == 'w') return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    if (letter == 's') return spaces(negated);
    return letter == 'p' && take("{") ? general_category(up_to('}')) : CodeSet();
  }

  char32_t escaped_code(char letter) {
    constexpr std::string_view kLetters = "bfnrtv";
    if (const std::size_t at = kLetters.find(letter); at != kLetters.npos)
      return "\b\f\n\r\t\v"[at];
    if (letter == 'x') return hex(2);
    need(letter == 'u');
    const char32_t code = hex(4);
    need(code < 0xD800 || code > 0xDFFF);
    return code;
  }

  std::string_view rest_;
  std::size_t ranges_ = 0;
};

}  // namespace

std::optional<Regex> parse_regex(std::string_view text) {
  if (text.size() > kMaxRegexBytes) return {};
  try {
    return RegexParser(text).whole();
  } catch (const Unreadable&) {
    return {};
  }
}

}  // namespace reprise::grammar
