// Reads a model in the layout of a Hugging Face folder, and the smaller files in such a folder.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/lib/base/json.hpp"
#include "core/lib/checkpoint/checkpoint.hpp"

namespace reprise {

/// With `settings`, the weights need not be there, and the checkpoint has no tensors.
enum class FolderParts : std::uint8_t { all, settings };

/// Opens config.json and the headers of model.safetensors, or of the shards that its index names.
/// The keys of preprocessor_config.json, and those under image_processor in processor_config.json,
/// are added with "preprocessor." in front, and those of sentence-transformers' files as family.h
/// says. Each of these JSON files may have up to 4 MiB.
/// Integer tensors become settings, and scales join their matrices, as family.h says. Throws Error,
/// saying what the folder holds instead, for pickles, a LoRA adapter, or weights that
/// judge_quantization refuses.
Checkpoint open_hugging_face_folder(const std::filesystem::path& folder,
                                    FolderParts parts = FolderParts::all);

/// The file in which sentence-transformers lists the steps from a text to its embedding.
inline constexpr const char* kModulesFile = "modules.json";

/// Returns the names, within the folder, of the other files that hold the settings of those steps.
/// A folder need not have them all. Throws Error if its kModulesFile is damaged.
std::vector<std::string> module_settings_files(const std::filesystem::path& folder);

/// Returns a file's bytes as they are. Throws Error if it has over `limit` bytes, or is what a
/// failed download leaves behind.
std::string read_model_file(const std::filesystem::path& path, std::uint64_t limit);

/// Returns the JSON object in a file, which may start with a byte order mark. Throws Error for any
/// other content, and for a file of over `limit` bytes.
Json read_json_file(const std::filesystem::path& path, std::uint64_t limit);

/// Returns a member in linear time, or a null value if `object` is no object or lacks the key.
const Json& member(const Json& object, std::string_view key);

}  // namespace reprise
