#pragma once

#include <filesystem>

#include "core/chat/tokenizer/vocabulary.hpp"

namespace reprise {

/// Reads a tokenizer.json. Throws Error, naming the part, for one that is damaged or unsupported.
Vocabulary read_tokenizer_json(const std::filesystem::path& path);

}  // namespace reprise
