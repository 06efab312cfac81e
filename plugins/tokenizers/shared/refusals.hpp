// How a plugin says that it cannot use a vocabulary. Each message is one line that names the
// file, the cause and the way out. A damaged file stops the start; one that is declined goes on to
// the next tokenizer plugin.
#pragma once

#include <reprise/error.hpp>
#include <string>
#include <string_view>

#include "unicode.hpp"

namespace reprise::tokenizers {

/// Returns text from a file for a message: in double quotes, cut after about 200 bytes, and with
/// control characters and stray bytes as \xNN.
inline std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string quoted = "\"";
  while (!text.empty() && quoted.size() <= kLongest) {
    const Character character = first_character(text);
    if (character.code < ' ' || character.code == 0x7F) {
      const auto byte = static_cast<unsigned char>(text.front());
      quoted += {'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
    } else {
      quoted += text.substr(0, character.bytes);
    }
    text.remove_prefix(character.bytes);
  }
  return quoted + (text.empty() ? "\"" : "...\"");
}

/// `fault` says the cause and the way out.
[[noreturn]] inline void refuse_file(const std::string& path, const std::string& fault) {
  throw sdk::Failure(path + ' ' + fault);
}

[[noreturn]] inline void refuse_damaged(const std::string& path, const std::string& cause) {
  refuse_file(path, "is damaged: " + cause + "; download or convert the model again");
}

/// `fault` says the cause and the way out.
[[noreturn]] inline void decline(const std::string& path, const std::string& fault) {
  throw sdk::Failure(path + ' ' + fault, REPRISE_UNSUPPORTED);
}

}  // namespace reprise::tokenizers
