#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace reprise {

struct LocatedModel {
  std::string name;            ///< The hub id, or the file's or folder's name.
  std::filesystem::path path;  ///< A file or a folder, for open_checkpoint().
};

/// Of `sources` (files, folders and hub ids), the first that is already here, with no use of the
/// network; else the first that the hub gives. Logs the choice. Throws Error, with each one's
/// reason.
LocatedModel locate_model(const std::vector<std::string>& sources);

/// The same choice, but a model in the cache is also checked, repaired and brought up to date.
LocatedModel pull_model(const std::vector<std::string>& sources);

}  // namespace reprise
