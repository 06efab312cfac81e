// Which of a repository's files make a model.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "core/lib/hub/listing.hpp"

namespace reprise::hub {

/// Makes one file of the listing present and returns its path, or throws Error.
using Obtain = std::function<std::filesystem::path(const std::string& name)>;

/// Is given the name of the GGUF file (its first part), or config.json. It may throw.
using Inspect = std::function<void(const std::string& name)>;

/// Calls `obtain` for each file that the model needs, and returns the GGUF file (its first part) or
/// the folder. The weights come last, so a snapshot of ours that has them all has everything.
/// `inspect` is called before any of them, and after a folder's other files. `gguf` is as in HubId.
/// Throws Unavailable, before any weights, if the listing holds no whole model.
std::filesystem::path gather_model(const Listing& listing, const std::string& gguf,
                                   const Obtain& obtain, const Inspect& inspect);

}  // namespace reprise::hub
