#pragma once

#include <memory>

#include "core/lib/checkpoint/checkpoint.hpp"

namespace reprise {

/// Reads a little-endian GGUF file of version 2 or 3. The caller has seen its magic.
Checkpoint open_gguf(const std::shared_ptr<const File>& file);

/// One file alone, which may be a part. It leaves `architecture` empty.
Checkpoint read_gguf_file(const std::shared_ptr<const File>& file);

}  // namespace reprise
