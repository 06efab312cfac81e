// Downloading a model from the hub into the standard cache.
#pragma once

#include <filesystem>
#include <optional>

#include "core/lib/hub/hub_id.hpp"
#include "core/lib/hub/judge.hpp"

namespace reprise::hub {

/// Brings the model's files into the cache, and returns its GGUF file or its folder. Files that are
/// there already are kept if their checksum is right. Several processes may do this at once.
/// The judge sees the model before any weights come. Throws Error, which may be Unavailable; what
/// had arrived stays for the next call.
std::filesystem::path download_model(const HubId& id, const Judge& judge);

/// Does the same for the file of a multi-token head, if the commit that a cached GGUF model is from
/// has one for it.
std::optional<std::filesystem::path> download_head(const HubId& id,
                                                   const std::filesystem::path& model,
                                                   const Judge& judge);

}  // namespace reprise::hub
