// Reads a vocabulary from the files of a folder.
#include <fmt/format.h>

#include "vocabulary.hpp"

namespace reprise::wordpiece {
namespace {

[[noreturn]] void decline_part(const std::string& path, const std::string& part) {
  decline(path, "has " + part + ", which is not supported; use a model with BERT's own WordPiece");
}

/// Older files name no type.
bool is_wordpiece(const JsonNode& model) {
  if (model["type"].is_string()) return model["type"].text() == "WordPiece";
  return model["merges"].is_null() && !model["max_input_chars_per_word"].is_null();
}

class JsonReader : TokenizerJson {
 public:
  explicit JsonReader(std::string path) : TokenizerJson(path), result_{.origin = std::move(path)} {}

  Vocabulary read(const JsonNode& document) && {
    const JsonNode model = document["model"];
    if (!is_wordpiece(model)) decline(result_.origin, "has no WordPiece vocabulary");
    const JsonNode splitter = only_step(document["pre_tokenizer"], "pretokenizers");
    if (splitter["type"].text() != "BertPreTokenizer") unsupported("pre-tokenizer", splitter);
    read_normalizer(only_step(document["normalizer"], "normalizers"));
    read_post_processor(only_step(document["post_processor"], "processors"));

    if (!model["vocab"].is_object()) refuse_damaged(result_.origin, "it lacks model.vocab");
    result_.tokens = tokens_of(model["vocab"]);
    result_.added = added_tokens_of(document["added_tokens"], result_.tokens);
    result_.unknown = result_.require(model["unk_token"].text());
    result_.continuation_mark = model["continuing_subword_prefix"].text();
    // A word takes time by the square of its length.
    const double longest = model["max_input_chars_per_word"].number().value_or(100);
    if (longest < 1 || longest > 1000)
      decline_part(result_.origin, "a max_input_chars_per_word outside 1 to 1000");
    result_.longest_word = static_cast<std::size_t>(longest);
    return std::move(result_);
  }

 private:
  [[noreturn]] void unsupported(std::string_view role, const JsonNode& step) const {
    decline_part(result_.origin, fmt::format("the {} {}", role, quote(step["type"].text())));
  }

  /// A Sequence of several stays as it is, to be declined.
  JsonNode only_step(const JsonNode& component, std::string_view key) const {
    const std::vector<JsonNode> steps = steps_of(component, key);
    if (steps.empty()) return {};
    return steps.size() == 1 ? steps[0] : component;
  }

  void read_normalizer(const JsonNode& step) {
    if (step.is_null()) return;
    if (step["type"].text() != "BertNormalizer") unsupported("normalizer", step);
    const bool lowers_case = step["lowercase"].flag(true);
    result_.normalizer = {.cleans = step["clean_text"].flag(true),
                          .isolates_ideographs = step["handle_chinese_chars"].flag(true),
                          .strips_accents = step["strip_accents"].flag(lowers_case),
                          .lowers_case = lowers_case};
  }

  void read_post_processor(const JsonNode& step) {
    if (step.is_null()) return;
    if (step["type"].text() == "BertProcessing") {
      result_.prefix = {id_of(step["cls"].at(1), step["cls"].at(0).text())};
      result_.suffix = {id_of(step["sep"].at(1), step["sep"].at(0).text())};
      return;
    }
    if (step["type"].text() != "TemplateProcessing") unsupported("post-processor", step);
    std::vector<Token>* side = &result_.prefix;
    for (const JsonNode& item : items_of(step["single"])) {
      if (item.at(0)["type_id"].number().value_or(0) != 0)
        decline_part(result_.origin, "a template of several segments");
      if (item["SpecialToken"].is_null()) {
        side = &result_.suffix;
        continue;
      }
      const std::string_view name = item["SpecialToken"]["id"].text();
      const JsonNode ids = step["special_tokens"][name]["ids"];
      if (ids.size() != 1) decline_part(result_.origin, "a special token with other than one id");
      side->push_back(id_of(ids.at(0), name));
    }
  }

  Vocabulary result_;
};

/// Whether transformers builds the tokenizer as BERT's, and so from the settings in `config`.
bool is_berts(const JsonNode& config, const TokenizerSource& source) {
  const std::string_view name = config["tokenizer_class"].text();
  return name.empty() ? source.architecture() == "bert"
                      : name == "BertTokenizer" || name == "BertTokenizerFast";
}

void apply_settings(const JsonNode& config, Normalizer& normalizer) {
  if (!config["do_lower_case"].is_null())
    normalizer.strips_accents = normalizer.lowers_case = config["do_lower_case"].flag();
  normalizer.strips_accents = config["strip_accents"].flag(normalizer.strips_accents);
  normalizer.isolates_ideographs =
      config["tokenize_chinese_chars"].flag(normalizer.isolates_ideographs);
}

/// A token is a line, and all else is as BERT has it, unless `config` names other special tokens.
Vocabulary read_lines(const TokenizerSource& source, const JsonNode& config) {
  Vocabulary vocabulary{.origin = path_of(source, "vocab.txt"),
                        .continuation_mark = "##",
                        .normalizer = {true, true, true, true}};
  std::string_view text = source.read_file("vocab.txt");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  while (!text.empty()) {
    if (vocabulary.tokens.size() == kMaxVocabularySize) {
      refuse_damaged(vocabulary.origin, fmt::format("it has over {} tokens", kMaxVocabularySize));
    }
    const std::string_view line = text.substr(0, text.find('\n'));
    vocabulary.tokens.emplace_back(line.substr(0, line.find_last_not_of('\r') + 1));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  const auto special = [&](std::string_view key, std::string_view usual) {
    const JsonNode given = config[key].is_object() ? config[key]["content"] : config[key];
    const std::string_view spelling = given.is_string() ? given.text() : usual;
    if (std::ranges::count(vocabulary.tokens, spelling) > 0) {
      vocabulary.added.push_back({std::string(spelling), vocabulary.require(spelling), true});
    }
    return spelling;
  };
  special("pad_token", "[PAD]");
  special("mask_token", "[MASK]");
  vocabulary.unknown = vocabulary.require(special("unk_token", "[UNK]"));
  vocabulary.prefix = {vocabulary.require(special("cls_token", "[CLS]"))};
  vocabulary.suffix = {vocabulary.require(special("sep_token", "[SEP]"))};
  if (config["added_tokens_decoder"].size() > vocabulary.added.size() ||
      (source.has_file("added_tokens.json") && source.read_json("added_tokens.json").size() > 0)) {
    decline(source.path(),
            "has added tokens but no tokenizer.json; save the tokenizer with transformers");
  }
  return vocabulary;
}

}  // namespace

Vocabulary read_folder_vocabulary(const TokenizerSource& source) {
  const std::string name = "tokenizer.json";
  const bool has_json = source.has_file(name);
  if (!has_json && !source.has_file("vocab.txt")) decline(source.path(), "has no vocab.txt");
  Vocabulary vocabulary;
  if (has_json) vocabulary = JsonReader(path_of(source, name)).read(source.read_json(name));

  const std::string settings = "tokenizer_config.json";
  const JsonNode config = source.has_file(settings) ? source.read_json(settings) : JsonNode();
  if (is_berts(config, source)) {
    if (!has_json) vocabulary = read_lines(source, config);
    apply_settings(config, vocabulary.normalizer);
  } else if (!has_json) {
    decline_part(source.path(),
                 "a vocab.txt for the tokenizer " + quote(config["tokenizer_class"].text()));
  }
  vocabulary.normalizer.lowers_case |=
      flag_of(source, "sentence_transformers.do_lower_case", false);
  return vocabulary;
}

}  // namespace reprise::wordpiece
