// A Hugging Face folder, and the JSON files in it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "core/lib/base/json.hpp"
#include "core/lib/checkpoint/checkpoint.hpp"

namespace reprise {

Checkpoint open_hugging_face_folder(const std::filesystem::path& folder);

/// True for a broken link too, so that opening it reports the fault and nothing is passed over.
bool is_present(const std::filesystem::path& path);

/// Throws Error unless the file is a JSON object of at most `limit` bytes.
Json read_json_file(const std::filesystem::path& path, std::uint64_t limit);

/// A null value if `object` is no object or lacks the key.
const Json& member(const Json& object, std::string_view key);

}  // namespace reprise
