// A WordPiece tokenizer as a file describes it, whatever the file's format.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "../shared/reading.hpp"
#include "normalizer.hpp"

namespace reprise::wordpiece {

using namespace tokenizers;

struct Vocabulary {
  std::string origin;               ///< The path that messages name.
  std::vector<std::string> tokens;  ///< By id, as the file spells them. Empty for an unused id.
  /// A token that continues a word is spelled with this in front. A GGUF file has `start_mark`
  /// before all the others instead.
  std::string continuation_mark;
  std::string start_mark;
  std::vector<AddedToken> added;
  Normalizer normalizer;
  std::size_t longest_word = 100;  ///< In characters. A longer one is unknown.
  Token unknown = -1;
  std::vector<Token> prefix;
  std::vector<Token> suffix;

  /// Returns the id of a token that the model cannot do without. Throws sdk::Failure if it has
  /// none.
  Token require(std::string_view spelling) const {
    const auto found = std::ranges::find(tokens, spelling);
    if (found == tokens.end() || spelling.empty())
      refuse_damaged(origin, "it has no token " + quote(spelling));
    return static_cast<Token>(found - tokens.begin());
  }
};

/// Reads the keys tokenizer.ggml.* of a GGUF file, whose model must be "bert". Throws sdk::Failure,
/// as refusals.hpp describes.
Vocabulary read_gguf_vocabulary(const TokenizerSource& source);

/// Reads a folder's tokenizer.json, which must have BERT's normalizer or none, and BERT's
/// pre-tokenizer; or else its vocab.txt. What tokenizer_config.json and sentence-transformers say
/// of case and accents comes first, as it does in those libraries. Throws sdk::Failure, as
/// refusals.hpp describes.
Vocabulary read_folder_vocabulary(const TokenizerSource& source);

inline Vocabulary read_vocabulary(const TokenizerSource& source) {
  return source.is_gguf() ? read_gguf_vocabulary(source) : read_folder_vocabulary(source);
}

}  // namespace reprise::wordpiece
