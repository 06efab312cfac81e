#include "core/lib/hub/locate.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <optional>

#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/platform.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/hub/cache.hpp"
#include "core/lib/hub/download.hpp"

namespace reprise {
namespace {
namespace fs = std::filesystem;

bool is_offline() {
  const std::string value = environment_variable("HF_HUB_OFFLINE");
  return std::ranges::any_of(
      std::initializer_list<const char*>{"1", "on", "yes", "true"},
      [&value](const char* yes) { return strcasecmp(value.c_str(), yes) == 0; });
}

/// It is the one that the user gave, even if it is a link's.
std::string last_name(const fs::path& path) {
  const fs::path normal = fs::absolute(path).lexically_normal();
  return (normal.has_filename() ? normal : normal.parent_path()).filename();
}

std::optional<LocatedModel> find_on_disk(const std::string& source) {
  std::error_code unreadable;
  if (!fs::exists(source, unreadable)) return {};
  return LocatedModel{last_name(source), fs::absolute(source)};
}

std::optional<LocatedModel> find_in_cache(const std::string& source) {
  const std::optional<HubId> id = parse_hub_id(source);
  const auto path = id ? hub::RepositoryCache(*id).find_model() : std::nullopt;
  if (!path) return {};
  return LocatedModel{source, *path, id};
}

LocatedModel download(const std::string& source, const Judge& judge) {
  const std::optional<HubId> id = parse_hub_id(source);
  if (!id) {
    std::error_code failure;
    [[maybe_unused]] const auto status = fs::status(source, failure);
    throw Unavailable(failure.message() +
                      "; give a GGUF file, a folder, or a hub id as OWNER/NAME");
  }
  if (is_offline()) {
    throw Unavailable(
        "it is not whole in the cache, and HF_HUB_OFFLINE is set; unset that to download it");
  }
  log::info("asking the hub for " + source);
  return {source, hub::download_model(*id, judge), id};
}

LocatedModel refresh(const std::string& source, const Judge& judge) {
  try {
    return download(source, judge);
  } catch (const Error& error) {
    throw Error(fmt::format("cannot check or update {}: {}", source, error.what()));
  }
}

LocatedModel announce(LocatedModel model, std::string_view how) {
  log::info(fmt::format("model {} ({}): {}", model.name, how, model.path.string()));
  return model;
}

LocatedModel download_first(const std::vector<std::string>& sources, const Judge& judge) {
  std::vector<std::string> reasons;
  for (const std::string& source : sources) {
    try {
      return announce(download(source, judge), "downloaded");
    } catch (const Unavailable& error) {
      reasons.push_back(source + ": " + error.what());
      if (&source != &sources.back()) log::warning("passing over " + reasons.back());
    } catch (const Error& error) {
      reasons.push_back(source + ": " + error.what());
      break;
    }
  }
  throw Error("cannot get the model " + join(reasons, ". Nor "));
}

LocatedModel choose(const std::vector<std::string>& sources, const Judge& judge, bool update) {
  for (auto source = sources.begin(); source != sources.end(); ++source) {
    const auto on_disk = find_on_disk(*source);
    const auto found = on_disk ? on_disk : find_in_cache(*source);
    if (!found) continue;
    for (auto earlier = sources.begin(); earlier != source; ++earlier) {
      log::info(
          fmt::format("passing over {}: it is not on this machine{}", *earlier,
                      parse_hub_id(*earlier) ? "; `reprise pull " + *earlier + "` gets it" : ""));
    }
    if (on_disk) return announce(*found, "on disk");
    if (update && !is_offline())
      return announce(refresh(*source, judge), "checked against the hub");
    return announce(*found, "cached");
  }
  return download_first(sources, judge);
}

}  // namespace

std::string name_of_source(const std::string& source) {
  return parse_hub_id(source) ? source : last_name(source);
}

LocatedModel locate_model(const std::vector<std::string>& sources, const Judge& judge) {
  return choose(sources, judge, false);
}

LocatedModel pull_model(const std::vector<std::string>& sources, const Judge& judge) {
  return choose(sources, judge, true);
}

std::optional<fs::path> locate_head(const HubId& id, const fs::path& model, const Judge& judge,
                                    bool check) {
  const hub::RepositoryCache cache(id);
  std::optional<fs::path> cached = cache.find_head(cache.entry_at(model));
  if (is_offline() || (cached && !check)) return cached;
  try {
    return hub::download_head(id, model, judge);
  } catch (const Error& error) {
    throw Error(
        fmt::format("cannot get the multi-token head of {}: {}", id.repository, error.what()));
  }
}

}  // namespace reprise
