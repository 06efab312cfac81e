// How tokens and text meet in the engine.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>

#include "core/lib/base/token.hpp"

namespace reprise {

/// All that the engine needs of a tokenizer.
struct TokenText {
  std::size_t size = 0;  ///< No id from here on is ever drawn.
  /// The bytes that a token adds to a reply: none for a control token, unless it is among
  /// `shown_controls`.
  std::function<std::string_view(Token, std::span<const Token> shown_controls)> shown;
};

/// A token, and where its bytes start in some text. One that starts within a character is placed at
/// that character.
struct TokenInText {
  Token token = 0;
  std::size_t at = 0;
};

}  // namespace reprise
