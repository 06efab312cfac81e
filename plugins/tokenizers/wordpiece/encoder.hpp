// WordPiece, from text to tokens: added tokens are found, the rest is normalized and split at white
// space and around punctuation, and each word is spelled with the longest tokens that fit, from the
// left. A word that cannot be spelled so is unknown, as a whole.
//
// The ids are those of the `tokenizers` library, with two exceptions. Literal bytes make no control
// token but the unknown one. And characters are classified by the system's utf8proc, while that
// library knows no mark, punctuation or format character that came after Unicode 8.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <reprise/tokenizer.hpp>
#include <string_view>
#include <vector>

#include "vocabulary.hpp"

namespace reprise::wordpiece {

class Encoder final : public sdk::TextEncoder {
 public:
  /// Throws sdk::Failure if the vocabulary contradicts itself.
  explicit Encoder(Vocabulary vocabulary);
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;

  Facts facts() const noexcept override;
  /// The piece of a token that starts a word starts with a space.
  Piece piece(Token token) const noexcept override;
  Token find_token(std::string_view spelling) const noexcept override;
  std::vector<Token> encode(MarkedText text) const override;

 private:
  /// The keys are views of `vocabulary_`, without their marks.
  using Table = boost::unordered_flat_map<std::string_view, Token, std::hash<std::string_view>>;

  void enter(Token token);
  void encode_words(std::string_view text, std::vector<Token>& tokens) const;
  void encode_word(std::string_view word, std::size_t characters, std::vector<Token>& tokens) const;

  Vocabulary vocabulary_;
  AddedTokens added_as_written_;
  AddedTokens added_normalized_;
  std::vector<std::string> pieces_;
  std::vector<bool> control_;
  Table starts_;
  Table continuations_;
  std::size_t longest_token_ = 0;  ///< In bytes.
};

}  // namespace reprise::wordpiece
