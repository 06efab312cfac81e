#include <fmt/core.h>

#include <algorithm>

#include "core/chat/tokenizer/asset_readers.hpp"
#include "core/chat/tokenizer/gguf_conventions.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/file_checks.hpp"

namespace reprise {
namespace {

// The values of tokenizer.ggml.token_type that are not ordinary tokens.
constexpr double kUnknown = 2;
constexpr double kControl = 3;
constexpr double kUserDefined = 4;
constexpr double kUnused = 5;

double number_of(const Checkpoint& checkpoint, const std::string& key, double otherwise) {
  if (!checkpoint.metadata.contains(key)) return otherwise;
  const std::vector<double>* numbers = checkpoint.numbers(key);
  if (numbers == nullptr || numbers->size() != 1)
    refuse_damaged(checkpoint.path, key + " is not a number");
  return numbers->front();
}

bool flag_of(const Checkpoint& checkpoint, const std::string& key, bool otherwise) {
  return number_of(checkpoint, key, otherwise ? 1 : 0) != 0;
}

/// Empty if the key is absent.
std::string text_of(const Checkpoint& checkpoint, const std::string& key) {
  if (!checkpoint.metadata.contains(key)) return "";
  const std::vector<std::string>* texts = checkpoint.texts(key);
  if (texts == nullptr || texts->size() != 1)
    refuse_damaged(checkpoint.path, key + " is not a string");
  return texts->front();
}

const std::vector<std::string>& list_of(const Checkpoint& checkpoint, const std::string& key) {
  const std::vector<std::string>* texts = checkpoint.texts(key);
  if (texts == nullptr) refuse_damaged(checkpoint.path, "it has no " + key);
  return *texts;
}

void check_model(const Checkpoint& checkpoint) {
  const std::string model = text_of(checkpoint, "tokenizer.ggml.model");
  if (model.empty()) refuse_damaged(checkpoint.path, "it has no tokenizer.ggml.model");
  std::string what;
  if (model != "gpt2") {
    what = model == "llama" ? "a SentencePiece tokenizer" : "a tokenizer of kind " + quote(model);
  } else if (flag_of(checkpoint, "tokenizer.ggml.normalizer.lowercase", false)) {
    what = "a tokenizer that turns text to lower case";
  } else {
    return;
  }
  refuse_file(checkpoint.path, fmt::format("has {}, which is not supported; use a model with a "
                                           "plain byte-level BPE tokenizer",
                                           what));
}

const gguf::PreTokenizer& find_pre_tokenizer(const Checkpoint& checkpoint) {
  const std::string name = text_of(checkpoint, "tokenizer.ggml.pre");
  if (name.empty() || name == "default") {
    refuse_file(checkpoint.path,
                "does not name its pre-tokenizer (tokenizer.ggml.pre); convert "
                "the model again with a current converter");
  }
  for (const gguf::PreTokenizer& known : gguf::kPreTokenizers) {
    if (std::find(known.names.begin(), known.names.end(), name) != known.names.end()) return known;
  }
  refuse_file(checkpoint.path, fmt::format("has the pre-tokenizer {}, which is not supported; use "
                                           "the model's Hugging Face folder",
                                           quote(name)));
}

void read_tokens(const Checkpoint& checkpoint, Vocabulary& vocabulary) {
  vocabulary.tokens = list_of(checkpoint, "tokenizer.ggml.tokens");
  const std::vector<double>* types = checkpoint.numbers("tokenizer.ggml.token_type");
  if (vocabulary.tokens.size() > kMaxVocabularySize) {
    refuse_damaged(checkpoint.path, fmt::format("it has over {} tokens", kMaxVocabularySize));
  }
  if (types == nullptr || types->size() != vocabulary.tokens.size()) {
    refuse_damaged(checkpoint.path, "tokenizer.ggml.token_type does not give each token a type");
  }
  for (Token id = 0; static_cast<std::size_t>(id) < types->size(); ++id) {
    const double type = (*types)[id];
    if (type == kUnused) vocabulary.tokens[id].clear();
    if (type == kUnknown || type == kControl || type == kUserDefined) {
      vocabulary.added.push_back(
          {.text = vocabulary.tokens[id], .id = id, .control = type != kUserDefined});
    }
  }
}

/// `role` is such as "bos".
std::optional<Token> special_token(const Checkpoint& checkpoint, const Vocabulary& vocabulary,
                                   std::string_view role) {
  const std::string key = fmt::format("tokenizer.ggml.{}_token_id", role);
  const double number = number_of(checkpoint, key, -1);
  if (number == -1 || number == UINT32_MAX) return std::nullopt;
  const Token id = vocabulary.to_id(number, key);
  if (static_cast<std::size_t>(id) >= vocabulary.tokens.size()) {
    refuse_damaged(checkpoint.path,
                   fmt::format("{} is {}, which is not in its vocabulary", key, id));
  }
  return id;
}

Vocabulary read_vocabulary(const Checkpoint& checkpoint) {
  check_model(checkpoint);
  const gguf::PreTokenizer& pre = find_pre_tokenizer(checkpoint);
  Vocabulary vocabulary{.origin = checkpoint.path,
                        .nfc = flag_of(checkpoint, "tokenizer.ggml.normalizer.nfc", pre.nfc),
                        .ignore_merges = pre.ignore_merges};
  for (const std::string_view pattern : pre.patterns) {
    if (!pattern.empty()) vocabulary.splits.push_back({std::string(pattern)});
  }
  read_tokens(checkpoint, vocabulary);
  for (const std::string& merge : list_of(checkpoint, "tokenizer.ggml.merges"))
    vocabulary.add_merge(merge);
  const std::optional<Token> start = special_token(checkpoint, vocabulary, "bos");
  if (start && flag_of(checkpoint, "tokenizer.ggml.add_bos_token", pre.adds_start_token)) {
    vocabulary.prefix = {*start};
  }
  return vocabulary;
}

std::vector<Token> read_end_tokens(const Checkpoint& checkpoint, const Vocabulary& vocabulary) {
  std::vector<Token> tokens;
  for (const char* role : {"eos", "eot", "eom"}) {
    if (const auto id = special_token(checkpoint, vocabulary, role)) tokens.push_back(*id);
  }
  for (const AddedToken& token : vocabulary.added) {
    if (token.control &&
        std::count(gguf::kEndTokens.begin(), gguf::kEndTokens.end(), token.text) > 0) {
      tokens.push_back(token.id);
    }
  }
  return tokens;
}

}  // namespace

TextAssets read_gguf_assets(const Checkpoint& checkpoint) {
  Vocabulary vocabulary = read_vocabulary(checkpoint);
  TextAssets assets{.chat_template = text_of(checkpoint, "tokenizer.chat_template"),
                    .end_tokens = read_end_tokens(checkpoint, vocabulary),
                    .sampling = {.repetition_penalty =
                                     number_of(checkpoint, "general.sampling.penalty_repeat", 1)},
                    .tool_template = text_of(checkpoint, "tokenizer.chat_template.tool_use")};
  const auto stated = [&](const char* name) {
    const std::string key = std::string("general.sampling.") + name;
    return checkpoint.metadata.contains(key) ? std::optional(number_of(checkpoint, key, 0))
                                             : std::nullopt;
  };
  adopt_sampling({stated("temp"), stated("top_k"), stated("top_p"), stated("min_p")}, assets);
  for (const auto& [name, role] : {std::pair{"bos_token", "bos"},
                                   {"eos_token", "eos"},
                                   {"unk_token", "unknown"},
                                   {"pad_token", "padding"}}) {
    if (const auto id = special_token(checkpoint, vocabulary, role)) {
      assets.special_tokens[name] = vocabulary.tokens[*id];
    }
  }
  assets.tokenizer = std::make_shared<const Tokenizer>(std::move(vocabulary));
  return assets;
}

}  // namespace reprise
