#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/lib/base/prompt_text.hpp"
#include "core/lib/base/token.hpp"

namespace reprise {

struct Vocabulary;

/// Byte-level BPE. Any number of threads may use it at once.
class Tokenizer {
 public:
  explicit Tokenizer(Vocabulary vocabulary);
  ~Tokenizer();

  /// Control tokens are recognised outside the literal spans. Adds no token of its own.
  std::vector<Token> encode(const PromptText& prompt) const;
  /// What the model expects before a raw completion's text: its start token, or nothing.
  const std::vector<Token>& prefix() const;

  /// A token's bytes, which need not be whole characters. Empty for an id with no token.
  std::string_view piece(Token token) const;
  bool is_control(Token token) const;
  /// The bytes that a token adds to a reply: none for a control token, unless it is among
  /// `markers`.
  std::string_view shown(Token token, std::span<const Token> markers = {}) const;
  /// One more than the highest id.
  std::size_t size() const;

 private:
  struct Impl;
  std::unique_ptr<const Impl> impl_;
};

}  // namespace reprise
