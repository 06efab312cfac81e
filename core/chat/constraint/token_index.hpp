// A vocabulary, arranged so that few tokens need be tried to learn which may come next.
//
// A mask comes from walking a trie of the vocabulary, which ends early wherever few tokens fit.
// Inside strings and free text nearly all fit. There a prepared mask covers the tokens that cannot
// end the stretch, and only the others are tried.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "core/chat/reply/syntax.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"

namespace reprise::grammar {

/// A set of tokens, as Constraint::allowed gives it.
using Mask = std::vector<std::uint64_t>;

inline void allow(Mask& mask, Token token) { mask[token / 64] |= std::uint64_t(1) << (token % 64); }

/// A trie's nodes in depth-first order.
struct TrieNode {
  std::uint32_t depth : 24 = 0;  ///< The bytes before this one.
  std::uint32_t byte : 8 = 0;
  std::uint32_t end = 0;  ///< The first node that is not below it.
  Token token = -1;       ///< That ends here, if any.
};
using Trie = std::vector<TrieNode>;

/// The places where nearly every token may come.
enum class Stretch : std::uint8_t { text, json_string, xml_string, xml_key };

/// In free text, only a token with one of these bytes is tried. They are what markers end with.
inline constexpr std::string_view kMarkerEnds = ">]{\"=";

struct TokenIndex {
  /// For one Stretch. A token that is in neither part can never come there.
  struct Split {
    Mask plain;     ///< Cannot end the stretch, so it is allowed if there is room for it.
    Trie doubtful;  ///< Must be tried.
  };

  /// `markers` are control tokens that show their text all the same.
  TokenIndex(std::shared_ptr<const Tokenizer> vocabulary, std::vector<Token> ends,
             std::vector<Token> markers = {}, std::span<const ExactToken> exact = {});
  static std::uint64_t memory_bound(const Tokenizer& tokenizer);

  /// What a token adds to the reply, in the flagged bytes of reply/bytes.hpp.
  std::string_view shown(Token token) const;
  const Split& split(Stretch stretch) const { return splits[static_cast<std::size_t>(stretch)]; }
  /// Takes out the tokens that begin more than `room` characters.
  void shorten(Mask& mask, std::uint32_t room) const;

  std::shared_ptr<const Tokenizer> tokenizer;
  std::vector<Token> end_tokens;
  std::vector<Token> marker_tokens;
  /// The tokens whose bytes are not their piece: exact ones, and those that hold a flag's byte.
  std::map<Token, std::string> respelled;
  Mask everything;
  Mask silent;  ///< They show nothing and end nothing.
  Trie visible;
  std::array<Split, 4> splits;
  std::vector<std::pair<std::uint32_t, Token>> by_length;  ///< In characters; the longest first.
  std::uint32_t longest = 0;                               ///< In bytes.
};

}  // namespace reprise::grammar
