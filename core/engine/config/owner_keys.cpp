#include "core/engine/config/owner_keys.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "core/engine/config/key_names.hpp"
#include "core/engine/config/reader.hpp"
#include "core/engine/partition.hpp"
#include "core/lib/base/error.hpp"

namespace reprise {
namespace {

constexpr std::string_view kOwnerPrefix = "server.keys.";
constexpr std::string_view kOwnerVariablePrefix = "REPRISE_SERVER_KEYS_";

bool is_owner_name(std::string_view name) {
  const auto fits = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.' ||
           letter == '@';
  };
  return !name.empty() && name.size() <= kLongestOwner && std::ranges::all_of(name, fits);
}

}  // namespace

/// A variable cannot spell every name, so it stands for a known owner whose name is like its own.
std::string OwnerKeys::owner_of_variable(const std::string& variable) const {
  std::vector<std::string> alike;
  for (const auto& [owner, entry] : by_owner_) {
    if (variable_name(entry.setting.key) == variable) alike.push_back(owner);
  }
  if (alike.size() > 1) {
    throw Error(fmt::format("{} could be the key of {} or of {}; rename one of them", variable,
                            alike[0], alike[1]));
  }
  if (!alike.empty()) return alike.front();
  std::string owner = variable.substr(kOwnerVariablePrefix.size());
  for (char& letter : owner) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return owner;
}

bool OwnerKeys::take(const Assignment& assignment) {
  const std::string& given = assignment.key;
  if (given == "server.keys" || given == "REPRISE_SERVER_KEYS") {
    throw Error(
        fmt::format("{}: server.keys is a table; set server.keys.NAME or {}NAME for each owner",
                    assignment.origin, kOwnerVariablePrefix));
  }
  if (!given.starts_with(assignment.is_variable ? kOwnerVariablePrefix : kOwnerPrefix)) {
    return false;
  }
  const std::string owner =
      assignment.is_variable ? owner_of_variable(given) : given.substr(kOwnerPrefix.size());
  // A slip may have put the key into the name, so that is not shown.
  if (!is_owner_name(owner)) {
    throw Error(fmt::format(
        "{}: a name in server.keys must be 1 to {} ASCII letters, digits or any of - _ . @",
        assignment.origin, kLongestOwner));
  }
  SettingReader reader(std::string(kOwnerPrefix) + owner, assignment);
  std::string key = reader.secret();
  if (key.empty()) {
    throw Error(fmt::format("{}: {} is empty; give that owner a key, or remove it",
                            assignment.origin, reader.setting().key));
  }
  by_owner_[owner] = {std::move(key), reader.setting()};
  return true;
}

void OwnerKeys::add_to(Config& config) const {
  ServerSettings& server = config.settings.server;
  const auto api_key = std::ranges::find(config.effective, "server.api_key", &Setting::key);
  std::map<std::string, const Setting*> by_key;
  if (!server.api_key.empty()) by_key[server.api_key] = &*api_key;
  std::vector<Setting> settings;
  for (const auto& [owner, entry] : by_owner_) {
    const Setting& setting = entry.setting;
    if (owner == kDefaultOwner && !server.api_key.empty()) {
      throw Error(fmt::format("{}: {} and server.api_key ({}) are keys of one owner; remove one",
                              setting.origin, setting.key, api_key->origin));
    }
    if (const auto [other, is_new] = by_key.emplace(entry.key, &setting); !is_new) {
      throw Error(fmt::format("{}: {} is the same key as {} ({}); give each owner its own",
                              setting.origin, setting.key, other->second->key,
                              other->second->origin));
    }
    server.keys[owner] = entry.key;
    settings.push_back(setting);
  }
  config.effective.insert(api_key + 1, settings.begin(), settings.end());
}

}  // namespace reprise
