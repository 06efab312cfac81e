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
  /// The bytes that a token adds to a reply: none for a control token, unless it is among the
  /// markers.
  std::function<std::string_view(Token, std::span<const Token> markers)> shown;
};

}  // namespace reprise
