// Reads a model in the GGUF format: a header of keys and tensors, and then the tensors' data.
#pragma once

#include <functional>
#include <memory>

#include "core/lib/checkpoint/checkpoint.hpp"

namespace reprise {

/// Opens a part of a split file, given its path.
using OpenPart = std::function<std::shared_ptr<const File>(const std::string& path)>;

/// Opens a little-endian GGUF file of version 2 or 3, whose magic the caller has seen. If it is a
/// part of a split model, all parts are found by their names in the same folder; the keys are those
/// of the first. Throws Error if a part is missing or damaged, has a tensor of a type that
/// sdk::kTypes lacks, or has a header that would take over 256 MiB of memory. Without
/// `open_part`, the parts are on disk.
Checkpoint open_gguf(const std::shared_ptr<const File>& file, const OpenPart& open_part = {});

}  // namespace reprise
