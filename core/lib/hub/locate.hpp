// From model.source to a path on this machine. This is the way into the hub's code.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace reprise {

struct LocatedModel {
  std::string name;            ///< The hub id, or the file's or folder's name.
  std::filesystem::path path;  ///< A file or a folder, for open_checkpoint().
};

/// Takes, of `sources` (files, folders and hub ids), the first that is already here, with no use of
/// the network; else the first that the hub gives. Logs the choice. Throws Error, with each one's
/// reason.
LocatedModel locate_model(const std::vector<std::string>& sources);

/// Chooses as locate_model does, but a model in the cache is also checked, repaired and brought up
/// to date.
LocatedModel pull_model(const std::vector<std::string>& sources);

}  // namespace reprise
