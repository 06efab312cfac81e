// The inside of a JSON string, a byte at a time.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/lib/base/unicode.hpp"

namespace reprise::grammar {

/// Checks the characters of a JSON string, byte by byte: valid UTF-8, known escapes, and surrogates
/// only in pairs. The caller looks for the closing quote between characters.
class StringLexer {
 public:
  bool between_characters() const { return state_ == State::between; }
  bool after_backslash() const { return state_ == State::escape; }
  bool operator==(const StringLexer&) const = default;

  bool push(unsigned char byte) {
    switch (state_) {
      case State::between:
        return begin(byte);
      case State::tail:
        return push_utf8(byte);
      case State::escape:
        if (byte == 'u') return expect(State::hex, 4, 0, 15);
        return std::string_view("\"\\/bfnrt").find(byte) != std::string_view::npos && expect({}, 0);
      case State::hex:
        return push_hex(byte);
      case State::pair:
        break;
    }
    if (left_ == 2) return byte == '\\' && expect(State::pair, 1);
    pair_ = Pair::second;
    return byte == 'u' && expect(State::hex, 4, 0xD, 0xD);
  }

 private:
  enum class State : std::uint8_t { between, tail, escape, hex, pair };
  enum class Pair : std::uint8_t { none, perhaps, first, second };

  /// `left` more bytes of an escape. A digit that comes next must be from `low` to `high`.
  bool expect(State state, int left, int low = 0, int high = 0) {
    state_ = state;
    left_ = left;
    low_ = low;
    high_ = high;
    if (left == 0) *this = {};
    return true;
  }

  bool begin(unsigned char byte) {
    if (byte == '\\') return expect(State::escape, 1);
    if (byte < 0x80) return byte >= 0x20;
    return push_utf8(byte);
  }

  bool push_utf8(unsigned char byte) {
    if (!utf8_.push(byte)) return false;
    state_ = utf8_.is_between_characters() ? State::between : State::tail;
    return true;
  }

  bool push_hex(unsigned char byte) {
    const int letter = (byte | 0x20) - 'a';
    const bool is_digit = byte >= '0' && byte <= '9';
    const int digit = is_digit ? byte - '0' : letter >= 0 && letter < 6 ? letter + 10 : -1;
    if (digit < low_ || digit > high_) return false;
    if (left_ == 4 && pair_ == Pair::second) return expect(State::hex, 3, 0xC, 0xF);
    if (left_ == 4 && digit == 0xD) {
      pair_ = Pair::perhaps;
      return expect(State::hex, 3, 0, 0xB);
    }
    if (pair_ == Pair::perhaps) pair_ = digit >= 8 ? Pair::first : Pair::none;
    if (left_ == 1 && pair_ == Pair::first) return expect(State::pair, 2);
    return expect(State::hex, left_ - 1, 0, 15);
  }

  State state_ = State::between;
  Utf8Recognizer utf8_;
  Pair pair_ = Pair::none;
  std::uint8_t left_ = 0;
  std::uint8_t low_ = 0;
  std::uint8_t high_ = 0;
};

}  // namespace reprise::grammar
