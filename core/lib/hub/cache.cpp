#include "core/lib/hub/cache.hpp"

#include <fmt/core.h>

#include <fstream>
#include <random>

#include "core/lib/base/log.hpp"
#include "core/lib/base/platform.hpp"
#include "core/lib/checkpoint/gguf_names.hpp"
#include "core/lib/hub/listing.hpp"
#include "core/lib/hub/selection.hpp"

namespace reprise::hub {
namespace {
namespace fs = std::filesystem;

fs::path cache_folder() {
  for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) {
    if (const std::string path = environment_variable(name); !path.empty())
      return expand_home(path);
  }
  return home_folder() / "hub";
}

/// A name beside `path` that no other process takes, even from another container.
fs::path temporary_beside(const fs::path& path) {
  fs::create_directories(path.parent_path());
  return fmt::format("{}.{:08x}.tmp", path.string(), std::random_device()());
}

Listing files_in(const fs::path& snapshot) {
  Listing present;
  std::error_code absent;
  for (const auto& entry : fs::recursive_directory_iterator(snapshot, absent)) {
    const std::uint64_t size = entry.file_size(absent);
    const std::string name = entry.path().lexically_relative(snapshot);
    if (!absent && is_listed_name(name)) present[name].size = size;
  }
  return present;
}

}  // namespace

fs::path home_folder() {
  if (const std::string home = environment_variable("HF_HOME"); !home.empty())
    return expand_home(home);
  const std::string caches = environment_variable("XDG_CACHE_HOME");
  return expand_home(caches.empty() ? "~/.cache" : caches) / "huggingface";
}

RepositoryCache::RepositoryCache(HubId id) : id_(std::move(id)) {
  std::string name = "models--" + id_.repository;
  name.replace(name.find('/'), 1, "--");
  const fs::path root = fs::absolute(cache_folder());
  folder_ = root / name;
  locks_ = root / ".locks" / name;
}

std::optional<fs::path> RepositoryCache::find_model() const {
  std::string commit = id_.revision;
  if (!is_hex(commit, kSha1Digits)) std::ifstream(folder_ / "refs" / id_.revision) >> commit;
  if (!is_hex(commit, kSha1Digits)) return {};

  // huggingface_hub fetches files in any order, but it leaves a list of what there is to fetch.
  // Of the GGUF files, any one that is here will do.
  const Listing present = files_in(snapshot(commit));
  Listing expected = read_saved_listing(folder_ / "trees" / (commit + ".json"));
  // With no such list, a folder is taken to need the usual tokenizer unless it is known to have
  // none.
  std::error_code unreadable;
  if (expected.empty() && !present.contains(kTokenizer) &&
      !fs::exists(folder_ / ".no_exist" / commit / kTokenizer, unreadable)) {
    expected[kTokenizer] = {};
  }
  std::erase_if(expected, [&present](const auto& file) {
    return file.first.ends_with(".gguf") && !present.contains(file.first);
  });
  expected.insert(present.begin(), present.end());
  try {
    const auto obtain = [&](const std::string& name) {
      const auto found = present.find(name);
      if (found == present.end() || found->second.size != expected.at(name).size) {
        throw Error(name + " is missing or cut short");
      }
      return snapshot(commit) / name;
    };
    return gather_model(expected, id_.gguf, obtain, [](const std::string& /*name*/) {});
  } catch (const Error& error) {
    log::debug(fmt::format("the cached {} is not whole: {}", id_.repository, error.what()));
    return {};
  }
}

RepositoryCache::Entry RepositoryCache::entry_at(const fs::path& path) const {
  const std::string commit = *path.lexically_relative(folder_ / "snapshots").begin();
  return {commit, path.lexically_relative(snapshot(commit))};
}

std::optional<fs::path> RepositoryCache::find_head(const Entry& model) const {
  const auto name = choose_head(names_in(files_in(snapshot(model.commit))), model.name);
  return name ? std::optional(snapshot(model.commit) / *name) : std::nullopt;
}

void RepositoryCache::link(const std::string& commit, const std::string& name,
                           const std::string& digest) const {
  const fs::path temporary = temporary_beside(snapshot(commit) / name);
  fs::create_symlink(blob(digest).lexically_relative(temporary.parent_path()), temporary);
  fs::rename(temporary, snapshot(commit) / name);
}

void RepositoryCache::mark_absent(const std::string& commit, const std::string& name) const {
  const fs::path folder = folder_ / ".no_exist" / commit;
  fs::create_directories(folder);
  if (!std::ofstream(folder / name)) {
    throw Error(fmt::format("cannot write {}; free some space, or set HF_HOME", folder.string()));
  }
}

void RepositoryCache::publish(const std::string& commit) const {
  if (id_.revision == commit) return;
  const fs::path reference = folder_ / "refs" / id_.revision;
  const fs::path temporary = temporary_beside(reference);
  if (!(std::ofstream(temporary) << commit << std::flush)) {
    fs::remove(temporary);
    throw Error(
        fmt::format("cannot write {}; free some space, or set HF_HOME", reference.string()));
  }
  fs::rename(temporary, reference);
}

}  // namespace reprise::hub
