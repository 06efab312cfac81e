#include "encoder.hpp"

#include <algorithm>

#include "../shared/refusals.hpp"
#include "../shared/unicode.hpp"

namespace reprise::bpe {
namespace {

/// A bound on a token's bytes, its places in the maps and the merges that make it, with what the
/// allocator keeps after a file has been read.
constexpr std::uint64_t kBytesPerToken = 176;

struct MarkedString {
  std::string bytes;
  std::string literal;

  void append(MarkedText text) {
    bytes += text.bytes;
    literal += text.literal;
  }
};

// Nothing composes with an ASCII character that follows it, so each stretch of other characters is
// normalized alone, with the one before it. A stretch that changes is literal if any of it was.
MarkedString normalize(MarkedText text) {
  const auto is_ascii = [](char byte) { return static_cast<unsigned char>(byte) < 0x80; };
  const auto start = text.bytes.begin();
  MarkedString result;
  for (auto done = start; done != text.bytes.end();) {
    auto begin = std::find_if_not(done, text.bytes.end(), is_ascii);
    const auto end = std::find_if(begin, text.bytes.end(), is_ascii);
    if (begin != done) --begin;
    result.append(text.slice(done - start, begin - start));
    const MarkedText stretch = text.slice(begin - start, end - start);
    const std::string normal = to_nfc(stretch.bytes);
    if (normal == stretch.bytes) {
      result.append(stretch);
    } else {
      result.append({normal, std::string(normal.size(), stretch.has_literal() ? '\1' : '\0')});
    }
    done = end;
  }
  return result;
}

MarkedString mark_spaces(MarkedText text) {
  MarkedString result;
  for (std::size_t place = 0; place < text.bytes.size(); ++place) {
    result.bytes += text.bytes[place] == ' ' ? kSpaceMark : text.bytes.substr(place, 1);
    result.literal.resize(result.bytes.size(), text.literal[place]);
  }
  return result;
}

std::string normal_spelling(const Vocabulary& vocabulary, std::string_view text) {
  if (vocabulary.alphabet == Alphabet::characters)
    return mark_spaces({text, std::string(text.size(), '\0')}).bytes;
  return vocabulary.nfc ? to_nfc(text) : std::string(text);
}

}  // namespace

Encoder::Encoder(const Vocabulary& vocabulary)
    : bpe_(vocabulary),
      splitter_(vocabulary.splits, vocabulary.origin),
      added_as_written_(vocabulary.added, vocabulary.origin),
      added_normalized_(vocabulary.added, vocabulary.origin,
                        [&](std::string_view text) { return normal_spelling(vocabulary, text); }),
      nfc_(vocabulary.nfc),
      marks_spaces_(vocabulary.alphabet == Alphabet::characters),
      drops_text_(!std::ranges::all_of(vocabulary.splits, &SplitRule::keep_gaps)),
      unknown_(vocabulary.unknown.value_or(-1)),
      prefix_(vocabulary.prefix),
      end_tokens_(vocabulary.end_tokens) {
  for (const Token token : prefix_) {
    if (static_cast<std::size_t>(token) >= bpe_.size()) {
      refuse_damaged(vocabulary.origin, "its start token is not in its vocabulary");
    }
  }
}

Encoder::Facts Encoder::facts() const noexcept {
  return {.token_count = static_cast<std::uint32_t>(bpe_.size()),
          .memory_bytes = bpe_.size() * kBytesPerToken,
          .prefix = prefix_,
          .end_tokens = end_tokens_,
          .unknown = unknown_,
          // A text's own U+2581 comes back as a space.
          .is_lossy = drops_text_ || marks_spaces_};
}

Encoder::Piece Encoder::piece(Token token) const noexcept {
  return {bpe_.piece(token), bpe_.is_control(token)};
}

Token Encoder::find_token(std::string_view spelling) const noexcept { return bpe_.find(spelling); }

std::vector<Token> Encoder::encode(MarkedText text) const {
  std::vector<Token> tokens;
  added_as_written_.encode_around(text, tokens, [&](MarkedText part) {
    MarkedString normal;
    if (nfc_ || marks_spaces_) {
      normal = marks_spaces_ ? mark_spaces(part) : normalize(part);
      part = {normal.bytes, normal.literal};
    }
    added_normalized_.encode_around(
        part, tokens, [&](MarkedText plain) { bpe_.encode(splitter_.split(plain.bytes), tokens); });
  });
  return tokens;
}

}  // namespace reprise::bpe
