// Characters in text that need not be valid UTF-8, classified as the `tokenizers` library does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace reprise::tokenizers {

struct Character {
  std::int32_t code = -1;  ///< Negative for a stray byte.
  std::size_t bytes = 1;
};

/// For both of these, the text must not be empty.
Character first_character(std::string_view text);
Character last_character(std::string_view text);

/// Returns how many bytes at the start are valid UTF-8.
std::size_t valid_utf8_length(std::string_view text);

bool is_white_space(std::int32_t code);
bool is_word_character(std::int32_t code);

/// Unicode's punctuation, and all of ASCII's other visible signs.
bool is_punctuation(std::int32_t code);
/// A control or format character, or one for private use.
bool is_unprintable(std::int32_t code);
bool is_nonspacing_mark(std::int32_t code);

/// Appends a character in lower case, whatever stands around it.
void append_lower_case(std::int32_t code, std::string& text);

/// These return normalization forms C and D, in time close to linear. Stray bytes stay as they are.
std::string to_nfc(std::string_view text);
std::string to_nfd(std::string_view text);

}  // namespace reprise::tokenizers
