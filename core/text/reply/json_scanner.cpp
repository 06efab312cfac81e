#include "core/text/reply/json_scanner.hpp"

#include <fmt/core.h>

#include <cctype>
#include <cmath>
#include <cstdlib>

#include "core/text/reply/spaces.hpp"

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
  const bool raw_control = state_ == State::string && is_control_byte(byte);
  const Status status = step(byte);
  if (raw_control) {
    append_escaped(text_, byte);
  } else if (status != Status::bad) {
    text_ += byte;
  }
  return status;
}

JsonScanner::Status JsonScanner::step(char byte) {
  if (state_ < State::string && is_space(byte)) return Status::more;
  switch (state_) {
    case State::first_item:
      return byte == ']' ? after_value(byte) : begin_value(byte);
    case State::value:
      return begin_value(byte);
    case State::first_key:
      if (byte == '}') return after_value(byte);
      [[fallthrough]];
    case State::key:
      in_key_ = true;
      return go(State::string, byte == '"');
    case State::colon:
      return go(State::value, byte == ':');
    case State::after_value:
      return after_value(byte);
    case State::word:
      if (byte != word_left_.front()) return Status::bad;
      word_left_.remove_prefix(1);
      return word_left_.empty() ? end_value() : Status::more;
    case State::number:
      return in_number(byte);
    default:
      return in_string(byte);
  }
}

JsonScanner::Status JsonScanner::begin_value(char byte) {
  in_key_ = false;
  if (byte == '"') return go(State::string);
  if (byte == '{' || byte == '[') {
    closers_ += byte == '{' ? '}' : ']';
    return go(byte == '{' ? State::first_key : State::first_item,
              closers_.size() <= kMaxArgumentDepth);
  }
  for (const std::string_view word : {"true", "false", "null"}) {
    if (byte != word.front()) continue;
    word_left_ = word.substr(1);
    return go(State::word);
  }
  number_ = byte;
  return go(State::number, is_one_of(byte, "-0123456789"));
}

JsonScanner::Status JsonScanner::after_value(char byte) {
  if (closers_.empty()) return Status::bad;
  if (byte == ',') return go(closers_.back() == '}' ? State::key : State::value);
  if (byte != closers_.back()) return Status::bad;
  closers_.pop_back();
  return end_value();
}

JsonScanner::Status JsonScanner::in_string(char byte) {
  if (state_ == State::hex) {
    return go(--hex_left_ == 0 ? State::string : State::hex,
              std::isxdigit(static_cast<unsigned char>(byte)) != 0);
  }
  if (state_ == State::escape) {
    hex_left_ = 4;
    return go(byte == 'u' ? State::hex : State::string, is_one_of(byte, "\"\\/bfnrtu"));
  }
  if (byte == '"') return in_key_ ? go(State::colon) : end_value();
  return go(byte == '\\' ? State::escape : State::string);
}

JsonScanner::Status JsonScanner::in_number(char byte) {
  if (is_one_of(byte, "0123456789+-.eE")) {
    number_ += byte;
    // Few clients can hold one that overflows, so not even a stream may show it.
    return std::isinf(std::strtod(number_.c_str(), nullptr)) ? Status::bad : Status::more;
  }
  if (!is_json_number(number_)) return Status::bad;
  state_ = State::after_value;
  return step(byte);
}

JsonScanner::Status JsonScanner::end_value() {
  state_ = State::after_value;
  return closers_.empty() ? Status::done : Status::more;
}

JsonScanner::Status JsonScanner::go(State state, bool allowed) {
  state_ = state;
  return allowed ? Status::more : Status::bad;
}

}  // namespace reprise::reply
