// Reads a vocabulary from the keys of a GGUF file.
#include <fmt/format.h>

#include <algorithm>

#include "../shared/refusals.hpp"
#include "gguf_conventions.hpp"

namespace reprise::bpe {
namespace {

/// Returns the name of the pre-tokenizer, having checked the kind of tokenizer.
std::string_view pre_tokenizer_name(const TokenizerSource& source) {
  const std::string_view model = text_of(source, "tokenizer.ggml.model");
  const std::string_view name = text_of(source, "tokenizer.ggml.pre");
  if (model.empty()) {
    decline(source.path(), "has no tokenizer.ggml.model; download or convert the model again");
  }
  if (flag_of(source, "tokenizer.ggml.normalizer.lowercase", false)) {
    decline_part(source.path(), "a tokenizer that turns text to lower case");
  }
  // The second is how Ollama writes it.
  if (model == "gemma4" || (model == "llama" && name == "gemma4")) return "gemma4";
  if (model == "llama") decline_part(source.path(), "a SentencePiece tokenizer");
  if (model != "gpt2") decline_part(source.path(), "a tokenizer of kind " + quote(model));
  if (!name.empty() && name != "default") return name;
  for (const auto& [architecture, implied] : kImpliedPreTokenizers) {
    if (architecture == source.architecture()) return implied;
  }
  decline(source.path(),
          "does not name its pre-tokenizer (tokenizer.ggml.pre); convert the model again with a "
          "current converter");
}

const PreTokenizer& find_pre_tokenizer(const TokenizerSource& source) {
  const std::string_view name = pre_tokenizer_name(source);
  for (const PreTokenizer& known : kPreTokenizers) {
    if (std::find(known.names.begin(), known.names.end(), name) != known.names.end()) return known;
  }
  decline(source.path(), fmt::format("has the pre-tokenizer {}, which is not supported; use "
                                     "the model's Hugging Face folder",
                                     quote(name)));
}

void read_tokens(const TokenizerSource& source, Vocabulary& vocabulary) {
  const GgufTokens listed = read_gguf_tokens(source);
  const std::vector<std::string_view>& spellings = listed.spellings;
  vocabulary.tokens = {spellings.begin(), spellings.end()};
  for (Token id = 0; static_cast<std::size_t>(id) < spellings.size(); ++id) {
    const bool is_marker = vocabulary.alphabet == Alphabet::characters &&
                           std::ranges::count(kGemmaControlTokens, spellings[id]) > 0;
    const double type = is_marker ? GgufTokens::kControl : listed.types[id];
    if (type == GgufTokens::kUnused) vocabulary.tokens[id].clear();
    if (GgufTokens::is_added(type)) {
      vocabulary.added.push_back(
          {.text = vocabulary.tokens[id], .id = id, .control = type != GgufTokens::kUserDefined});
    }
  }
}

}  // namespace

Vocabulary read_gguf_vocabulary(const TokenizerSource& source) {
  const PreTokenizer& pre = find_pre_tokenizer(source);
  const bool is_gemma = pre.alphabet == Alphabet::characters;
  Vocabulary vocabulary{.origin = source.path(),
                        .alphabet = pre.alphabet,
                        .nfc = flag_of(source, "tokenizer.ggml.normalizer.nfc", pre.nfc),
                        .ignore_merges = pre.ignore_merges};
  if (is_gemma && (vocabulary.nfc || flag_of(source, "tokenizer.ggml.add_space_prefix", false))) {
    decline_part(source.path(), "a SentencePiece vocabulary that is not normalized as Gemma's");
  }
  for (const std::string_view pattern : pre.patterns) {
    if (!pattern.empty()) vocabulary.splits.push_back({std::string(pattern)});
  }
  read_tokens(source, vocabulary);
  const std::vector<std::string_view> merges = list_of(source, "tokenizer.ggml.merges");
  vocabulary.merges.reserve(merges.size());
  for (const std::string_view merge : merges) vocabulary.add_merge(merge);
  const std::optional<Token> start =
      gguf_id_of(source, "tokenizer.ggml.bos_token_id", vocabulary.tokens.size());
  // Gemma was trained with the token, though its early files leave that to the chat template.
  if (start &&
      (is_gemma || flag_of(source, "tokenizer.ggml.add_bos_token", pre.adds_start_token))) {
    vocabulary.prefix = {*start};
  }
  for (const AddedToken& token : vocabulary.added) {
    if (!token.control || token.text.empty()) continue;
    if (std::ranges::count(kEndTokens, token.text) > 0 ||
        std::ranges::count(pre.end_tokens, token.text) > 0) {
      vocabulary.end_tokens.push_back(token.id);
    }
  }
  return vocabulary;
}

}  // namespace reprise::bpe
