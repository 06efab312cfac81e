// Characters in text that need not be valid UTF-8.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace reprise {

/// U+FFFD, which stands for bytes that are no character.
inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

struct Character {
  std::int32_t code = -1;  ///< Negative for a stray byte.
  std::size_t bytes = 1;
};

/// The text must not be empty.
Character first_character(std::string_view text);
Character last_character(std::string_view text);

std::string to_utf8(std::int32_t code);

/// Whether the byte goes on with a character that an earlier byte began.
constexpr bool is_continuation_byte(char byte) { return (byte & 0xC0) == 0x80; }

/// The bytes in a character that starts with `lead`; 0 if none does.
constexpr std::size_t sequence_length(unsigned char lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  if (lead < 0xE0) return 2;
  return lead < 0xF0 ? 3 : 4;
}

/// Checks UTF-8 that arrives a byte at a time, which utf8proc cannot: it says at the first byte
/// that no character can go on this way. Equal states compare equal, so it can be a part of an
/// automaton's.
class Utf8Recognizer {
 public:
  bool is_between_characters() const { return left_ == 0; }
  bool operator==(const Utf8Recognizer&) const = default;

  /// Takes the next byte. If it may not come next, the result is false and nothing changes.
  bool push(unsigned char byte) {
    if (left_ > 0) {
      if (byte < lowest_ || byte > highest_) return false;
      --left_;
      lowest_ = 0x80;
      highest_ = 0xBF;
      return true;
    }
    const std::size_t length = sequence_length(byte);
    if (length == 0) return false;
    left_ = length - 1;
    // The second byte's range rules out overlong forms, surrogates and what lies beyond U+10FFFF.
    lowest_ = byte == 0xE0 ? 0xA0 : byte == 0xF0 ? 0x90 : 0x80;
    highest_ = byte == 0xED ? 0x9F : byte == 0xF4 ? 0x8F : 0xBF;
    return true;
  }

 private:
  std::uint8_t left_ = 0;
  std::uint8_t lowest_ = 0x80;
  std::uint8_t highest_ = 0xBF;
};

/// How many bytes at the start are valid UTF-8.
std::size_t valid_utf8_length(std::string_view text);

bool is_white_space(std::int32_t code);

}  // namespace reprise
