#include "core/chat/constraint/token_index.hpp"

#include <algorithm>
#include <functional>
#include <span>

#include "core/chat/reply/bytes.hpp"
#include "core/lib/grammar/string_lexer.hpp"

namespace reprise::grammar {
namespace {

using Spelled = std::pair<std::string_view, Token>;

constexpr std::array kStretches = {Stretch::text, Stretch::json_string, Stretch::xml_string,
                                   Stretch::xml_key};
/// A longer token is never allowed where tokens are tried. Real ones have up to 256 bytes.
constexpr std::size_t kMaxTriedBytes = 4096;

enum class Verdict { never, plain, doubtful };

/// Whether what follows this byte depends on more than the stretch.
bool is_turning_point(unsigned char byte, Stretch stretch) {
  if (static_cast<char>(byte) == reply::kTokenFlag) return true;
  switch (stretch) {
    case Stretch::text:
      return kMarkerEnds.find(byte) != kMarkerEnds.npos;
    case Stretch::json_string:
      return byte == '"' || byte == '\\' || byte == '>' || byte == '=' || byte == '\n' ||
             byte == '\t';
    case Stretch::xml_string:
      return byte == '\n' || byte == '<' || byte == '>' || byte == '=' || byte == '[' ||
             byte == '{';
    case Stretch::xml_key:
      break;
  }
  return byte <= ' ' || byte == '>' || byte == '<';
}

Verdict judge(std::string_view piece, Stretch stretch) {
  StringLexer lexer;
  for (const unsigned char byte : piece) {
    if (is_turning_point(byte, stretch)) return Verdict::doubtful;
    const bool is_raw = stretch != Stretch::json_string && byte < 0x80;
    if (stretch != Stretch::text && !lexer.push(is_raw ? 'a' : byte)) return Verdict::never;
  }
  return Verdict::plain;
}

Trie build_trie(std::span<const Spelled> sorted) {
  Trie trie;
  std::vector<std::uint32_t> path;
  const auto climb_to = [&](std::size_t depth) {
    for (; path.size() > depth; path.pop_back()) trie[path.back()].end = trie.size();
  };
  std::string_view previous;
  for (const auto& [piece, token] : sorted) {
    const std::size_t shared = std::ranges::mismatch(piece, previous).in1 - piece.begin();
    // Two tokens can have one spelling; then each has a last node of its own.
    climb_to(std::min(shared, piece.size() - 1));
    while (path.size() < piece.size()) {
      TrieNode& node = trie.emplace_back();
      node.depth = path.size();
      node.byte = static_cast<unsigned char>(piece[path.size()]);
      path.push_back(trie.size() - 1);
    }
    trie.back().token = token;
    previous = piece;
  }
  climb_to(0);
  trie.shrink_to_fit();
  return trie;
}

}  // namespace

TokenIndex::TokenIndex(std::shared_ptr<const Tokenizer> vocabulary, std::vector<Token> ends,
                       std::vector<Token> markers, std::span<const ExactToken> exact)
    : tokenizer(std::move(vocabulary)),
      end_tokens(std::move(ends)),
      marker_tokens(std::move(markers)),
      everything((tokenizer->size() + 63) / 64),
      silent(everything) {
  const auto size = static_cast<Token>(tokenizer->size());
  std::erase_if(end_tokens, [size](Token token) { return token < 0 || token >= size; });
  for (const ExactToken& token : exact) respelled[token.id] = reply::kTokenFlag + token.spelling;
  std::vector<Spelled> sorted;
  by_length.reserve(size);
  for (Token token = 0; token < size; ++token) {
    allow(everything, token);
    std::string_view piece = shown(token);
    if (piece.find(reply::kTokenFlag) != piece.npos && !respelled.contains(token)) {
      // An ordinary token must not pass for a flag. It gets another byte that no character has.
      std::string& bytes = respelled[token] = piece;
      std::ranges::replace(bytes, reply::kTokenFlag, '\xFE');
      piece = bytes;
    }
    if (piece.empty() && std::ranges::count(end_tokens, token) == 0) allow(silent, token);
    if (piece.empty() || piece.size() > kMaxTriedBytes) continue;
    sorted.emplace_back(piece, token);
    longest = std::max<std::uint32_t>(longest, piece.size());
    by_length.emplace_back(count_characters(piece), token);
  }
  std::ranges::sort(sorted);
  std::ranges::sort(by_length, std::greater());
  visible = build_trie(sorted);
  for (const Stretch stretch : kStretches) {
    Split& part = splits[static_cast<std::size_t>(stretch)];
    part.plain.resize(everything.size());
    std::vector<Spelled> doubtful;
    for (const Spelled& entry : sorted) {
      const Verdict verdict = judge(entry.first, stretch);
      if (verdict == Verdict::plain) allow(part.plain, entry.second);
      if (verdict == Verdict::doubtful) doubtful.push_back(entry);
    }
    part.doubtful = build_trie(doubtful);
  }
}

std::uint64_t TokenIndex::memory_bound(const Tokenizer& tokenizer) {
  // As if no two tokens began alike. Real tries are a third of that, and building takes the rest.
  std::uint64_t nodes = 0;
  for (std::size_t token = 0; token < tokenizer.size(); ++token) {
    const std::string_view piece = tokenizer.piece(static_cast<Token>(token));
    nodes += piece.size();
    for (const Stretch stretch : kStretches) {
      if (judge(piece, stretch) == Verdict::doubtful) nodes += piece.size();
    }
  }
  const std::uint64_t masks = (kStretches.size() + 2) * (tokenizer.size() / 8 + 8);
  return nodes * sizeof(TrieNode) + tokenizer.size() * sizeof(by_length.front()) + masks;
}

std::string_view TokenIndex::shown(Token token) const {
  if (std::ranges::count(end_tokens, token) > 0) return "";
  const auto found = respelled.find(token);
  return found != respelled.end() ? found->second : tokenizer->shown(token, marker_tokens);
}

void TokenIndex::shorten(Mask& mask, std::uint32_t room) const {
  for (const auto& [length, token] : by_length) {
    if (length <= room) break;
    mask[token / 64] &= ~(std::uint64_t(1) << (token % 64));
  }
}

}  // namespace reprise::grammar
