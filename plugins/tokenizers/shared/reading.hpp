// What vocabularies of every kind have in common, in tokenizer.json and in a GGUF file. All of it
// throws sdk::Failure, as refusals.hpp describes, for a file that is damaged.
#pragma once

#include <optional>
#include <reprise/tokenizer_source.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "added_tokens.hpp"
#include "refusals.hpp"

namespace reprise::tokenizers {

using sdk::JsonNode;
using sdk::TokenizerSource;

inline constexpr std::size_t kMaxVocabularySize = REPRISE_TOKENIZER_MAX_TOKENS;

/// Returns the path of a folder's file, for messages.
std::string path_of(const TokenizerSource& source, const std::string& name);

/// These return a key's one value. That of an absent text is empty.
bool flag_of(const TokenizerSource& source, const std::string& key, bool otherwise);
std::string_view text_of(const TokenizerSource& source, const std::string& key);
/// Returns the texts of a key that must be there.
std::vector<std::string_view> list_of(const TokenizerSource& source, const std::string& key);
/// Returns the id that a key gives, if it gives any, in a vocabulary of `count` tokens.
std::optional<Token> gguf_id_of(const TokenizerSource& source, const std::string& key,
                                std::size_t count);

/// The two lists are by id, and as long as each other.
struct GgufTokens {
  // The types that are not ordinary tokens.
  static constexpr double kUnknown = 2;
  static constexpr double kControl = 3;
  static constexpr double kUserDefined = 4;
  static constexpr double kUnused = 5;

  static bool is_added(double type) {
    return type == kUnknown || type == kControl || type == kUserDefined;
  }

  std::vector<std::string_view> spellings;
  std::span<const double> types;
};

GgufTokens read_gguf_tokens(const TokenizerSource& source);

/// Reads parts of the tokenizer.json that messages call `origin`.
class TokenizerJson {
 public:
  explicit TokenizerJson(std::string origin) : origin_(std::move(origin)) {}

  /// A list that is absent has no items.
  std::vector<JsonNode> items_of(const JsonNode& list) const;
  /// Returns a component as the list of its steps: a Sequence holds them under `key`.
  std::vector<JsonNode> steps_of(const JsonNode& component, std::string_view key) const;
  Token id_of(const JsonNode& value, std::string_view spelling) const;
  /// Returns model.vocab by id. An unused id has an empty spelling.
  std::vector<std::string> tokens_of(const JsonNode& vocab) const;
  /// Reads added_tokens, of which none may have another id among `tokens`.
  std::vector<AddedToken> added_tokens_of(const JsonNode& list,
                                          std::span<const std::string> tokens) const;

 private:
  std::string origin_;
};

}  // namespace reprise::tokenizers
