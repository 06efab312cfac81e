// BPE, from text to tokens: added tokens are found, the rest is normalized and split into words,
// and each word's bytes or characters are merged.
//
// The ids are those of the `tokenizers` library, which also drops a byte that the vocabulary lacks.
// There are two exceptions. Literal bytes make no control token, though they do make the added
// tokens that are not marked as special. And characters are classified and normalized by the
// system's PCRE2 and utf8proc, so those that Unicode added recently may split or compose otherwise.
#pragma once

#include <reprise/tokenizer.hpp>
#include <string_view>
#include <vector>

#include "../shared/added_tokens.hpp"
#include "bpe.hpp"
#include "splitter.hpp"
#include "vocabulary.hpp"

namespace reprise::bpe {

class Encoder final : public sdk::TextEncoder {
 public:
  /// Keeps no reference to `vocabulary`. Throws sdk::Failure if that contradicts itself, or has a
  /// pattern that is not supported.
  explicit Encoder(const Vocabulary& vocabulary);

  Facts facts() const noexcept override;
  Piece piece(Token token) const noexcept override;
  Token find_token(std::string_view spelling) const noexcept override;
  std::vector<Token> encode(MarkedText text) const override;

 private:
  Bpe bpe_;
  Splitter splitter_;
  AddedTokens added_as_written_;
  AddedTokens added_normalized_;
  bool nfc_;
  bool marks_spaces_;
  bool drops_text_;
  Token unknown_;
  std::vector<Token> prefix_;
  std::vector<Token> end_tokens_;
};

}  // namespace reprise::bpe
