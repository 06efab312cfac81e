#include "core/chat/tokenizer/tokenizer.hpp"

#include <algorithm>

#include "core/chat/tokenizer/added_tokens.hpp"
#include "core/chat/tokenizer/bpe.hpp"
#include "core/chat/tokenizer/splitter.hpp"
#include "core/lib/base/unicode.hpp"
#include "core/lib/checkpoint/file_checks.hpp"

namespace reprise {
namespace {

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
      const bool is_literal = stretch.literal.find('\1') != std::string_view::npos;
      result.append({normal, std::string(normal.size(), is_literal ? '\1' : '\0')});
    }
    done = end;
  }
  return result;
}

/// Appends the added tokens in `text`, and calls `encode_rest` for what lies around them.
template <class Encode>
void encode_around(const AddedTokens& added, MarkedText text, std::vector<Token>& tokens,
                   const Encode& encode_rest) {
  std::size_t done = 0;
  while (const auto match = added.find(text, done)) {
    if (match->begin > done) encode_rest(text.slice(done, match->begin));
    tokens.push_back(match->token);
    done = match->end;
  }
  if (done < text.bytes.size()) encode_rest(text.slice(done, text.bytes.size()));
}

}  // namespace

struct Tokenizer::Impl {
  explicit Impl(Vocabulary vocabulary)
      : bpe(vocabulary),
        splitter(vocabulary.splits, vocabulary.origin),
        added_as_written(vocabulary, false),
        added_normalized(vocabulary, true),
        nfc(vocabulary.nfc),
        prefix(std::move(vocabulary.prefix)) {
    for (const Token token : prefix) {
      if (!bpe.has(token))
        refuse_damaged(vocabulary.origin, "its start token is not in its vocabulary");
    }
  }

  Bpe bpe;
  Splitter splitter;
  AddedTokens added_as_written;
  AddedTokens added_normalized;
  bool nfc;
  std::vector<Token> prefix;
};

Tokenizer::Tokenizer(Vocabulary vocabulary)
    : impl_(std::make_unique<Impl>(std::move(vocabulary))) {}

Tokenizer::~Tokenizer() = default;

std::vector<Token> Tokenizer::encode(const PromptText& prompt) const {
  std::string literal(prompt.text.size(), '\0');
  for (const PromptText::Span& span : prompt.literal) {
    const std::size_t end = std::min(span.end, literal.size());
    if (span.begin < end) std::fill_n(&literal[span.begin], end - span.begin, '\1');
  }
  std::vector<Token> tokens;
  encode_around(impl_->added_as_written, {prompt.text, literal}, tokens, [&](MarkedText part) {
    MarkedString normal;
    if (impl_->nfc) {
      normal = normalize(part);
      part = {normal.bytes, normal.literal};
    }
    encode_around(impl_->added_normalized, part, tokens, [&](MarkedText plain) {
      impl_->bpe.encode(impl_->splitter.split(plain.bytes), tokens);
    });
  });
  return tokens;
}

const std::vector<Token>& Tokenizer::prefix() const { return impl_->prefix; }
std::string_view Tokenizer::piece(Token token) const { return impl_->bpe.piece(token); }
bool Tokenizer::is_control(Token token) const { return impl_->bpe.is_control(token); }

std::string_view Tokenizer::shown(Token token, std::span<const Token> markers) const {
  return is_control(token) && std::ranges::count(markers, token) == 0 ? "" : piece(token);
}

std::size_t Tokenizer::size() const { return impl_->bpe.size(); }

}  // namespace reprise
