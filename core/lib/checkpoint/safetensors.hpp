#pragma once

#include <filesystem>

#include "core/lib/checkpoint/file_checks.hpp"

namespace reprise {

/// The tensors of a folder's model.safetensors.
TensorMap read_safetensors(const std::filesystem::path& file);

/// The tensors of all the files that a model.safetensors.index.json names.
TensorMap read_safetensors_shards(const std::filesystem::path& index);

}  // namespace reprise
