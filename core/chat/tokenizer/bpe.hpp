#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/chat/tokenizer/vocabulary.hpp"

namespace reprise {

/// The tokens' bytes and the merges between them. Any number of threads may use it at once.
class Bpe {
 public:
  /// Throws Error for a merge that names a token which the vocabulary lacks.
  explicit Bpe(const Vocabulary& vocabulary);
  Bpe(const Bpe&) = delete;
  Bpe& operator=(const Bpe&) = delete;

  /// Appends the tokens of each word, in O(n log n) time. No merge gives a control token.
  void encode(std::span<const std::string_view> words, std::vector<Token>& tokens) const;

  std::size_t size() const { return pieces_.size(); }
  bool has(Token token) const { return token >= 0 && static_cast<std::size_t>(token) < size(); }
  std::string_view piece(Token token) const {
    return has(token) ? pieces_[token] : std::string_view();
  }
  bool is_control(Token token) const { return has(token) && control_[token]; }

 private:
  struct Merge {
    std::uint32_t rank = 0;
    Token result = 0;
  };
  class Word;

  void read_pieces(const Vocabulary& vocabulary);
  void read_merges(const Vocabulary& vocabulary);
  const Merge* find_merge(Token left, Token right) const;

  std::vector<std::string> pieces_;
  std::vector<bool> control_;
  std::array<std::optional<Token>, 256> byte_tokens_;
  boost::unordered_flat_map<std::uint64_t, Merge> merges_;
  /// Views of `pieces_`. Empty unless the vocabulary ignores merges.
  boost::unordered_flat_map<std::string_view, Token> whole_words_;
  std::optional<Token> unknown_;
  bool fuse_unknown_;
};

}  // namespace reprise
