// Added tokens are found by their spelling, before the text around them is split into words.
#pragma once

#include <bitset>
#include <cstddef>
#include <functional>
#include <optional>
#include <reprise/tokenizer.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::tokenizers {

using sdk::MarkedText;
using Token = std::int32_t;

inline constexpr std::size_t kMaxAddedTokenBytes = 1024;

/// A token that is found by its spelling, before the text is split into words.
struct AddedToken {
  std::string text;
  Token id = 0;
  bool control = false;
  bool normalized = false;   ///< Looked for after normalization, not before.
  bool single_word = false;  ///< Not found next to a word character.
  bool strip_left = false;   ///< Takes the white space before it.
  bool strip_right = false;  ///< Takes the white space after it.
};

/// Finds tokens by their spelling: the leftmost first, and there the longest.
class AddedTokens {
 public:
  using Normalize = std::function<std::string(std::string_view)>;

  /// With `normalize`, it takes those of `all` that are looked for after normalization, and spells
  /// them so. Without, it takes the others. Throws sdk::Failure, naming `origin`, for one that is
  /// too long.
  AddedTokens(std::span<const AddedToken> all, const std::string& origin,
              const Normalize& normalize = {});

  /// Appends the added tokens in `text`, and calls `encode_rest` for what lies around them. A
  /// control token matches no literal byte.
  template <class Encode>
  void encode_around(MarkedText text, std::vector<Token>& tokens, const Encode& encode_rest) const {
    std::size_t done = 0;
    while (const auto match = find(text, done)) {
      if (match->begin > done) encode_rest(text.slice(done, match->begin));
      tokens.push_back(match->token);
      done = match->end;
    }
    if (done < text.bytes.size()) encode_rest(text.slice(done, text.bytes.size()));
  }

 private:
  /// A match includes the white space that the token strips.
  struct Match {
    std::size_t begin = 0;
    std::size_t end = 0;
    Token token = 0;
  };

  /// Returns the first match at or after `from`.
  std::optional<Match> find(MarkedText text, std::size_t from) const;
  const AddedToken* longest_at(MarkedText text, std::size_t place) const;

  std::vector<AddedToken> sorted_;
  std::bitset<256> first_bytes_;
};

}  // namespace reprise::tokenizers
