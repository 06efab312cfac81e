#include "core/lib/checkpoint/hugging_face.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/file_checks.hpp"
#include "core/lib/checkpoint/safetensors.hpp"
#include "core/lib/checkpoint/scale_tensors.hpp"
#include "core/lib/checkpoint/stored_types.hpp"

namespace reprise {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kMaxConfigBytes = 4U << 20;

/// Lists that hold neither only numbers nor only strings are keyed by index: "a.0.b".
void flatten(const std::string& key, const Json& value, Checkpoint& checkpoint) {
  if (key.size() > kMaxNameBytes) {
    refuse_damaged(checkpoint.path / "config.json", fmt::format("key {} is too long", quote(key)));
  }
  if (value.is_null()) return;
  // Iterating over a single value visits that value.
  const auto all = [&](auto test) { return std::all_of(value.begin(), value.end(), test); };
  if (!value.is_object() && all([](const Json& v) { return v.is_number() || v.is_boolean(); })) {
    std::vector<double> numbers;
    for (const Json& item : value) {
      numbers.push_back(item.is_number() ? item.get<double>() : item.get<bool>() ? 1 : 0);
    }
    checkpoint.metadata[key] = std::move(numbers);
  } else if (!value.is_object() && all([](const Json& item) { return item.is_string(); })) {
    std::vector<std::string> texts;
    for (const Json& item : value) texts.push_back(item.get<std::string>());
    checkpoint.metadata[key] = std::move(texts);
  } else {
    for (const auto& item : value.items()) {
      flatten(key.empty() ? item.key() : key + "." + item.key(), item.value(), checkpoint);
    }
  }
}

/// How pictures are prepared, from where transformers 4 or 5 saves that.
void add_preprocessor(Checkpoint& checkpoint) {
  const fs::path alone = checkpoint.path / "preprocessor_config.json";
  const fs::path with_others = checkpoint.path / "processor_config.json";
  if (is_present(alone))
    flatten("preprocessor", read_json_file(alone, kMaxConfigBytes), checkpoint);
  if (!is_present(with_others)) return;
  flatten("preprocessor", member(read_json_file(with_others, kMaxConfigBytes), "image_processor"),
          checkpoint);
}

constexpr const char* kLibrarySettingsFiles[] = {"sentence_bert_config.json",
                                                 "config_sentence_transformers.json"};

Json read_modules(const fs::path& folder) {
  constexpr std::size_t kMostModules = 64;
  const fs::path path = folder / kModulesFile;
  refuse_placeholder(File(path));
  Json modules = parse_json(read_text_file(path, kMaxConfigBytes), printable(path.string()));
  const auto is_module = [](const Json& it) { return member(it, "type").is_string(); };
  if (!modules.is_array() || modules.size() > kMostModules ||
      !std::all_of(modules.begin(), modules.end(), is_module)) {
    refuse_damaged(
        path, fmt::format("it is not a list of up to {} modules, each with a type", kMostModules));
  }
  return modules;
}

/// Empty for a module that is the folder's own model.
std::string settings_file_of(const Json& module, const fs::path& folder) {
  const Json& given = member(module, "path");
  const fs::path path =
      fs::path(given.is_string() ? given.get<std::string>() : "").lexically_normal();
  if (path.empty() || path == ".") return "";
  if (path.is_absolute() || *path.begin() == "..") {
    refuse_damaged(folder / kModulesFile, "it has a module outside the folder");
  }
  return path / "config.json";
}

/// How sentence-transformers makes an embedding of the model's rows.
void add_modules(Checkpoint& checkpoint) {
  const fs::path& folder = checkpoint.path;
  if (!is_present(folder / kModulesFile)) return;
  const auto add = [&](const std::string& key, const std::string& name) {
    if (name.empty() || !is_present(folder / name)) return;
    flatten(key, read_json_file(folder / name, kMaxConfigBytes), checkpoint);
  };
  const Json modules = read_modules(folder);
  flatten("modules", modules, checkpoint);
  for (std::size_t index = 0; index < modules.size(); ++index) {
    add(fmt::format("modules.{}.config", index), settings_file_of(modules[index], folder));
  }
  for (const char* name : kLibrarySettingsFiles) add("sentence_transformers", name);
}

std::vector<double> read_integers(const StoredTensor& tensor) {
  const std::size_t size = stored_type(tensor.type).block_bytes;
  std::vector<double> numbers;
  std::string bytes(stored_bytes(tensor), '\0');
  tensor.file->read(tensor.offset, bytes.size(), bytes.data());
  for (std::size_t at = 0; at < bytes.size(); at += size) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &bytes[at], size);
    const std::size_t spare = 64 - 8 * size;
    numbers.push_back(tensor.type < kI8
                          ? static_cast<double>(bits)
                          : static_cast<double>(static_cast<std::int64_t>(bits << spare) >> spare));
  }
  return numbers;
}

/// Integer tensors hold sizes, seeds, positions or masks. The small ones become settings.
void move_integers_to_settings(Checkpoint& checkpoint) {
  constexpr std::uint64_t kMaxValuesEach = 4096;
  constexpr std::uint64_t kMaxValuesInAll = 1U << 24;
  std::uint64_t in_all = 0;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (!is_integer(tensor.type)) continue;
    const sdk::TypeInfo& type = stored_type(tensor.type);
    if (name.ends_with("weight")) {
      refuse_file(tensor.file->path(),
                  fmt::format("holds tensor {} as type {}, which is not supported; use the "
                              "original model or a GGUF file",
                              quote(name), quote(type.name)));
    }
    const std::uint64_t values = stored_bytes(tensor) / type.block_bytes;
    if (values > kMaxValuesEach) continue;
    in_all += values;
    if (in_all > kMaxValuesInAll) {
      refuse_damaged(checkpoint.path,
                     fmt::format("its small integer tensors have over {} values", kMaxValuesInAll));
    }
    checkpoint.metadata[name] = read_integers(tensor);
  }
  std::erase_if(checkpoint.tensors,
                [](const auto& named) { return is_integer(named.second.type); });
}

/// Says what the folder holds in place of the weights that we read.
[[noreturn]] void refuse_other_weights(const fs::path& folder) {
  std::map<std::string, std::string> by_extension;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    std::string& first = by_extension[entry->path().extension().string()];
    if (first.empty() || name < first) first = name;
  }
  if (error)
    refuse_file(folder, fmt::format("cannot be read: {}; check its permissions", error.message()));
  const auto refuse_if_held = [&](const std::string& extension, std::string_view fault) {
    if (!by_extension.contains(extension)) return;
    refuse_file(folder, fmt::format("holds {}, {}", quote(by_extension[extension]), fault));
  };
  if (is_present(folder / "adapter_config.json")) {
    refuse_file(folder, "holds a LoRA adapter, not a model; merge it into its base model first");
  }
  refuse_if_held(".gguf", "but no safetensors model; give the path of that file");
  refuse_if_held(".q4nx",
                 "a Q4NX container, which is not supported; use the original model or a GGUF file");
  refuse_if_held(".safetensors",
                 "but neither model.safetensors nor model.safetensors.index.json; "
                 "download the whole model");
  for (const char* extension : {".bin", ".pth", ".pt"}) {
    refuse_if_held(extension,
                   "but PyTorch pickles are not supported; save the model as "
                   "safetensors, or use a GGUF file");
  }
  refuse_file(folder, "has no model.safetensors; give the folder of a whole model, or a GGUF file");
}

}  // namespace

std::vector<std::string> module_settings_files(const fs::path& folder) {
  std::vector<std::string> names(std::begin(kLibrarySettingsFiles),
                                 std::end(kLibrarySettingsFiles));
  for (const Json& module : read_modules(folder)) names.push_back(settings_file_of(module, folder));
  std::erase(names, "");
  return names;
}

std::string read_model_file(const fs::path& path, std::uint64_t limit) {
  const File file(path);
  refuse_placeholder(file);
  if (file.size() > limit) {
    refuse_file(path, fmt::format("is {}, over the limit of {}; check that it is the right file",
                                  format_size(file.size()), format_size(limit)));
  }
  return first_bytes(file, file.size());
}

Json read_json_file(const fs::path& path, std::uint64_t limit) {
  refuse_placeholder(File(path));
  Json document = parse_json(read_text_file(path, limit), printable(path.string()));
  if (!document.is_object()) refuse_damaged(path, "it is not a JSON object");
  return document;
}

const Json& member(const Json& object, std::string_view key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

Checkpoint open_hugging_face_folder(const fs::path& folder, FolderParts parts) {
  const fs::path whole = folder / "model.safetensors";
  const fs::path index = folder / "model.safetensors.index.json";
  const fs::path config_path = folder / "config.json";
  if (parts == FolderParts::all && !is_present(whole) && !is_present(index))
    refuse_other_weights(folder);
  if (!is_present(config_path)) refuse_file(folder, "has no config.json; download the whole model");

  const Json config = read_json_file(config_path, kMaxConfigBytes);
  const QuantizationConfig quantization = judge_quantization(config, folder);
  const Json& architecture = member(config, "model_type");
  if (!architecture.is_string()) refuse_damaged(config_path, "it has no model_type");

  Checkpoint checkpoint{.path = folder,
                        .format = REPRISE_FORMAT_HUGGING_FACE,
                        .architecture = architecture.get<std::string>()};
  flatten("", config, checkpoint);
  add_preprocessor(checkpoint);
  add_modules(checkpoint);
  if (parts == FolderParts::settings) return checkpoint;
  checkpoint.tensors = is_present(whole) ? read_safetensors(whole) : read_safetensors_shards(index);
  join_mxfp4_scales(checkpoint.tensors);
  move_integers_to_settings(checkpoint);
  join_fp8_scales(checkpoint.tensors, quantization);
  return checkpoint;
}

}  // namespace reprise
