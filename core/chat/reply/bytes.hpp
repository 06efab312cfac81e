// The bytes that the readers and the grammar work on.
//
// Both take a reply a byte at a time, and some markers count only as one token (ReplySyntax's
// exact_tokens). Such a token is therefore written as a flag and then its spelling, in the reply
// and in the markers alike. The flag is no part of any UTF-8 text, so no other tokens can spell it.
// It never leaves the parser.
#pragma once

#include <string>
#include <string_view>

#include "core/lib/base/strings.hpp"

namespace reprise::reply {

inline constexpr char kTokenFlag = '\xFF';

inline bool is_space(char byte) { return kSpaces.find(byte) != std::string_view::npos; }

inline std::string without_flags(std::string_view bytes) {
  std::string text(bytes);
  std::erase(text, kTokenFlag);
  return text;
}

}  // namespace reprise::reply
