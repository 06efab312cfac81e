#include "core/chat/tokenizer/text_assets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>

#include "core/lib/checkpoint/file_checks.hpp"
#include "core/lib/checkpoint/hugging_face.hpp"

namespace reprise {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kMaxConfigBytes = 16U << 20;

/// What a model's files state.
struct StatedSampling {
  std::optional<double> temperature;
  std::optional<double> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
};

/// Sets those four values. Without any cut-off a model would draw from the whole tail of its
/// vocabulary, so one that states none gets the usual ones.
void adopt_sampling(const StatedSampling& stated, TextAssets& assets) {
  // llama.cpp's defaults, with which most published files have been tried.
  constexpr StatedSampling kUsual{.temperature = 0.8, .top_k = 40, .top_p = 0.95, .min_p = 0.05};
  assets.states_cut_off = stated.top_k || stated.top_p || stated.min_p;
  const StatedSampling& cuts = assets.states_cut_off ? stated : kUsual;
  Sampling& sampling = assets.sampling;
  sampling.temperature = stated.temperature.value_or(cuts.temperature.value_or(1));
  // Files say "keep all" with 0 or a negative number.
  const double top_k = cuts.top_k.value_or(0);
  sampling.top_k = top_k >= 1 && top_k <= UINT32_MAX ? static_cast<std::uint32_t>(top_k) : 0;
  sampling.top_p = cuts.top_p.value_or(1);
  sampling.min_p = cuts.min_p.value_or(0);
}

void check_sampling(const Sampling& sampling, const std::filesystem::path& model) {
  const auto check = [&](std::string_view name, double value, bool is_valid) {
    if (is_valid && std::isfinite(value)) return;
    refuse_file(model, fmt::format("gives {} the default {}, which is out of range; correct it in "
                                   "generation_config.json or the GGUF key general.sampling.*",
                                   name, value));
  };
  check("temperature", sampling.temperature, sampling.temperature >= 0);
  check("top_p", sampling.top_p, sampling.top_p >= 0 && sampling.top_p <= 1);
  check("min_p", sampling.min_p, sampling.min_p >= 0 && sampling.min_p <= 1);
  check("repetition_penalty", sampling.repetition_penalty, sampling.repetition_penalty > 0);
}

/// Returns a number from the file `origin` as an id. Throws Error, naming `what`, if it is none.
Token to_id(double number, const fs::path& origin, std::string_view what) {
  if (number >= 0 && number < REPRISE_TOKENIZER_MAX_TOKENS && number == std::floor(number)) {
    return static_cast<Token>(number);
  }
  refuse_damaged(origin, fmt::format("the id of {} is not a whole number below {}", what,
                                     REPRISE_TOKENIZER_MAX_TOKENS));
}

Json read_if_present(const fs::path& path) {
  return is_present(path) ? read_json_file(path, kMaxConfigBytes) : Json();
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

void read_folder_assets(const Checkpoint& checkpoint, TextAssets& assets) {
  const fs::path& folder = checkpoint.path;
  const Json config = read_if_present(folder / "tokenizer_config.json");
  const Json generation = read_if_present(folder / "generation_config.json");

  read_templates(folder, config, assets);
  add_special_tokens(config, assets);
  add_special_tokens(read_if_present(folder / "special_tokens_map.json"), assets);
  for (const double id : stated_end_tokens(checkpoint, generation)) {
    if (id >= 0) assets.end_tokens.push_back(to_id(id, folder, "the model's eos_token_id"));
  }
  const auto end = assets.special_tokens.find("eos_token");
  if (end != assets.special_tokens.end() && !end->second.empty()) {
    if (const auto id = assets.tokenizer->find(end->second)) assets.end_tokens.push_back(*id);
  }
  read_sampling(generation, folder / "generation_config.json", assets);
}

/// Returns nothing if the key is absent.
std::optional<double> number_of(const Checkpoint& checkpoint, const std::string& key) {
  if (!checkpoint.metadata.contains(key)) return std::nullopt;
  const std::vector<double>* numbers = checkpoint.numbers(key);
  if (numbers == nullptr || numbers->size() != 1)
    refuse_damaged(checkpoint.path, key + " is not a number");
  return numbers->front();
}

/// Empty if the key is absent.
std::string text_of(const Checkpoint& checkpoint, const std::string& key) {
  if (!checkpoint.metadata.contains(key)) return "";
  const std::vector<std::string>* texts = checkpoint.texts(key);
  if (texts == nullptr || texts->size() != 1)
    refuse_damaged(checkpoint.path, key + " is not a string");
  return texts->front();
}

/// `role` is such as "bos".
std::optional<Token> special_token(const Checkpoint& checkpoint, const Tokenizer& tokenizer,
                                   std::string_view role) {
  const std::string key = fmt::format("tokenizer.ggml.{}_token_id", role);
  const double number = number_of(checkpoint, key).value_or(-1);
  if (number == -1 || number == UINT32_MAX) return std::nullopt;
  const Token id = to_id(number, checkpoint.path, key);
  if (static_cast<std::size_t>(id) >= tokenizer.size()) {
    refuse_damaged(checkpoint.path,
                   fmt::format("{} is {}, which is not in its vocabulary", key, id));
  }
  return id;
}

/// A template sees a token as the file spells it, like one of a folder. An unused id is empty.
std::string_view spelling_of(const Checkpoint& checkpoint, const Tokenizer& tokenizer, Token id) {
  const std::vector<std::string>* spellings = checkpoint.texts("tokenizer.ggml.tokens");
  const bool is_listed = spellings != nullptr && static_cast<std::size_t>(id) < spellings->size();
  const std::string_view piece = tokenizer.piece(id);
  return is_listed && !piece.empty() ? std::string_view((*spellings)[id]) : piece;
}

void read_gguf_assets(const Checkpoint& checkpoint, TextAssets& assets) {
  const Tokenizer& tokenizer = *assets.tokenizer;
  assets.chat_template = text_of(checkpoint, "tokenizer.chat_template");
  assets.tool_template = text_of(checkpoint, "tokenizer.chat_template.tool_use");
  for (const char* role : {"eos", "eot", "eom"}) {
    if (const auto id = special_token(checkpoint, tokenizer, role))
      assets.end_tokens.push_back(*id);
  }
  const std::string list = "tokenizer.ggml.eos_token_ids";
  if (const std::vector<double>* ids = checkpoint.numbers(list)) {
    for (const double id : *ids) assets.end_tokens.push_back(to_id(id, checkpoint.path, list));
  }
  for (const auto& [name, role] : {std::pair{"bos_token", "bos"},
                                   {"eos_token", "eos"},
                                   {"unk_token", "unknown"},
                                   {"pad_token", "padding"}}) {
    if (const auto id = special_token(checkpoint, tokenizer, role)) {
      assets.special_tokens[name] = spelling_of(checkpoint, tokenizer, *id);
    }
  }
  const auto stated = [&](const char* name) {
    return number_of(checkpoint, std::string("general.sampling.") + name);
  };
  assets.sampling.repetition_penalty = stated("penalty_repeat").value_or(1);
  adopt_sampling({stated("temp"), stated("top_k"), stated("top_p"), stated("min_p")}, assets);
}

}  // namespace

TextAssets load_text_assets(const Checkpoint& checkpoint,
                            std::shared_ptr<const Tokenizer> tokenizer) {
  TextAssets assets{.tokenizer = std::move(tokenizer)};
  assets.end_tokens = assets.tokenizer->end_tokens();
  (checkpoint.format == REPRISE_FORMAT_GGUF ? read_gguf_assets : read_folder_assets)(checkpoint,
                                                                                     assets);
  std::vector<Token>& ends = assets.end_tokens;
  std::sort(ends.begin(), ends.end());
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  if (!ends.empty() && static_cast<std::size_t>(ends.back()) >= assets.tokenizer->size()) {
    refuse_damaged(checkpoint.path,
                   fmt::format("its end token {} is not in its vocabulary", ends.back()));
  }
  check_sampling(assets.sampling, checkpoint.path);
  return assets;
}

}  // namespace reprise
