#include "core/chat/reply/json_scanner.hpp"

#include <fmt/format.h>

#include <cctype>
#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/chat/reply/bytes.hpp"

namespace reprise::reply {
namespace {

bool is_one_of(char byte, std::string_view bytes) { return bytes.find(byte) != bytes.npos; }

bool is_control_byte(char byte) { return static_cast<unsigned char>(byte) < 0x20; }

bool is_json_number(std::string_view text) {
  const auto skip = [&](std::string_view bytes) {
    const bool found = !text.empty() && is_one_of(text.front(), bytes);
    if (found) text.remove_prefix(1);
    return found;
  };
  const auto digits = [&] {
    bool any = false;
    while (skip("0123456789")) any = true;
    return any;
  };
  skip("-");
  if (!skip("0") && !digits()) return false;
  if (skip(".") && !digits()) return false;
  if (!skip("eE")) return text.empty();
  skip("+-");
  return digits() && text.empty();
}

/// The JSON for a number, a boolean or null; empty if the text is none of these.
std::string spell_word(std::string_view text) {
  std::string word(text);
  // Few clients can hold a number that overflows.
  if (is_json_number(word)) return std::isinf(std::strtod(word.c_str(), nullptr)) ? "" : word;
  for (char& letter : word) letter = static_cast<char>(std::tolower(letter & 0xFF));
  if (word == "none") return "null";
  return word == "true" || word == "false" || word == "null" ? word : "";
}

bool is_word_byte(char byte) { return std::isalnum(byte & 0xFF) != 0 || is_one_of(byte, "+-."); }

Json value_of(const std::string& json) { return try_parse(json).value_or(Json()); }

}  // namespace

void append_escaped(std::string& json, char byte) {
  constexpr std::string_view kRaw = "\"\\\n\r\t";
  constexpr std::string_view kLetters = "\"\\nrt";
  if (const std::size_t index = kRaw.find(byte); index != kRaw.npos) {
    json += {'\\', kLetters[index]};
  } else if (is_control_byte(byte)) {
    json += fmt::format("\\u{:04x}", static_cast<int>(byte));
  } else {
    json += byte;
  }
}

JsonScanner::Status JsonScanner::push(char byte) {
  if (state_ == State::word) {
    if (!is_word_byte(byte)) return end_word(byte);
    scalar_ += byte;
    return Status::more;
  }
  if (state_ >= State::string) return state_ == State::string ? in_string(byte) : in_escape(byte);
  if (is_space(byte)) {
    if (!open_.empty()) lead_ += byte;
    return Status::more;
  }
  if (state_ == State::value) return begin_value(byte);
  if (state_ == State::colon) {
    lead_ += byte;
    return go(State::value, byte == ':');
  }
  if (open_.empty()) return Status::bad;
  if (byte == open_.back().closer) return close(byte);
  if (state_ == State::after_value) {
    return go(open_.back().closer == '}' ? State::key : State::item, byte == ',');
  }
  if (state_ == State::item) {
    schema_ = open_.back().schema.item(open_.back().given);
    return begin_value(byte);
  }
  in_key_ = holds_string_ = true;
  quote_ = byte;
  scalar_ = '"';
  return go(State::string, is_one_of(byte, "\"'"));
}

JsonScanner::Status JsonScanner::begin_value(char byte) {
  in_key_ = false;
  if (const std::size_t kind = std::string_view("{[(").find(byte); kind != std::string_view::npos) {
    give_lead();
    text_ += "{[["[kind];
    open_.push_back({"}])"[kind], std::move(schema_)});
    return go(byte == '{' ? State::key : State::item, open_.size() <= max_depth_);
  }
  scalar_ = is_one_of(byte, "\"'") ? '"' : byte;
  if (scalar_ != "\"") return go(State::word, is_word_byte(byte));
  quote_ = byte;
  holds_string_ = !schema_.allows_strings();
  if (!holds_string_) {
    give_lead();
    text_ += '"';
  }
  return go(State::string);
}

JsonScanner::Status JsonScanner::close(char byte) {
  text_ += std::exchange(lead_, {}) + (byte == '}' ? '}' : ']');
  open_.pop_back();
  return end_value();
}

JsonScanner::Status JsonScanner::in_string(char byte) {
  if (byte == kTokenFlag) return Status::more;  // Within a string, a marker is text.
  if (byte == '\\') return go(State::escape);
  std::string& out = holds_string_ ? scalar_ : text_;
  if (byte != quote_) {
    append_escaped(out, byte);
    return Status::more;
  }
  out += '"';
  if (!holds_string_) return end_value();
  if (in_key_) return end_key();
  const Json value = value_of(scalar_);
  return value.is_string() ? end_scalar(scalar_, value.get<std::string>()) : Status::bad;
}

JsonScanner::Status JsonScanner::in_escape(char byte) {
  std::string& out = holds_string_ ? scalar_ : text_;
  if (state_ == State::hex) {
    out += byte;
    return go(--hex_left_ == 0 ? State::string : State::hex, std::isxdigit(byte & 0xFF) != 0);
  }
  if (!is_one_of(byte, "\"\\/bfnrtu'")) return Status::bad;
  if (byte != '\'') out += '\\';
  out += byte;
  hex_left_ = 4;
  return go(byte == 'u' ? State::hex : State::string);
}

JsonScanner::Status JsonScanner::end_key() {
  const Json key = value_of(scalar_);
  if (!key.is_string()) return Status::bad;
  key_ = key.get<std::string>();
  lead_ += scalar_;
  schema_ = open_.back().schema.property(key_);
  return go(State::colon, open_.back().keys.insert(key_).second);
}

JsonScanner::Status JsonScanner::end_word(char next) {
  const std::string json = spell_word(scalar_);
  if (json.empty()) return Status::bad;
  return end_scalar(json, json) == Status::done ? Status::done : push(next);
}

/// `spelled` is the value without any quotes.
JsonScanner::Status JsonScanner::end_scalar(const std::string& json, std::string_view spelled) {
  std::string given = json;
  if (!schema_.allows_type_of(value_of(json))) {
    const bool is_member = !open_.empty() && open_.back().closer == '}';
    if (is_member && says_nothing(spelled, open_.back().schema, key_)) {
      lead_.clear();
      return end_value();
    }
    if (json.starts_with('"')) {
      given = spell_typed(spelled, schema_, max_depth_ - open_.size()).value_or(json);
    } else if (json != "null" && schema_.allows_strings()) {
      given = '"' + json + '"';
    }
  }
  give_lead();
  text_ += given;
  return end_value();
}

void JsonScanner::give_lead() {
  if (!open_.empty() && open_.back().given++ > 0) text_ += ',';
  text_ += std::exchange(lead_, {});
}

JsonScanner::Status JsonScanner::end_value() {
  state_ = State::after_value;
  return open_.empty() ? Status::done : Status::more;
}

JsonScanner::Status JsonScanner::go(State state, bool allowed) {
  state_ = state;
  return allowed ? Status::more : Status::bad;
}

std::optional<std::string> spell_typed(std::string_view text, const Schema& schema,
                                       std::size_t max_depth) {
  text = trim(text).empty() ? "null" : trim(text);
  JsonScanner scanner(schema, max_depth);
  auto status = JsonScanner::Status::more;
  std::size_t read = 0;
  while (status == JsonScanner::Status::more && read < text.size()) {
    status = scanner.push(text[read++]);
  }
  const bool is_word = is_word_byte(text.front());
  if (read < text.size() || (is_word && status != JsonScanner::Status::more)) return {};
  if (is_word) status = scanner.push(' ');
  if (status != JsonScanner::Status::done) return {};
  const Json value = value_of(scanner.text());
  if (value.is_string() || !schema.allows_type_of(value)) return {};
  return scanner.text();
}

bool says_nothing(std::string_view text, const Schema& object, std::string_view key) {
  return (trim(text).empty() || spell_word(trim(text)) == "null") &&
         !object.property(key).allows_type_of(nullptr) && !object.needs(key);
}

}  // namespace reprise::reply
