// Byte-pair encoding of single words.
#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "vocabulary.hpp"

namespace reprise::bpe {

/// The tokens' bytes and the merges between them. Any number of threads may use it at once.
class Bpe {
 public:
  /// Throws sdk::Failure for a merge that names a token which the vocabulary lacks.
  explicit Bpe(const Vocabulary& vocabulary);
  Bpe(const Bpe&) = delete;
  Bpe& operator=(const Bpe&) = delete;

  /// Appends the tokens of each word, in O(n log n) time. No merge gives a control token.
  void encode(std::span<const std::string_view> words, std::vector<Token>& tokens) const;

  /// Returns one more than the highest id.
  std::size_t size() const { return kinds_.size(); }
  /// For both of these, `token` must be below `size`.
  std::string_view piece(Token token) const {
    return std::string_view(bytes_).substr(starts_[token], starts_[token + 1] - starts_[token]);
  }
  bool is_control(Token token) const { return kinds_[token] == Kind::control; }

  /// Returns the added token with this text, or else the token that the file spells so, or -1.
  Token find(std::string_view spelling) const;

 private:
  struct Merge {
    std::uint32_t rank = 0;
    Token result = 0;
  };
  enum class Kind : std::uint8_t { ordinary, fallback, added, control };
  class Word;

  void read_pieces(const Vocabulary& vocabulary);
  void read_merges(const Vocabulary& vocabulary);
  /// Returns the bytes that a spelling stands for, or nothing if it is not in the alphabet.
  std::optional<std::string> bytes_of(std::string_view spelling) const;
  bool is_fallback(std::string_view spelling) const;
  const Merge* find_merge(Token left, Token right) const;

  Alphabet alphabet_;
  std::string bytes_;                  ///< All pieces, one after another.
  std::vector<std::uint32_t> starts_;  ///< Where each piece starts, and where the last ends.
  std::vector<Kind> kinds_;
  std::array<std::optional<Token>, 256> byte_tokens_;
  boost::unordered_flat_map<std::int32_t, Token> character_tokens_;  ///< By code point.
  boost::unordered_flat_map<std::uint64_t, Merge> merges_;
  /// The pairs of characters that meet in some merge. It is empty for an alphabet of bytes.
  boost::unordered_flat_set<std::uint64_t> joinable_;
  /// The keys are views of `bytes_`. It is empty unless the vocabulary ignores merges.
  boost::unordered_flat_map<std::string_view, Token> whole_words_;
  std::optional<Token> unknown_;
  bool fuse_unknown_;
};

}  // namespace reprise::bpe
