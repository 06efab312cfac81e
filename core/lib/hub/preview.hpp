// A look at a model on the hub before its weights are downloaded.
#pragma once

#include <filesystem>
#include <string>

#include "core/lib/hub/judge.hpp"
#include "core/lib/hub/listing.hpp"

namespace reprise::hub {

/// Opens a GGUF file and its other parts, which the listing must have, by reading ranges of them,
/// and shows it to the judge. Throws Unavailable if it cannot be opened or the judge refuses it,
/// and another Error if the hub could not be read.
void preview_gguf(Client& client, const HubId& id, const std::string& commit,
                  const Listing& listing, const std::string& name, const Judge& judge);

/// Does the same for a folder that has all but its weights. It uses no network.
void preview_folder(const std::filesystem::path& folder, const Judge& judge);

}  // namespace reprise::hub
