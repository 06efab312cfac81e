#pragma once

#include <bitset>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "core/chat/tokenizer/vocabulary.hpp"

namespace reprise {

/// Text with a flag for each byte, which is 1 where no control token may be found and otherwise 0.
struct MarkedText {
  std::string_view bytes;
  std::string_view literal;

  MarkedText slice(std::size_t begin, std::size_t end) const {
    return {bytes.substr(begin, end - begin), literal.substr(begin, end - begin)};
  }
};

/// Finds tokens by their spelling: the leftmost first, and there the longest.
class AddedTokens {
 public:
  /// With the white space that the token strips.
  struct Match {
    std::size_t begin = 0;
    std::size_t end = 0;
    Token token = 0;
  };

  /// Takes those of the vocabulary's added tokens whose `normalized` flag is as given.
  AddedTokens(const Vocabulary& vocabulary, bool normalized);

  std::optional<Match> find(MarkedText text, std::size_t from) const;

 private:
  const AddedToken* longest_at(MarkedText text, std::size_t place) const;

  std::vector<AddedToken> sorted_;
  std::bitset<256> first_bytes_;
};

}  // namespace reprise
