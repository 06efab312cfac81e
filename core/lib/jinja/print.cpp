#include "core/lib/jinja/print.hpp"

#include <cmath>

#include "core/lib/jinja/access.hpp"
#include "core/lib/jinja/builtin.hpp"
#include "core/lib/jinja/strings.hpp"
#include "core/lib/jinja/unicode.hpp"

namespace reprise::jinja {
namespace {

std::string spell_number(const Value& value) {
  if (value.is_integer()) return std::to_string(value.integer());
  if (!value.spelling().empty()) return std::string(value.spelling());
  if (std::isnan(value.real())) return "nan";
  // fmt and Python agree on the shortest digits and on when to use an exponent.
  const std::string digits = fmt::format("{}", value.real());
  return digits.find_first_of(".ei") == std::string::npos ? digits + ".0" : digits;
}

std::string common_escape(std::int32_t code, char quote_mark) {
  if (code == quote_mark || code == '\\') return {'\\', static_cast<char>(code)};
  return code == '\n' ? "\\n" : code == '\r' ? "\\r" : code == '\t' ? "\\t" : "";
}

std::string python_escape(std::int32_t code, char quote_mark) {
  std::string common = common_escape(code, quote_mark);
  if (!common.empty() || is_printable(code)) return common;
  if (code <= 0xFF) return fmt::format("\\x{:02x}", code);
  return code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

std::string json_escape(std::int32_t code, bool ensure_ascii) {
  if (code == '\b' || code == '\f') return code == '\b' ? "\\b" : "\\f";
  std::string common = common_escape(code, '"');
  if (!common.empty() || (code >= ' ' && (code <= '~' || !ensure_ascii))) return common;
  if (code <= 0xFFFF) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
}

/// Writes JSON if it has a style, and Python otherwise.
class Printer {
 public:
  explicit Printer(const JsonStyle* json) : json_(json) {}

  Text print(const Value& value) {
    write(value);
    return out_;
  }

 private:
  void put(std::string_view bytes) { out_.append(bytes, literal_); }
  void put(const Text& text) { literal_ ? out_.append(text.view(), true) : out_.append(text); }

  void write(const Value& value) {
    // A namespace can hold itself, so the depth of values is no bound here.
    const Level level(depth_, kMaxValueDepth + 1, "the nesting of a value");
    const bool outer = std::exchange(literal_, literal_ || value.from_request());
    json_ != nullptr ? write_json(value) : write_python(value);
    literal_ = outer;
  }

  void write_python(const Value& value) {
    if (value.is(Kind::undefined)) return put("Undefined");
    if (value.is(Kind::none)) return put("None");
    if (value.is(Kind::boolean)) return put(value.truthy() ? "True" : "False");
    if (value.is_number()) return put(spell_number(value));
    if (value.is(Kind::string)) return write_string(value.text());
    if (value.is(Kind::dict)) return write_items("{", pairs(value.dict()), "}");
    if (value.is(Kind::list)) return write_items("[", value.items(), "]");
    if (value.is(Kind::tuple)) {
      return write_items("(", value.items(), value.items().size() == 1 ? ",)" : ")");
    }
    if (value.is(Kind::view)) {
      put(value.spelling());
      return write_items("([", value.items(), "])");
    }
    if (value.is(Kind::range)) unsupported("printing of", "range");
    // Python adds an address to these, which no prompt can depend on.
    if (value.is(Kind::generator)) return put("<generator>");
    const Dict* fields = value.object().fields();
    if (fields == nullptr) return put(fmt::format("<{}>", value.object().type()));
    put("<Namespace ");
    write_items("{", pairs(*fields), "}>");
  }

  void write_json(const Value& value) {
    if (value.is(Kind::string)) return write_string(value.text());
    if (value.is(Kind::list) || value.is(Kind::tuple)) return write_items("[", value.items(), "]");
    if (!value.is(Kind::dict)) return put(json_scalar(value));
    const List entries = pairs(value.dict());
    if (!json_->sort_keys) return write_items("{", entries, "}");
    write_items("{", sorted(entries, iterate(value).items(), false), "}");
  }

  static std::string json_scalar(const Value& value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.truthy() ? "true" : "false";
    if (!value.is_number()) fail("{} cannot be written as JSON", value.describe());
    if (std::isinf(value.real())) return value.real() > 0 ? "Infinity" : "-Infinity";
    return std::isnan(value.real()) ? "NaN" : spell_number(value);
  }

  void write_string(const Text& text) {
    const std::string_view bytes = text.view();
    const bool double_quoted =
        json_ != nullptr || (bytes.find('\'') != kNotFound && bytes.find('"') == kNotFound);
    const std::string_view mark = double_quoted ? "\"" : "'";
    put(mark);
    put(substitute(text, [&](std::int32_t code) {
      return json_ != nullptr ? json_escape(code, json_->ensure_ascii)
                              : python_escape(code, mark[0]);
    }));
    put(mark);
  }

  /// Between braces, the items are (key, value) tuples.
  void write_items(std::string_view open, const List& items, std::string_view close) {
    put(open);
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (i > 0) json_ != nullptr ? put(json_->item_separator) : put(", ");
      break_line(depth_);
      if (open == "{") write_key(items[i].items()[0]);
      write(open == "{" ? items[i].items()[1] : items[i]);
    }
    if (!items.empty()) break_line(depth_ - 1);
    put(close);
  }

  void write_key(const Value& key) {
    const bool as_is = json_ == nullptr || key.is(Kind::string);
    write(as_is ? key : Value(Text(json_scalar(key), key.from_request())));
    json_ != nullptr ? put(json_->key_separator) : put(": ");
  }

  void break_line(int depth) {
    if (json_ == nullptr || !json_->indent) return;
    put("\n");
    for (int i = 0; i < depth && !json_->indent->empty(); ++i) put(*json_->indent);
  }

  const JsonStyle* json_;
  Text out_;
  bool literal_ = false;
  int depth_ = 0;
};

}  // namespace

Text to_text(const Value& value) {
  if (value.is(Kind::string)) return value.text();
  return value.is(Kind::undefined) ? Text() : to_repr(value);
}

Text to_repr(const Value& value) { return Printer(nullptr).print(value); }

Text to_json(const Value& value, const JsonStyle& style) { return Printer(&style).print(value); }

}  // namespace reprise::jinja
