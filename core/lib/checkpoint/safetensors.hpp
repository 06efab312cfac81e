// Reads the headers of safetensors files. Tensors must be F32, F16, BF16 or of stored_types.hpp,
// lie within their file and not overlap, and a header or an index may have up to 32 MiB. Anything
// else throws Error.
#pragma once

#include <filesystem>

#include "core/lib/checkpoint/file_checks.hpp"

namespace reprise {

/// Returns the tensors of a folder's model.safetensors.
TensorMap read_safetensors(const std::filesystem::path& file);

/// Returns the tensors of all the files that a model.safetensors.index.json names.
TensorMap read_safetensors_shards(const std::filesystem::path& index);

}  // namespace reprise
