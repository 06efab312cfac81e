#include "core/lib/hub/cache.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <set>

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

/// What may follow ":" in the id of a model among the files. A quantization comes before its file's
/// name, which always serves; last is nothing, as for a folder.
std::vector<std::string> gguf_choices(const Listing& files) {
  std::vector<std::string> choices;
  for (const auto& [name, file] : files) {
    if (!name.ends_with(".gguf") || is_sidecar_name(name) || gguf_parts(name).front() != name) {
      continue;
    }
    const std::string stem = fs::path(whole_gguf_name(name)).stem();
    const std::string tag = stem.substr(stem.find_last_of("-.") + 1);
    if (is_plain_name(tag) && tag != stem)
      choices.push_back(stem.ends_with("-UD-" + tag) ? "UD-" + tag : tag);
    choices.push_back(name);
  }
  choices.emplace_back();
  return choices;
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

std::string RepositoryCache::commit_here() const {
  std::string commit = id_.revision;
  if (!is_hex(commit, kSha1Digits)) std::ifstream(folder_ / "refs" / id_.revision) >> commit;
  return is_hex(commit, kSha1Digits) ? commit : "";
}

std::optional<fs::path> RepositoryCache::find_model() const {
  std::vector<fs::path> files;
  return gather(files);
}

std::optional<fs::path> RepositoryCache::gather(std::vector<fs::path>& files) const {
  const std::string commit = commit_here();
  if (commit.empty()) return {};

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
      return files.emplace_back(snapshot(commit) / name);
    };
    return gather_model(expected, id_.gguf, obtain, [](const std::string& /*name*/) {});
  } catch (const Error& error) {
    log::debug(fmt::format("the cached {} is not whole: {}", id_.repository, error.what()));
    return {};
  }
}

std::vector<std::string> RepositoryCache::revisions() const {
  std::vector<std::string> names = {"main"};
  std::error_code absent;
  for (const auto& entry : fs::recursive_directory_iterator(folder_ / "refs", absent)) {
    names.push_back(entry.path().lexically_relative(folder_ / "refs"));
  }
  for (const auto& entry : fs::directory_iterator(folder_ / "snapshots", absent)) {
    names.push_back(entry.path().filename());
  }
  std::erase_if(names, [](const std::string& name) { return !is_plain_path(name); });
  return names;
}

std::vector<CachedModel> RepositoryCache::all_models() const {
  std::vector<CachedModel> models;
  std::set<fs::path> seen_weights;
  for (const std::string& revision : revisions()) {
    const std::string commit = RepositoryCache({id_.repository, revision}).commit_here();
    if (commit.empty()) continue;
    for (const std::string& gguf : gguf_choices(files_in(snapshot(commit)))) {
      std::vector<fs::path> files;
      const auto path = RepositoryCache({id_.repository, revision, gguf}).gather(files);
      if (!path || !seen_weights.insert(fs::canonical(files.back())).second) continue;
      CachedModel model{
          fmt::format("{}{}{}", id_.repository, revision == "main" ? "" : '@' + revision,
                      gguf.empty() ? "" : ':' + gguf),
          *path};
      for (const fs::path& file : files) model.bytes += fs::file_size(file);
      models.push_back(std::move(model));
    }
  }
  return models;
}

std::vector<CachedModel> cached_models() {
  constexpr std::string_view kPrefix = "models--";
  std::vector<CachedModel> models;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(cache_folder(), absent)) {
    std::string name = entry.path().filename();
    const std::size_t slash = name.find("--", kPrefix.size());
    if (!name.starts_with(kPrefix) || slash == name.npos) continue;
    const std::optional<HubId> id =
        parse_hub_id(name.replace(slash, 2, "/").substr(kPrefix.size()));
    if (!id) continue;
    try {
      for (CachedModel& model : RepositoryCache(*id).all_models())
        models.push_back(std::move(model));
    } catch (const fs::filesystem_error& error) {
      log::warning(fmt::format("passing over {}: {}", id->repository, error.what()));
    }
  }
  std::ranges::sort(models, {}, &CachedModel::name);
  return models;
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
