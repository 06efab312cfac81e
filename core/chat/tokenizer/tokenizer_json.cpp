#include "core/chat/tokenizer/tokenizer_json.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <nlohmann/json.hpp>

#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/file_checks.hpp"
#include "core/lib/checkpoint/hugging_face.hpp"

namespace reprise {
namespace {

constexpr std::uint64_t kMaxFileBytes = 64U << 20;

/// Empty unless the member is a string.
std::string text_of(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

bool flag_of(const Json& object, std::string_view key, bool otherwise = false) {
  const Json& value = member(object, key);
  return value.is_boolean() ? value.get<bool>() : otherwise;
}

/// A component as the list of its steps: a Sequence holds them under `key`.
std::vector<const Json*> steps_of(const Json& component, std::string_view key) {
  if (component.is_null()) return {};
  if (text_of(component, "type") != "Sequence") return {&component};
  std::vector<const Json*> steps;
  for (const Json& inner : member(component, key)) {
    for (const Json* step : steps_of(inner, key)) steps.push_back(step);
  }
  return steps;
}

std::string escape_pattern(std::string_view text) {
  std::string pattern;
  for (const char byte : text) {
    if (byte >= ' ' && byte < 0x7F && std::isalnum(byte) == 0) pattern += '\\';
    pattern += byte;
  }
  return pattern;
}

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) : result_{.origin = path} {}

  Vocabulary read(const Json& document) && {
    const Json& model = member(document, "model");
    check_model(model);
    read_pre_tokenizer(member(document, "pre_tokenizer"));
    for (const Json* step : steps_of(member(document, "normalizer"), "normalizers")) {
      if (text_of(*step, "type") != "NFC") unsupported("normalizer", *step);
      result_.nfc = true;
    }
    for (const Json* step : steps_of(member(document, "post_processor"), "processors")) {
      read_post_processor(*step);
    }
    read_tokens(model);
    read_merges(member(model, "merges"));
    for (const Json& token : member(document, "added_tokens")) read_added_token(token);
    check_added_ids();
    return std::move(result_);
  }

 private:
  [[noreturn]] void unsupported(std::string_view what) const {
    refuse_file(result_.origin, fmt::format("has {}, which is not supported; use a model with a "
                                            "plain byte-level BPE tokenizer",
                                            what));
  }

  [[noreturn]] void unsupported(std::string_view role, const Json& step) const {
    unsupported(fmt::format("the {} {}", role, quote(text_of(step, "type"))));
  }

  Token id_of(const Json& number, std::string_view spelling) const {
    if (number.is_number_unsigned() && number.get<std::uint64_t>() < kMaxVocabularySize) {
      return number.get<Token>();
    }
    return result_.to_id(number.is_number() ? number.get<double>() : -1,
                         "token " + quote(spelling));
  }

  void check_model(const Json& model) const {
    const std::string type = text_of(model, "type");
    if (type != "BPE" && !type.empty()) unsupported("tokenizer model", model);
    if (!member(model, "vocab").is_object() || !member(model, "merges").is_array()) {
      refuse_damaged(result_.origin, "it lacks model.vocab or model.merges");
    }
    if (flag_of(model, "byte_fallback")) unsupported("a SentencePiece vocabulary (byte_fallback)");
    for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!text_of(model, affix).empty()) unsupported(fmt::format("a model.{}", affix));
    }
    const Json& dropout = member(model, "dropout");
    if (!dropout.is_null() && dropout != 0) unsupported("BPE dropout");
  }

  void read_pre_tokenizer(const Json& component) {
    bool is_byte_level = false;
    for (const Json* step : steps_of(component, "pretokenizers")) {
      const std::string type = text_of(*step, "type");
      if (is_byte_level)
        unsupported(fmt::format("the pre-tokenizer {} after ByteLevel", quote(type)));
      if (type == "Split") {
        read_split(*step);
      } else if (type == "Digits") {
        result_.splits.push_back({flag_of(*step, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)"});
      } else if (type == "ByteLevel") {
        if (flag_of(*step, "add_prefix_space")) unsupported("ByteLevel with add_prefix_space");
        if (flag_of(*step, "use_regex", true))
          result_.splits.push_back({std::string(kByteLevelPattern)});
        is_byte_level = true;
      } else {
        unsupported(type == "Metaspace" ? "SentencePiece pre-tokenizer" : "pre-tokenizer", *step);
      }
    }
    if (!is_byte_level) unsupported("a vocabulary of characters (no ByteLevel pre-tokenizer)");
  }

  void read_split(const Json& step) {
    const std::string behavior = text_of(step, "behavior");
    const bool keeps_only_matches = behavior == "Removed" && flag_of(step, "invert");
    if (behavior != "Isolated" && !keeps_only_matches) {
      unsupported("a Split with the behavior " + quote(behavior));
    }
    const Json& given = member(step, "pattern");
    const std::string pattern = given.contains("Regex") ? text_of(given, "Regex")
                                                        : escape_pattern(text_of(given, "String"));
    if (pattern.empty()) refuse_damaged(result_.origin, "a Split has no pattern");
    result_.splits.push_back({pattern, !keeps_only_matches});
  }

  // What a template puts after the text is left out: the text is there to be continued.
  void read_post_processor(const Json& step) {
    const std::string type = text_of(step, "type");
    if (type == "ByteLevel") return;
    if (type != "TemplateProcessing") unsupported("post-processor", step);
    for (const Json& item : member(step, "single")) {
      if (!item.contains("SpecialToken")) break;
      const std::string name = text_of(member(item, "SpecialToken"), "id");
      const Json& ids = member(member(member(step, "special_tokens"), name), "ids");
      if (ids.size() != 1 || !result_.prefix.empty()) unsupported("other than one start token");
      result_.prefix.push_back(id_of(ids.front(), name));
    }
  }

  void read_tokens(const Json& model) {
    std::vector<std::string>& tokens = result_.tokens;
    for (const auto& [spelling, number] : member(model, "vocab").get_ref<const Json::object_t&>()) {
      const auto id = static_cast<std::size_t>(id_of(number, spelling));
      tokens.resize(std::max(tokens.size(), id + 1));
      if (!tokens[id].empty())
        refuse_damaged(result_.origin, fmt::format("two tokens have id {}", id));
      tokens[id] = spelling;
    }
    result_.ignore_merges = flag_of(model, "ignore_merges");
    result_.fuse_unknown = flag_of(model, "fuse_unk");
    const Json& unknown = member(member(model, "vocab"), text_of(model, "unk_token"));
    if (!unknown.is_null()) result_.unknown = id_of(unknown, "unk_token");
  }

  void read_merges(const Json& merges) {
    result_.merges.reserve(merges.size());
    for (const Json& merge : merges) {
      if (merge.is_string()) {
        result_.add_merge(merge.get_ref<const std::string&>());
      } else if (merge.is_array() && merge.size() == 2 && merge[0].is_string() &&
                 merge[1].is_string()) {
        result_.merges.emplace_back(merge[0].get<std::string>(), merge[1].get<std::string>());
      } else {
        refuse_damaged(result_.origin,
                       fmt::format("merge {} is not two tokens", quote(dump_json(merge))));
      }
    }
  }

  void read_added_token(const Json& token) {
    const std::string text = text_of(token, "content");
    const bool control = flag_of(token, "special");
    result_.added.push_back({.text = text,
                             .id = id_of(member(token, "id"), text),
                             .control = control,
                             .normalized = flag_of(token, "normalized", !control),
                             .single_word = flag_of(token, "single_word"),
                             .strip_left = flag_of(token, "lstrip"),
                             .strip_right = flag_of(token, "rstrip")});
  }

  void check_added_ids() const {
    std::map<std::string_view, std::size_t> ids;
    for (const AddedToken& token : result_.added) ids.emplace(token.text, token.id);
    for (std::size_t id = 0; id < result_.tokens.size(); ++id) {
      const auto added = ids.find(result_.tokens[id]);
      if (added != ids.end() && added->second != id && !added->first.empty()) {
        refuse_damaged(result_.origin, fmt::format("token {} has two ids", quote(added->first)));
      }
    }
  }

  Vocabulary result_;
};

}  // namespace

Vocabulary read_tokenizer_json(const std::filesystem::path& path) {
  return Reader(path).read(read_json_file(path, kMaxFileBytes));
}

}  // namespace reprise
