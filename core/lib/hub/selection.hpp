// Which of a repository's files make a model.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "core/lib/hub/listing.hpp"

namespace reprise::hub {

/// Makes one file of the listing present and returns its path, or throws Error.
using Obtain = std::function<std::filesystem::path(const std::string& name)>;

/// Calls `obtain` for each file that the model needs, and returns the GGUF file (its first part) or
/// the folder. The weights come last, so a snapshot of ours that has them all has everything.
/// `gguf` is as in HubId. Throws Error, before any weights, if the listing holds no model that can
/// be loaded.
std::filesystem::path gather_model(const Listing& listing, const std::string& gguf,
                                   const Obtain& obtain);

}  // namespace reprise::hub
