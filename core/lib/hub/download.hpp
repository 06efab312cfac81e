// Downloading a model from the hub into the standard cache.
#pragma once

#include <filesystem>

#include "core/lib/hub/hub_id.hpp"

namespace reprise::hub {

/// Brings the model's files into the cache, and returns its GGUF file or its folder. Files that are
/// there already are kept if their checksum is right. Several processes may do this at once.
/// Throws Error; what had arrived stays for the next call.
std::filesystem::path download_model(const HubId& id);

}  // namespace reprise::hub
