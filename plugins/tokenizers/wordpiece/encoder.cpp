#include "encoder.hpp"

#include <algorithm>
#include <utility>

namespace reprise::wordpiece {
namespace {

/// A bound on a token's two spellings and its places in the tables, with what the allocator keeps
/// after a file has been read.
constexpr std::uint64_t kBytesPerToken = 240;

}  // namespace

Encoder::Encoder(Vocabulary vocabulary)
    : vocabulary_(std::move(vocabulary)),
      added_as_written_(vocabulary_.added, vocabulary_.origin),
      added_normalized_(vocabulary_.added, vocabulary_.origin, vocabulary_.normalizer) {
  std::size_t count = vocabulary_.tokens.size();
  for (const AddedToken& token : vocabulary_.added)
    count = std::max<std::size_t>(count, token.id + 1);
  pieces_.resize(count);
  control_.resize(count);
  for (const AddedToken& token : vocabulary_.added) control_[token.id] = token.control;
  for (Token token = 0; static_cast<std::size_t>(token) < vocabulary_.tokens.size(); ++token)
    enter(token);
  for (const AddedToken& token : vocabulary_.added) {
    pieces_[token.id] = (control_[token.id] ? "" : " ") + token.text;
  }
  for (const std::vector<Token>* side : {&vocabulary_.prefix, &vocabulary_.suffix}) {
    if (std::ranges::any_of(*side, [&](std::size_t token) { return token >= count; })) {
      refuse_damaged(vocabulary_.origin, "a token that frames its texts is not in its vocabulary");
    }
  }
}

/// Control tokens stay out of the tables, so no word gives one. Of equal spellings the last counts.
void Encoder::enter(Token token) {
  const std::string_view spelling = vocabulary_.tokens[token];
  if (spelling.empty() || control_[token]) return;
  longest_token_ = std::max(longest_token_, spelling.size());
  const std::string& start = vocabulary_.start_mark;
  const std::string& continuation = vocabulary_.continuation_mark;
  const bool starts = spelling.starts_with(start) && spelling != start;
  const bool continues = start.empty() ? spelling.starts_with(continuation) : !starts;
  if (starts) starts_[spelling.substr(start.size())] = token;
  if (continues) continuations_[spelling.substr(continuation.size())] = token;
  pieces_[token] = continues ? "" : " ";
  pieces_[token] += spelling.substr(continues ? continuation.size() : start.size());
}

Encoder::Facts Encoder::facts() const noexcept {
  return {.token_count = static_cast<std::uint32_t>(pieces_.size()),
          .memory_bytes = pieces_.size() * kBytesPerToken,
          .prefix = vocabulary_.prefix,
          .suffix = vocabulary_.suffix,
          .unknown = vocabulary_.unknown,
          .is_lossy = true};
}

Encoder::Piece Encoder::piece(Token token) const noexcept {
  return {pieces_[token], control_[token]};
}

Token Encoder::find_token(std::string_view spelling) const noexcept {
  if (spelling.empty()) return -1;
  const std::vector<std::string>& tokens = vocabulary_.tokens;
  const auto listed = std::ranges::find(tokens, spelling);
  if (listed != tokens.end()) return static_cast<Token>(listed - tokens.begin());
  const auto added = std::ranges::find(vocabulary_.added, spelling, &AddedToken::text);
  return added != vocabulary_.added.end() ? added->id : -1;
}

std::vector<Token> Encoder::encode(MarkedText text) const {
  std::vector<Token> tokens;
  added_as_written_.encode_around(text, tokens, [&](MarkedText part) {
    // Runs of literal bytes and of others are normalized apart, so that each byte keeps its flag.
    std::string normal;
    std::string literal;
    for (std::size_t begin = 0, end = 0; begin < part.bytes.size(); begin = end) {
      end = std::min(part.literal.find_first_not_of(part.literal[begin], begin), part.bytes.size());
      normal += vocabulary_.normalizer(part.bytes.substr(begin, end - begin));
      literal.resize(normal.size(), part.literal[begin]);
    }
    added_normalized_.encode_around({normal, literal}, tokens,
                                    [&](MarkedText plain) { encode_words(plain.bytes, tokens); });
  });
  return tokens;
}

void Encoder::encode_words(std::string_view text, std::vector<Token>& tokens) const {
  std::size_t begin = 0;
  std::size_t characters = 0;
  for (std::size_t at = 0; at < text.size();) {
    const Character character = first_character(text.substr(at));
    const bool stands_alone = is_punctuation(character.code);
    if (stands_alone || is_white_space(character.code)) {
      encode_word(text.substr(begin, at - begin), std::exchange(characters, 0), tokens);
      if (stands_alone) encode_word(text.substr(at, character.bytes), 1, tokens);
      begin = at + character.bytes;
    } else {
      ++characters;
    }
    at += character.bytes;
  }
  encode_word(text.substr(begin), characters, tokens);
}

void Encoder::encode_word(std::string_view word, std::size_t characters,
                          std::vector<Token>& tokens) const {
  const std::size_t before = tokens.size();
  const Table* table = &starts_;
  std::size_t length =
      characters > vocabulary_.longest_word ? 0 : std::min(word.size(), longest_token_);
  while (length > 0) {
    const auto found = table->find(word.substr(0, length));
    if (found == table->end()) {
      --length;
      continue;
    }
    tokens.push_back(found->second);
    word.remove_prefix(length);
    table = &continuations_;
    length = std::min(word.size(), longest_token_);
  }
  if (word.empty()) return;
  tokens.resize(before);
  tokens.push_back(vocabulary_.unknown);
}

}  // namespace reprise::wordpiece
