#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "core/base/token.hpp"

namespace reprise {

/// All that the engine needs of a tokenizer.
struct TokenText {
  std::size_t size = 0;  ///< No id from here on is ever drawn.
  /// The bytes that a token adds to a reply: none for a control token.
  std::function<std::string_view(Token)> shown;
};

}  // namespace reprise
