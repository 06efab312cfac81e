#include "core/lib/checkpoint/checkpoint.hpp"

#include <algorithm>

#include "core/lib/checkpoint/file_checks.hpp"
#include "core/lib/checkpoint/gguf.hpp"
#include "core/lib/checkpoint/gguf_names.hpp"
#include "core/lib/checkpoint/hugging_face.hpp"

namespace reprise {
namespace {

template <class List>
const List* find_list(const Checkpoint& checkpoint, std::string_view key) {
  const auto found = checkpoint.metadata.find(key);
  return found == checkpoint.metadata.end() ? nullptr : std::get_if<List>(&found->second);
}

/// Says what a file is, if it is not GGUF.
[[noreturn]] void refuse_other_format(const File& file, std::string_view magic) {
  refuse_placeholder(file);
  const std::filesystem::path& path = file.path();
  const std::filesystem::path extension = path.extension();
  if (extension == ".safetensors" || extension == ".json") {
    refuse_file(path, "is only a part of a model; give the folder that holds it and config.json");
  }
  if (extension == ".q4nx") {
    refuse_file(
        path, "is a Q4NX container, which is not supported; use the original model or a GGUF file");
  }
  if (magic == "lmgg" || magic == "fmgg" || magic == "tjgg") {
    refuse_file(path, "is in the old GGML format; use a GGUF file");
  }
  if (extension == ".bin" || extension == ".pth" || extension == ".pt") {
    refuse_file(path,
                "is not GGUF, and PyTorch pickles are not supported; save the model as "
                "safetensors, or use a GGUF file");
  }
  refuse_file(path, "is not a GGUF file; give one, or a Hugging Face folder");
}

}  // namespace

const std::vector<double>* Checkpoint::numbers(std::string_view key) const {
  return find_list<std::vector<double>>(*this, key);
}

const std::vector<std::string>* Checkpoint::texts(std::string_view key) const {
  return find_list<std::vector<std::string>>(*this, key);
}

Checkpoint open_checkpoint(const std::filesystem::path& path) {
  std::error_code ignored;  // File reports it
  if (std::filesystem::is_directory(path, ignored)) return open_hugging_face_folder(path);
  const auto file = std::make_shared<const File>(path);
  const std::string magic = first_bytes(*file, 4);
  if (magic != "GGUF") refuse_other_format(*file, magic);
  return open_gguf(file);
}

std::optional<std::filesystem::path> find_projector(const Checkpoint& model) {
  return find_sidecar(model, choose_projector);
}

std::optional<std::filesystem::path> find_sidecar(const Checkpoint& model, ChooseSidecar choose) {
  if (model.format != REPRISE_FORMAT_GGUF) return {};
  const std::filesystem::path own = std::filesystem::absolute(model.path).parent_path();
  // A repository may keep each weight type in a folder of its own, and the mmproj file above them.
  const bool in_subfolder =
      model.path.filename().string().find(own.filename()) != std::string::npos &&
      gguf_parts(model.path).size() > 1;
  for (const auto& folder : {own, in_subfolder ? own.parent_path() : own}) {
    std::vector<std::string> names;
    std::error_code unreadable;
    for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
      names.push_back(entry.path().filename());
    }
    std::ranges::sort(names);
    if (const auto name = choose(names, model.path)) return folder / *name;
  }
  return {};
}

}  // namespace reprise
