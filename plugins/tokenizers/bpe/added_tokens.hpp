// Added tokens are found by their spelling, before the text around them is split into words.
#pragma once

#include <bitset>
#include <cstddef>
#include <optional>
#include <reprise/tokenizer.hpp>
#include <string_view>
#include <vector>

#include "vocabulary.hpp"

namespace reprise::bpe {

using sdk::MarkedText;

/// Finds tokens by their spelling: the leftmost first, and there the longest.
class AddedTokens {
 public:
  /// A match includes the white space that the token strips.
  struct Match {
    std::size_t begin = 0;
    std::size_t end = 0;
    Token token = 0;
  };

  /// Takes those of the vocabulary's added tokens whose `normalized` flag is as given.
  AddedTokens(const Vocabulary& vocabulary, bool normalized);

  /// Returns the first match at or after `from`. A control token matches no literal byte.
  std::optional<Match> find(MarkedText text, std::size_t from) const;

 private:
  const AddedToken* longest_at(MarkedText text, std::size_t place) const;

  std::vector<AddedToken> sorted_;
  std::bitset<256> first_bytes_;
};

}  // namespace reprise::bpe
