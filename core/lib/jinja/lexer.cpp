#include "core/lib/jinja/lexer.hpp"

#include <algorithm>
#include <charconv>

#include "core/lib/jinja/budget.hpp"
#include "core/lib/jinja/unicode.hpp"

namespace reprise::jinja {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::string_view kDigits = "0123456789";

std::string normalize_lines(std::string_view source) {
  std::string result;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") result += source[i] == '\r' ? '\n' : source[i];
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> run() {
    while (at_ < source_.size()) {
      std::size_t tag = source_.find('{', at_);
      while (tag != kNone && !one_of(tag + 1, "{%#")) tag = source_.find('{', tag + 1);
      text_before(std::min(tag, source_.size()));
      if (tag == kNone) break;
      if (one_of(tag + 1, "#")) {
        comment();
      } else if (const std::size_t close = bare_tag(tag, "raw"); close != kNone) {
        raw(close);
      } else {
        code(one_of(tag + 1, "%"));
      }
    }
    add(Token::Type::end, "");
    return std::move(tokens_);
  }

 private:
  bool one_of(std::size_t at, std::string_view set) const {
    return at < source_.size() && set.find(source_[at]) != kNone;
  }
  bool has(std::size_t at, std::string_view text) const {
    return at <= source_.size() && source_.substr(at).starts_with(text);
  }
  std::size_t after_space(std::size_t at) const {
    while (is_space(char_at(source_, at).code)) at = char_at(source_, at).end;
    return at;
  }
  std::size_t inside(std::size_t tag) const { return tag + (one_of(tag + 2, "-+") ? 3 : 2); }

  void move_to(std::size_t at) {
    line_ += static_cast<int>(std::count(source_.begin() + at_, source_.begin() + at, '\n'));
    at_ = at;
  }
  void add(Token::Type type, std::string_view text) {
    tokens_.push_back({type, std::string(text), line_});
  }
  void take(Token::Type type, std::size_t end) {
    add(type, source_.substr(at_, end - at_));
    move_to(end);
  }
  [[noreturn]] void reject(const std::string& message) const {
    throw Fault(Fault::Cause::syntax, message, line_);
  }

  void text_before(std::size_t tag) {
    std::size_t end = tag;
    const bool strip_all = one_of(tag + 2, "-");
    if (strip_all || (one_of(tag + 1, "%#") && !one_of(tag + 2, "+"))) {
      const auto starts_line = [&] { return end == 0 || source_[end - 1] == '\n'; };
      while (end > at_ && is_space(char_before(source_, end).code) &&
             (strip_all || !starts_line())) {
        end = char_before(source_, end).begin;
      }
      if (!strip_all && !starts_line()) end = tag;
    }
    if (end > at_) take(Token::Type::text, end);
    move_to(tag);
  }

  /// Where the text goes on, if a tag ends at `at` with `ending`; else kNone.
  std::size_t after_close(std::size_t at, std::string_view ending) const {
    const bool block = ending != "}}";
    if (has(at, ending)) return at + (block && one_of(at + 2, "\n") ? 3 : 2);
    if (!has(at + 1, ending)) return kNone;
    return one_of(at, "-") ? after_space(at + 3) : block && one_of(at, "+") ? at + 3 : kNone;
  }

  /// Where the ending begins, if the block at `tag` holds only `name`; else kNone.
  std::size_t bare_tag(std::size_t tag, std::string_view name) const {
    const std::size_t word = after_space(inside(tag));
    if (!has(tag, "{%") || !has(word, name)) return kNone;
    const std::size_t close = after_space(word + name.size());
    return after_close(close, "%}") != kNone ? close : kNone;
  }

  void comment() {
    const std::size_t begin = inside(at_);
    const std::size_t close = source_.find("#}", begin);
    if (close == kNone) reject("a comment is not closed");
    move_to(after_close(close > begin && one_of(close - 1, "-+") ? close - 1 : close, "#}"));
  }

  void raw(std::size_t opening_close) {
    move_to(has(opening_close, "%}") ? opening_close + 2 : after_close(opening_close, "%}"));
    for (std::size_t tag = at_; (tag = source_.find("{%", tag)) != kNone; ++tag) {
      if (const std::size_t close = bare_tag(tag, "endraw"); close != kNone) {
        text_before(tag);
        return move_to(after_close(close, "%}"));
      }
    }
    reject("a raw block is not closed");
  }

  void code(bool block) {
    const std::string_view ending = block ? "%}" : "}}";
    take(block ? Token::Type::open_block : Token::Type::open_print, inside(at_));
    int braces = 0;
    for (move_to(after_space(at_)); at_ < source_.size(); move_to(after_space(at_))) {
      if (const std::size_t next = after_close(at_, ending); braces <= 0 && next != kNone) {
        add(Token::Type::close, ending);
        return move_to(next);
      }
      braces += one_of(at_, "{") ? 1 : one_of(at_, "}") ? -1 : 0;
      token();
    }
  }

  void token() {
    if (one_of(at_, "'\"")) return string();
    if (one_of(at_, kDigits)) return number();
    std::size_t end = at_;
    for (Char c = char_at(source_, end); is_letter(c.code) || is_digit(c.code) || c.code == '_';
         c = char_at(source_, end)) {
      end = c.end;
    }
    if (end - at_ > kMaxNameBytes) over_limit("a name", kMaxNameBytes, "bytes", line_);
    if (end > at_) return take(Token::Type::name, end);
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (has(at_, pair)) return take(Token::Type::symbol, at_ + 2);
    }
    take(Token::Type::symbol, char_at(source_, at_).end);
  }

  std::size_t after_digits(std::size_t at, std::string_view digits = kDigits) const {
    while (one_of(at, digits) || (one_of(at, "_") && one_of(at + 1, digits))) ++at;
    return at;
  }

  void number() {
    std::size_t end = after_digits(at_);
    Token::Type type = Token::Type::integer;
    if (has(at_, "0") && one_of(at_ + 1, "xXoObB")) {
      end = after_digits(at_ + 2, "0123456789abcdefABCDEF");
    } else if (!one_of(at_ - 1, ".")) {  // `rows.0.1` holds two indices.
      const std::size_t whole = end;
      if (one_of(end, ".") && one_of(end + 1, kDigits)) end = after_digits(end + 1);
      const std::size_t exponent = end + (one_of(end + 1, "+-") ? 2 : 1);
      if (one_of(end, "eE") && one_of(exponent, kDigits)) end = after_digits(exponent);
      if (end > whole) type = Token::Type::real;
    }
    take(type, end);
    std::erase(tokens_.back().text, '_');
  }

  void string() {
    std::string value;
    std::size_t at = at_ + 1;
    while (!has(at, source_.substr(at_, 1))) {
      if (at + 1 >= source_.size()) reject("a string is not closed");
      value += source_[at] == '\\' ? escape(at) : std::string(1, source_[at++]);
    }
    add(Token::Type::string, value);
    move_to(at + 1);
  }

  /// Reads the escape whose backslash is at `at`, and moves `at` past it.
  std::string escape(std::size_t& at) const {
    const char letter = source_[++at];
    if (letter == 'N') unsupported("escape", "\\N", line_);
    if (const std::size_t i = std::string_view("\\'\"abfnrtv\n").find(letter); i != kNone) {
      ++at;
      return std::string(std::string_view("\\'\"\a\b\f\n\r\t\v").substr(i, 1));
    }
    const bool octal = one_of(at, "01234567");
    if (!octal && !one_of(at, "xuU")) return "\\";
    const std::size_t size = octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
    const std::string_view digits = source_.substr(octal ? at : ++at, size);
    std::uint32_t code = 0;
    const std::size_t read =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, octal ? 8 : 16).ptr -
        digits.data();
    if ((!octal && read != size) || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
      reject("an escape in a string names no character");
    }
    at += read;
    return to_utf8(static_cast<std::int32_t>(code));
  }

  std::string_view source_;
  std::size_t at_ = 0;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  const std::string normalized = normalize_lines(source);
  return Lexer(normalized).run();
}

}  // namespace reprise::jinja
