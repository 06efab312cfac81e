// Scores in the two shapes that OpenAI has for them. All inline, to compile the JSON library less.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/engine/scheduler/request.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/base/unicode.hpp"

namespace reprise::openai {

inline bool is_utf8(std::string_view text) { return valid_utf8_length(text) == text.size(); }

inline Json byte_values(std::string_view piece) {
  return std::vector<unsigned char>(piece.begin(), piece.end());
}

/// A piece that is not whole characters is spelled "bytes:\xe2\x80", so that no two look alike.
inline std::string token_text(std::string_view piece) {
  if (is_utf8(piece)) return std::string(piece);
  std::string spelled = "bytes:";
  for (const unsigned char byte : piece) spelled += fmt::format("\\x{:02x}", byte);
  return spelled;
}

/// JSON has no infinity; OpenAI sends this floor instead.
inline float finite(float logprob) { return std::max(-9999.0F, logprob); }

inline Json chat_logprobs(const Tokenizer& tokenizer, const std::vector<ScoredToken>& scores) {
  const auto entry = [&](const Logprob& logprob) -> Json {
    const std::string_view piece = tokenizer.piece(logprob.token);
    return {{"token", token_text(piece)},
            {"logprob", finite(logprob.value)},
            {"bytes", byte_values(piece)}};
  };
  Json content = Json::array();
  for (const ScoredToken& scored : scores) {
    content.push_back(entry(scored.chosen));
    Json& top = content.back()["top_logprobs"] = Json::array();
    for (const Logprob& other : scored.top) top.push_back(entry(other));
  }
  return {{"content", std::move(content)}};
}

/// A raw completion's scores, which are parallel lists.
class LogprobTable {
 public:
  explicit LogprobTable(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  void add_unscored(Token token) { add_row(token, nullptr, nullptr, true); }

  /// `in_text` is whether the token's piece is a part of the text that the offsets count.
  void add(const ScoredToken& scored, bool in_text) {
    Json top = Json::object();
    const auto list = [&](const Logprob& logprob) {
      top.emplace(token_text(tokenizer_.piece(logprob.token)), finite(logprob.value));
    };
    for (const Logprob& other : scored.top) list(other);
    list(scored.chosen);
    add_row(scored.chosen.token, finite(scored.chosen.value), std::move(top), in_text);
  }

  /// The rows since the last call.
  Json take() { return std::exchange(columns_, no_rows()); }

 private:
  static Json no_rows() {
    return {{"tokens", Json::array()},
            {"token_logprobs", Json::array()},
            {"top_logprobs", Json::array()},
            {"text_offset", Json::array()}};
  }

  void add_row(Token token, Json logprob, Json top, bool in_text) {
    const std::string_view piece = tokenizer_.piece(token);
    columns_["tokens"].push_back(token_text(piece));
    columns_["token_logprobs"].push_back(std::move(logprob));
    columns_["top_logprobs"].push_back(std::move(top));
    columns_["text_offset"].push_back(characters_);
    if (in_text) characters_ += count_characters(piece);
  }

  const Tokenizer& tokenizer_;
  Json columns_ = no_rows();
  std::int64_t characters_ = 0;
};

}  // namespace reprise::openai
