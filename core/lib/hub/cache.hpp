// The standard Hugging Face cache, which huggingface_hub reads and writes too.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/lib/hub/hub_id.hpp"

namespace reprise::hub {

/// HF_HOME, or its default.
std::filesystem::path home_folder();

/// One repository's part of the cache. Commits and digests are hex; names are a Listing's.
class RepositoryCache {
 public:
  explicit RepositoryCache(HubId id);

  /// The model, if all its files are here. Uses no network, and writes nothing.
  std::optional<std::filesystem::path> find_model() const;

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
  HubId id_;
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace reprise::hub
