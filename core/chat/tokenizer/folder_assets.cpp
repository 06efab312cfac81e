#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/chat/tokenizer/asset_readers.hpp"
#include "core/chat/tokenizer/tokenizer_json.hpp"
#include "core/lib/checkpoint/file_checks.hpp"
#include "core/lib/checkpoint/hugging_face.hpp"

namespace reprise {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kMaxConfigBytes = 16U << 20;

Json read_if_present(const fs::path& path) {
  return is_present(path) ? read_json_file(path, kMaxConfigBytes) : Json();
}

Vocabulary read_vocabulary(const fs::path& folder) {
  if (is_present(folder / "tokenizer.json")) return read_tokenizer_json(folder / "tokenizer.json");
  if (is_present(folder / "tokenizer.model")) {
    refuse_file(folder,
                "has only tokenizer.model, and SentencePiece is not supported; use a model "
                "with a byte-level BPE tokenizer.json");
  }
  refuse_file(folder,
              "has no tokenizer.json; download it, or save the tokenizer with transformers");
}

/// `value` is one template, or a list of named ones.
void read_templates(const Json& value, const fs::path& origin, TextAssets& assets) {
  if (value.is_string()) {
    assets.chat_template = value.get<std::string>();
    return;
  }
  for (const Json& entry : value) {
    const Json& name = member(entry, "name");
    const Json& source = member(entry, "template");
    if (!source.is_string()) refuse_damaged(origin, "chat_template is no template or list of them");
    if (name == "default") assets.chat_template = source.get<std::string>();
    if (name == "tool_use") assets.tool_template = source.get<std::string>();
  }
}

void read_templates(const fs::path& folder, const Json& config, TextAssets& assets) {
  if (const fs::path plain = folder / "chat_template.jinja"; is_present(plain)) {
    assets.chat_template = read_text_file(plain, kMaxConfigBytes);
    const fs::path tools = folder / "additional_chat_templates" / "tool_use.jinja";
    if (is_present(tools)) assets.tool_template = read_text_file(tools, kMaxConfigBytes);
  } else if (const fs::path wrapped = folder / "chat_template.json"; is_present(wrapped)) {
    read_templates(member(read_json_file(wrapped, kMaxConfigBytes), "chat_template"), wrapped,
                   assets);
  } else {
    read_templates(member(config, "chat_template"), folder / "tokenizer_config.json", assets);
  }
}

/// Keeps those that are already there.
void add_special_tokens(const Json& config, TextAssets& assets) {
  for (const char* name : {"bos_token", "eos_token", "unk_token", "pad_token", "sep_token",
                           "cls_token", "mask_token"}) {
    const Json& given = member(config, name);
    const Json& spelling = given.is_object() ? member(given, "content") : given;
    if (spelling.is_string()) assets.special_tokens.emplace(name, spelling.get<std::string>());
  }
}

// Fine-tunes often leave a stale id in config.json, so it counts only if there is no other.
std::vector<double> stated_end_tokens(const Checkpoint& checkpoint, const Json& generation) {
  std::vector<double> ids;
  for (const Json& id : member(generation, "eos_token_id")) {
    if (!id.is_number()) {
      refuse_damaged(checkpoint.path / "generation_config.json", "eos_token_id is not a number");
    }
    ids.push_back(id.get<double>());
  }
  for (const char* key : {"eos_token_id", "text_config.eos_token_id"}) {
    const std::vector<double>* listed = checkpoint.numbers(key);
    if (ids.empty() && listed != nullptr) ids = *listed;
  }
  return ids;
}

void add_end_token(const Vocabulary& vocabulary, const std::string& spelling, TextAssets& assets) {
  const auto& [added, tokens] = std::tie(vocabulary.added, vocabulary.tokens);
  const auto is_it = [&](const AddedToken& token) { return token.text == spelling; };
  if (const auto found = std::find_if(added.begin(), added.end(), is_it); found != added.end()) {
    assets.end_tokens.push_back(found->id);
  } else if (const auto place = std::find(tokens.begin(), tokens.end(), spelling);
             place != tokens.end()) {
    assets.end_tokens.push_back(static_cast<Token>(place - tokens.begin()));
  }
}

void read_sampling(const Json& generation, const fs::path& origin, TextAssets& assets) {
  const auto number = [&](std::string_view key) -> std::optional<double> {
    const Json& value = member(generation, key);
    if (value.is_null()) return {};
    if (!value.is_number()) refuse_damaged(origin, fmt::format("{} is not a number", key));
    return value.get<double>();
  };
  const bool is_greedy = member(generation, "do_sample") == false;
  assets.sampling = {.presence_penalty = number("presence_penalty").value_or(0),
                     .frequency_penalty = number("frequency_penalty").value_or(0),
                     .repetition_penalty = number("repetition_penalty").value_or(1)};
  adopt_sampling(
      {is_greedy ? 0 : number("temperature"), number("top_k"), number("top_p"), number("min_p")},
      assets);
}

}  // namespace

TextAssets read_folder_assets(const Checkpoint& checkpoint) {
  const fs::path& folder = checkpoint.path;
  Vocabulary vocabulary = read_vocabulary(folder);
  const Json config = read_if_present(folder / "tokenizer_config.json");
  const Json generation = read_if_present(folder / "generation_config.json");

  TextAssets assets;
  read_templates(folder, config, assets);
  add_special_tokens(config, assets);
  add_special_tokens(read_if_present(folder / "special_tokens_map.json"), assets);
  for (const double id : stated_end_tokens(checkpoint, generation)) {
    if (id >= 0) assets.end_tokens.push_back(vocabulary.to_id(id, "the model's eos_token_id"));
  }
  const auto end = assets.special_tokens.find("eos_token");
  if (end != assets.special_tokens.end() && !end->second.empty()) {
    add_end_token(vocabulary, end->second, assets);
  }
  read_sampling(generation, folder / "generation_config.json", assets);
  assets.tokenizer = std::make_shared<const Tokenizer>(std::move(vocabulary));
  return assets;
}

}  // namespace reprise
