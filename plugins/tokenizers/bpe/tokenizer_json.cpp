// Reads a vocabulary from the tokenizer.json of a folder.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "../shared/refusals.hpp"
#include "vocabulary.hpp"

namespace reprise::bpe {
namespace {

std::string escape_pattern(std::string_view text) {
  std::string pattern;
  for (const char byte : text) {
    if (byte >= ' ' && byte < 0x7F && std::isalnum(byte) == 0) pattern += '\\';
    pattern += byte;
  }
  return pattern;
}

class JsonReader : TokenizerJson {
 public:
  explicit JsonReader(std::string path) : TokenizerJson(path), result_{.origin = std::move(path)} {}

  Vocabulary read(const JsonNode& document) && {
    const JsonNode model = document["model"];
    check_model(model);
    if (model["byte_fallback"].flag()) {
      read_character_steps(document);
    } else {
      read_pre_tokenizer(document["pre_tokenizer"]);
      for (const JsonNode& step : steps_of(document["normalizer"], "normalizers")) {
        if (step["type"].text() != "NFC") unsupported("normalizer", step);
        result_.nfc = true;
      }
    }
    for (const JsonNode& step : steps_of(document["post_processor"], "processors")) {
      read_post_processor(step);
    }
    read_tokens(model);
    read_merges(model["merges"]);
    result_.added = added_tokens_of(document["added_tokens"], result_.tokens);
    if (result_.alphabet == Alphabet::characters) add_start_token();
    return std::move(result_);
  }

 private:
  [[noreturn]] void unsupported(const std::string& part) const {
    decline_part(result_.origin, part);
  }

  [[noreturn]] void unsupported(std::string_view role, const JsonNode& step) const {
    unsupported(fmt::format("the {} {}", role, quote(step["type"].text())));
  }

  void check_model(const JsonNode& model) const {
    const std::string_view type = model["type"].text();
    if (type != "BPE" && !type.empty()) unsupported("tokenizer model", model);
    if (!model["vocab"].is_object() || !model["merges"].is_array()) {
      const std::string cause = "it lacks model.vocab or model.merges";
      // Older files name no type, whatever their kind.
      if (type.empty()) decline(result_.origin, "is not BPE: " + cause + "; use another model");
      refuse_damaged(result_.origin, cause);
    }
    for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!model[affix].text().empty()) unsupported(fmt::format("a model.{}", affix));
    }
    const JsonNode dropout = model["dropout"];
    if (!dropout.is_null() && dropout.number() != 0) unsupported("BPE dropout");
  }

  /// Gemma's form. Others with byte_fallback put a space before the text, or split it.
  void read_character_steps(const JsonNode& document) {
    const auto takes_spaces = [](const JsonNode& step, std::string_view type) {
      return step["type"].text() == type && step["pattern"]["String"].text() == " ";
    };
    const std::vector<JsonNode> normalizers = steps_of(document["normalizer"], "normalizers");
    if (normalizers.size() != 1 || !takes_spaces(normalizers[0], "Replace") ||
        normalizers[0]["content"].text() != kSpaceMark) {
      unsupported("a SentencePiece vocabulary (byte_fallback) that is not normalized as Gemma's");
    }
    // By then the text has no space to be split at.
    for (const JsonNode& step : steps_of(document["pre_tokenizer"], "pretokenizers")) {
      if (!takes_spaces(step, "Split") || step["behavior"].text() != "MergedWithPrevious") {
        unsupported("SentencePiece pre-tokenizer", step);
      }
    }
    if (document["model"]["ignore_merges"].flag()) unsupported("ignore_merges with byte_fallback");
    result_.alphabet = Alphabet::characters;
  }

  /// Gemma was trained with <bos> before every text, though some of its files leave that to the
  /// chat template.
  void add_start_token() {
    const auto start = std::ranges::find(result_.added, "<bos>", &AddedToken::text);
    if (result_.prefix.empty() && start != result_.added.end()) result_.prefix = {start->id};
  }

  void read_pre_tokenizer(const JsonNode& component) {
    bool is_byte_level = false;
    for (const JsonNode& step : steps_of(component, "pretokenizers")) {
      const std::string_view type = step["type"].text();
      if (is_byte_level)
        unsupported(fmt::format("the pre-tokenizer {} after ByteLevel", quote(type)));
      if (type == "Split") {
        read_split(step);
      } else if (type == "Digits") {
        result_.splits.push_back({step["individual_digits"].flag() ? R"(\p{N})" : R"(\p{N}+)"});
      } else if (type == "ByteLevel") {
        if (step["add_prefix_space"].flag()) unsupported("ByteLevel with add_prefix_space");
        if (step["use_regex"].flag(true))
          result_.splits.push_back({std::string(kByteLevelPattern)});
        is_byte_level = true;
      } else {
        unsupported(type == "Metaspace" ? "SentencePiece pre-tokenizer" : "pre-tokenizer", step);
      }
    }
    if (!is_byte_level) unsupported("a vocabulary of characters (no ByteLevel pre-tokenizer)");
  }

  void read_split(const JsonNode& step) {
    const std::string_view behavior = step["behavior"].text();
    const bool keeps_only_matches = behavior == "Removed" && step["invert"].flag();
    if (behavior != "Isolated" && !keeps_only_matches) {
      unsupported("a Split with the behavior " + quote(behavior));
    }
    const JsonNode given = step["pattern"];
    const std::string pattern = given["Regex"].is_null() ? escape_pattern(given["String"].text())
                                                         : std::string(given["Regex"].text());
    if (pattern.empty()) refuse_damaged(result_.origin, "a Split has no pattern");
    result_.splits.push_back({pattern, !keeps_only_matches});
  }

  // What a template puts after the text is left out: the text is there to be continued.
  void read_post_processor(const JsonNode& step) {
    const std::string_view type = step["type"].text();
    if (type == "ByteLevel") return;
    if (type != "TemplateProcessing") unsupported("post-processor", step);
    for (const JsonNode& item : items_of(step["single"])) {
      if (item["SpecialToken"].is_null()) break;
      const std::string_view name = item["SpecialToken"]["id"].text();
      const JsonNode ids = step["special_tokens"][name]["ids"];
      if (ids.size() != 1) unsupported("a start token with other than one id");
      result_.prefix.push_back(id_of(ids.at(0), name));
    }
  }

  void read_tokens(const JsonNode& model) {
    const JsonNode vocab = model["vocab"];
    result_.tokens = tokens_of(vocab);
    result_.ignore_merges = model["ignore_merges"].flag();
    result_.fuse_unknown = model["fuse_unk"].flag();
    if (!model["unk_token"].is_string()) return;
    const JsonNode unknown = vocab[model["unk_token"].text()];
    if (!unknown.is_null()) result_.unknown = id_of(unknown, "unk_token");
  }

  void read_merges(const JsonNode& merges) {
    result_.merges.reserve(merges.size());
    for (std::size_t i = 0; i < merges.size(); ++i) {
      const JsonNode merge = merges.at(i);
      if (merge.is_string()) {
        result_.add_merge(merge.text());
        continue;
      }
      const JsonNode left = merge.at(0);
      const JsonNode right = merge.at(1);
      if (!merge.is_array() || merge.size() != 2 || !left.is_string() || !right.is_string()) {
        refuse_damaged(result_.origin, fmt::format("model.merges[{}] is not two tokens", i));
      }
      result_.merges.emplace_back(left.text(), right.text());
    }
  }

  Vocabulary result_;
};

}  // namespace

Vocabulary read_folder_vocabulary(const sdk::TokenizerSource& source) {
  const std::string name = "tokenizer.json";
  const std::string folder = source.path();
  if (source.has_file(name)) {
    return JsonReader(path_of(source, name)).read(source.read_json(name));
  }
  if (source.has_file("tokenizer.model")) {
    decline(folder,
            "has only tokenizer.model, and SentencePiece is not supported; use a model with a "
            "BPE tokenizer.json");
  }
  decline(folder, "has no tokenizer.json; download it, or save the tokenizer with transformers");
}

}  // namespace reprise::bpe
