// From model.source to a path on this machine. This is the way into the hub's code.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/lib/hub/hub_id.hpp"
#include "core/lib/hub/judge.hpp"

namespace reprise {

struct LocatedModel {
  std::string name;              ///< The hub id, or the file's or folder's name.
  std::filesystem::path path;    ///< A file or a folder, for open_checkpoint().
  std::optional<HubId> id = {};  ///< Set for a model in the hub's cache.
};

/// The name of the model that a source gives.
std::string name_of_source(const std::string& source);

/// Takes, of `sources` (files, folders and hub ids), the first that is already here, with no use of
/// the network; else the first that the hub gives and the judge takes. It passes over only a source
/// that is Unavailable, since what it downloads in its place wins at every later start. Logs the
/// choice. Throws Error, with the reason of each one that was tried.
LocatedModel locate_model(const std::vector<std::string>& sources, const Judge& judge = {});

/// Chooses as locate_model does, but a model in the cache is also checked, repaired and brought up
/// to date.
LocatedModel pull_model(const std::vector<std::string>& sources, const Judge& judge);

/// For a GGUF model from the hub, returns the file of its multi-token head: from the cache, or else
/// downloaded once the judge has taken it. With `check`, one in the cache is checked and repaired.
/// Returns nothing if there is none, or none in the cache while HF_HUB_OFFLINE is set.
std::optional<std::filesystem::path> locate_head(const HubId& id,
                                                 const std::filesystem::path& model,
                                                 const Judge& judge, bool check);

}  // namespace reprise
