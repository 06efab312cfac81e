// A split GGUF file has its settings in the first part, and its tensors anywhere.
#include <fmt/core.h>

#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/file_checks.hpp"
#include "core/lib/checkpoint/gguf.hpp"
#include "core/lib/checkpoint/gguf_names.hpp"
#include "core/lib/checkpoint/hugging_face.hpp"

namespace reprise {
namespace {

double split_number(const Checkpoint& part, std::string_view key, double fallback) {
  const std::vector<double>* found = part.numbers(key);
  return found != nullptr && found->size() == 1 ? found->front() : fallback;
}

Checkpoint read_part(const std::vector<std::string>& names, std::size_t index) {
  if (!is_present(names[index])) {
    refuse_file(
        names[index],
        fmt::format(
            "is missing, and it is part {} of the model's {}; download it into the same folder",
            index + 1, names.size()));
  }
  const auto file = std::make_shared<const File>(names[index]);
  refuse_placeholder(*file);
  if (first_bytes(*file, 4) != "GGUF") refuse_damaged(file->path(), "it is not a GGUF file");
  Checkpoint part = read_gguf_file(file);
  if (split_number(part, "split.no", -1) != static_cast<double>(index) ||
      split_number(part, "split.count", 1) != static_cast<double>(names.size())) {
    refuse_damaged(file->path(), "it is another part than its name says");
  }
  return part;
}

Checkpoint join_parts(const std::filesystem::path& path, double count) {
  const std::vector<std::string> names = gguf_parts(path);
  if (static_cast<double>(names.size()) != count) {
    refuse_file(
        path,
        fmt::format("is one of {0} parts of a split GGUF file, but its name does not say which; "
                    "give the parts their names again, as in NAME-00001-of-{0:05}.gguf",
                    count));
  }
  Checkpoint whole = read_part(names, 0);
  for (std::size_t index = 1; index < names.size(); ++index) {
    for (auto& [name, tensor] : read_part(names, index).tensors)
      add_tensor(whole.tensors, name, std::move(tensor));
  }
  const auto tensors = static_cast<double>(whole.tensors.size());
  if (split_number(whole, "split.tensors.count", tensors) != tensors) {
    refuse_damaged(whole.path, "its parts do not have the number of tensors that it lists");
  }
  return whole;
}

}  // namespace

Checkpoint open_gguf(const std::shared_ptr<const File>& file) {
  Checkpoint checkpoint = read_gguf_file(file);
  const double count = split_number(checkpoint, "split.count", 1);
  if (count > 1) checkpoint = join_parts(file->path(), count);
  const std::vector<std::string>* architecture = checkpoint.texts("general.architecture");
  if (architecture == nullptr || architecture->size() != 1) {
    refuse_damaged(checkpoint.path, "it has no general.architecture");
  }
  checkpoint.architecture = architecture->front();
  return checkpoint;
}

}  // namespace reprise
