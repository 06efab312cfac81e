// A model's files, opened and checked. No weight is read until it is asked for.
#pragma once

#include <reprise/family.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/lib/base/file.hpp"

namespace reprise {

/// Its type is one of sdk::kTypes, its rows are whole blocks, and it lies within its file.
struct StoredTensor {
  reprise_type type = REPRISE_F32;
  std::vector<std::uint64_t> shape;  ///< Outermost first.
  std::shared_ptr<const File> file;
  std::uint64_t offset = 0;
};

struct Checkpoint {
  /// A single value is a list of one, and a boolean is 0 or 1.
  using Value = std::variant<std::vector<double>, std::vector<std::string>>;

  std::filesystem::path path;
  std::int32_t format = REPRISE_FORMAT_GGUF;
  std::string architecture;
  /// GGUF's keys, or the paths of config.json joined by dots. A null is absent.
  std::map<std::string, Value, std::less<>> metadata;
  std::map<std::string, StoredTensor, std::less<>> tensors;

  /// Null if the key is absent or holds the other kind.
  const std::vector<double>* numbers(std::string_view key) const;
  const std::vector<std::string>* texts(std::string_view key) const;
};

/// Opens a GGUF file, given any of its parts, or a Hugging Face folder. Throws Error for anything
/// wrong with it.
Checkpoint open_checkpoint(const std::filesystem::path& path);

/// The mmproj file beside a GGUF model, as choose_projector picks it. A folder needs none.
std::optional<std::filesystem::path> find_projector(const Checkpoint& model);

}  // namespace reprise
