// Splits a template's source into text and the tokens of its tags.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace reprise::jinja {

struct Token {
  enum class Type { text, open_print, open_block, close, name, string, integer, real, symbol, end };

  Type type = Type::end;
  std::string text;  ///< Of a string, its value; of a number, its digits without underscores.
  int line = 0;
};

/// Drops comments, and white space as Jinja does with trim_blocks and lstrip_blocks. Every kind of
/// line ending becomes "\n", and the last one goes. The last token is `end`.
std::vector<Token> tokenize(std::string_view source);

}  // namespace reprise::jinja
