// For tests of bad input.
#pragma once

#include <random>
#include <stdexcept>
#include <string>
#include <string_view>

#include "core/lib/base/error.hpp"

namespace reprise::test {

/// The message of the Error that `action` throws, or "" if it throws none. Any other exception, or
/// a message that is not one line with a way out, escapes to fail the test.
template <class Action>
std::string refusal(const Action& action) {
  try {
    action();
    return "";
  } catch (const Error& error) {
    std::string message = error.what();
    if (message.find('\n') != std::string::npos || message.find("; ") == std::string::npos) {
      throw std::logic_error("a poor message: " + message);
    }
    return message;
  }
}

/// `bytes` with one to three changes: a flipped bit, an extreme number, or a slip in JSON.
inline std::string corrupted(std::string bytes, std::mt19937& random) {
  constexpr std::string_view kJson = "0123456789-.e\"[]{},:/\\";
  for (auto changes = 1 + random() % 3; changes > 0; --changes) {
    const std::size_t place = random() % bytes.size();
    const std::size_t run = std::min<std::size_t>(1 + random() % 8, bytes.size() - place);
    switch (random() % 4) {
      case 0:
        bytes[place] = static_cast<char>(bytes[place] ^ (1 << random() % 8));
        break;
      case 1:
        bytes.replace(place, run, run, random() % 2 == 0 ? '\0' : '\xFF');
        break;
      default:
        bytes[place] = kJson[random() % kJson.size()];
    }
  }
  return bytes;
}

}  // namespace reprise::test
