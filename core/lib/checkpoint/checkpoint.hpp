// A model's files, opened and checked, in one form for GGUF files and Hugging Face folders. The
// files are not trusted: every size in them is checked against a limit before memory is taken for
// it. No weight is read until it is asked for.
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

/// Where a tensor is stored. Its rows are whole blocks, and it lies within its file. Its type is
/// one of sdk::kTypes, or kFp8 or kFp4Pairs if it has scales. tensor_rows.hpp reads them all.
struct StoredTensor {
  reprise_type type = REPRISE_F32;
  std::vector<std::uint64_t> shape;  ///< The outermost extent is first.
  std::shared_ptr<const File> file;
  std::uint64_t offset = 0;
  /// A folder's FP8 and MXFP4 matrices keep their scales apart, one for each tile of so many rows
  /// and columns. These have the tensor's rank; a matrix's last tiles may be cut short.
  std::shared_ptr<const StoredTensor> scales = {};
  std::uint64_t tile_rows = 0;
  std::uint64_t tile_columns = 0;
};

/// An opened model. Any number of threads may read it at once, and its files stay open for as long
/// as one of its tensors is held.
struct Checkpoint {
  /// A single value is a list of one, and a boolean is 0 or 1.
  using Value = std::variant<std::vector<double>, std::vector<std::string>>;

  std::filesystem::path path;  ///< The folder, the GGUF file, or the first of its parts.
  std::int32_t format = REPRISE_FORMAT_GGUF;
  std::string architecture;  ///< The value of general.architecture or model_type.
  /// The keys are GGUF's own, or the paths of config.json joined by dots. There a null is absent,
  /// and a list that is not all numbers or all strings is keyed by index, as in "a.0.b".
  std::map<std::string, Value, std::less<>> metadata;
  std::map<std::string, StoredTensor, std::less<>> tensors;

  /// These return null if the key is absent or holds the other kind.
  const std::vector<double>* numbers(std::string_view key) const;
  const std::vector<std::string>* texts(std::string_view key) const;
};

/// Opens a GGUF file, given any of its parts, or a Hugging Face folder. Throws Error for anything
/// wrong with it.
Checkpoint open_checkpoint(const std::filesystem::path& path);

/// Returns the mmproj file that choose_projector picks beside a GGUF model, or above the folder
/// that holds the parts of a split one. A Hugging Face folder needs none.
std::optional<std::filesystem::path> find_projector(const Checkpoint& model);

using ChooseSidecar = std::optional<std::string> (*)(const std::vector<std::string>& names,
                                                     const std::string& model);
/// Does the same for another kind of file.
std::optional<std::filesystem::path> find_sidecar(const Checkpoint& model, ChooseSidecar choose);

}  // namespace reprise
