#include "reading.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace reprise::tokenizers {
namespace {

bool is_id(double number) {
  return number >= 0 && number < kMaxVocabularySize && number == std::floor(number);
}

[[noreturn]] void refuse_id(const std::string& origin, std::string_view what) {
  refuse_damaged(
      origin, fmt::format("the id of {} is not a whole number below {}", what, kMaxVocabularySize));
}

double number_of(const TokenizerSource& source, const std::string& key, double otherwise) {
  if (!source.has_key(key)) return otherwise;
  const auto numbers = source.numbers(key);
  if (!numbers || numbers->size() != 1) refuse_damaged(source.path(), key + " is not a number");
  return numbers->front();
}

}  // namespace

std::string path_of(const TokenizerSource& source, const std::string& name) {
  const std::string folder = source.path();
  return folder + (folder.ends_with('/') ? "" : "/") + name;
}

bool flag_of(const TokenizerSource& source, const std::string& key, bool otherwise) {
  return number_of(source, key, otherwise ? 1 : 0) != 0;
}

std::string_view text_of(const TokenizerSource& source, const std::string& key) {
  if (!source.has_key(key)) return "";
  const auto texts = source.texts(key);
  if (!texts || texts->size() != 1) refuse_damaged(source.path(), key + " is not a string");
  return texts->front();
}

std::vector<std::string_view> list_of(const TokenizerSource& source, const std::string& key) {
  auto texts = source.texts(key);
  if (!texts) refuse_damaged(source.path(), "it has no " + key);
  return std::move(*texts);
}

std::optional<Token> gguf_id_of(const TokenizerSource& source, const std::string& key,
                                std::size_t count) {
  const double number = number_of(source, key, -1);
  if (number == -1 || number == UINT32_MAX) return std::nullopt;
  if (!is_id(number)) refuse_id(source.path(), key);
  const auto id = static_cast<Token>(number);
  if (static_cast<std::size_t>(id) >= count) {
    refuse_damaged(source.path(), fmt::format("{} is {}, which is not in its vocabulary", key, id));
  }
  return id;
}

GgufTokens read_gguf_tokens(const TokenizerSource& source) {
  std::vector<std::string_view> spellings = list_of(source, "tokenizer.ggml.tokens");
  const auto types = source.numbers("tokenizer.ggml.token_type");
  if (spellings.size() > kMaxVocabularySize) {
    refuse_damaged(source.path(), fmt::format("it has over {} tokens", kMaxVocabularySize));
  }
  if (!types || types->size() != spellings.size()) {
    refuse_damaged(source.path(), "tokenizer.ggml.token_type does not give each token a type");
  }
  return {std::move(spellings), *types};
}

std::vector<JsonNode> TokenizerJson::items_of(const JsonNode& list) const {
  if (!list.is_array() && !list.is_null()) {
    refuse_damaged(origin_, fmt::format("{} is not a list", list.name()));
  }
  std::vector<JsonNode> items(list.size());
  for (std::size_t i = 0; i < items.size(); ++i) items[i] = list.at(i);
  return items;
}

std::vector<JsonNode> TokenizerJson::steps_of(const JsonNode& component,
                                              std::string_view key) const {
  if (component.is_null()) return {};
  if (component["type"].text() != "Sequence") return {component};
  std::vector<JsonNode> steps;
  for (const JsonNode& inner : items_of(component[key])) {
    for (const JsonNode& step : steps_of(inner, key)) steps.push_back(step);
  }
  return steps;
}

Token TokenizerJson::id_of(const JsonNode& value, std::string_view spelling) const {
  const double number = value.number().value_or(-1);
  if (!is_id(number)) refuse_id(origin_, "token " + quote(spelling));
  return static_cast<Token>(number);
}

std::vector<std::string> TokenizerJson::tokens_of(const JsonNode& vocab) const {
  std::vector<std::string> tokens;
  tokens.reserve(vocab.size());
  for (std::size_t i = 0; i < vocab.size(); ++i) {
    const JsonNode entry = vocab.at(i);
    const auto id = static_cast<std::size_t>(id_of(entry, entry.name()));
    tokens.resize(std::max(tokens.size(), id + 1));
    if (!tokens[id].empty()) refuse_damaged(origin_, fmt::format("two tokens have id {}", id));
    tokens[id] = entry.name();
  }
  return tokens;
}

std::vector<AddedToken> TokenizerJson::added_tokens_of(const JsonNode& list,
                                                       std::span<const std::string> tokens) const {
  std::vector<AddedToken> added;
  std::map<std::string_view, std::size_t> ids;
  for (const JsonNode& token : items_of(list)) {
    const std::string_view text = token["content"].text();
    const bool control = token["special"].flag();
    added.push_back({.text = std::string(text),
                     .id = id_of(token["id"], text),
                     .control = control,
                     .normalized = token["normalized"].flag(!control),
                     .single_word = token["single_word"].flag(),
                     .strip_left = token["lstrip"].flag(),
                     .strip_right = token["rstrip"].flag()});
    ids.emplace(text, added.back().id);
  }
  for (std::size_t id = 0; id < tokens.size(); ++id) {
    const auto same = ids.find(tokens[id]);
    if (same != ids.end() && same->second != id && !same->first.empty()) {
      refuse_damaged(origin_, fmt::format("token {} has two ids", quote(same->first)));
    }
  }
  return added;
}

}  // namespace reprise::tokenizers
