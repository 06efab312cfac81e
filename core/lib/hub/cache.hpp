// The standard Hugging Face cache, which huggingface_hub reads and writes too.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/lib/hub/hub_id.hpp"

namespace reprise::hub {

/// HF_HOME, or its default.
std::filesystem::path home_folder();

/// A model whose files are all in the cache.
struct CachedModel {
  std::string name;            ///< A hub id that names it.
  std::filesystem::path path;  ///< As RepositoryCache::find_model gives it.
  std::uint64_t bytes = 0;     ///< Of the files that it needs.
};

/// Returns all of them, sorted by name, and each set of weights once. Uses no network, writes
/// nothing, and passes over what cannot be read.
std::vector<CachedModel> cached_models();

/// One repository's part of the cache. Commits and digests are hex; names are a Listing's.
class RepositoryCache {
 public:
  explicit RepositoryCache(HubId id);

  /// The model, if all its files are here. Uses no network, and writes nothing.
  std::optional<std::filesystem::path> find_model() const;
  /// Those of all the repository's revisions, whatever the id's own.
  std::vector<CachedModel> all_models() const;

  /// A file in a snapshot.
  struct Entry {
    std::string commit;
    std::string name;
  };
  /// `path` must be in a snapshot.
  Entry entry_at(const std::filesystem::path& path) const;
  /// The file of the multi-token head that goes with a GGUF model, if it is in the same snapshot.
  std::optional<std::filesystem::path> find_head(const Entry& model) const;

  std::filesystem::path blob(const std::string& digest) const { return folder_ / "blobs" / digest; }
  std::filesystem::path lock(const std::string& digest) const {
    return locks_ / (digest + ".lock");
  }
  std::filesystem::path snapshot(const std::string& commit) const {
    return folder_ / "snapshots" / commit;
  }

  /// Makes `name` in the snapshot a link to the blob.
  void link(const std::string& commit, const std::string& name, const std::string& digest) const;
  /// Records, as huggingface_hub does, that the commit has no such file.
  void mark_absent(const std::string& commit, const std::string& name) const;
  /// Points the id's revision at `commit`, in one step.
  void publish(const std::string& commit) const;

 private:
  /// Empty if the id's revision is not here.
  std::string commit_here() const;
  /// Does what find_model does, and adds the model's files to `files`, with the weights last.
  std::optional<std::filesystem::path> gather(std::vector<std::filesystem::path>& files) const;
  /// "main" is first, and commits are last.
  std::vector<std::string> revisions() const;

  HubId id_;
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace reprise::hub
