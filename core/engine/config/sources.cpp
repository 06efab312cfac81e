#include "core/engine/config/sources.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <sstream>

#include "core/lib/base/error.hpp"
#include "core/lib/base/file.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {
namespace fs = std::filesystem;

constexpr std::uint64_t kLargestProfile = 64 << 10;
constexpr int kLongestKey = 3;  // plugin.<name>.<option>, models.<name>.<key>

SettingValue convert(const toml::node& node) {
  if (const auto* value = node.as_boolean()) return value->get();
  if (const auto* value = node.as_integer()) return value->get();
  if (const auto* value = node.as_floating_point()) return value->get();
  if (const auto* value = node.as_string()) return value->get();
  if (!node.is_array()) return {};
  std::vector<std::string> items;
  for (const toml::node& item : *node.as_array()) {
    if (!item.is_string()) return {};
    items.push_back(item.as_string()->get());
  }
  return items;
}

void flatten(const toml::table& table, const std::string& prefix, int depth, const fs::path& file,
             std::vector<Assignment>& assignments) {
  // The library sorts by name, but models are listed as they were written.
  std::multimap<toml::source_position, std::string> names;
  for (const auto& [name, node] : table) names.emplace(node.source().begin, name.str());
  for (const auto& [place, name] : names) {
    const toml::node& node = *table.get(name);
    const std::string key = prefix + name;
    if (node.is_table() && depth < kLongestKey) {
      flatten(*node.as_table(), key + '.', depth + 1, file, assignments);
    } else {
      assignments.push_back({key, convert(node), fmt::format("{}:{}", file.string(), place.line),
                             file.parent_path()});
    }
  }
}

bool may_hold_secret(const std::string& text, std::size_t line_number) {
  std::istringstream lines(text);
  std::string line;
  std::string table;
  for (std::size_t i = 0; i < line_number && std::getline(lines, line); ++i) {
    const std::size_t start = line.find_first_not_of(" \t");
    if (start != line.npos && line[start] == '[') table = line;
  }
  return table.find("key") != table.npos ||
         std::ranges::any_of(std::array{"api_key", "keys", "password", "@"},
                             [&](auto sign) { return line.find(sign) != line.npos; });
}

std::vector<Assignment> read_profile(const fs::path& file) {
  const std::string text = read_text_file(file, kLargestProfile);
  std::vector<Assignment> assignments;
  try {
    flatten(toml::parse(text), "", 1, file, assignments);
  } catch (const toml::parse_error& error) {
    const auto number = error.source().begin.line;
    // The parser quotes what it saw.
    const bool secret = may_hold_secret(text, number);
    throw Error(fmt::format(
        "{}:{}: not valid TOML{}; write key = value, each key once, with strings in quotes, and "
        "save as UTF-8",
        file.string(), number, secret ? "" : fmt::format(" ({})", error.description())));
  }
  return assignments;
}

fs::path find_profile(const std::string& name, const fs::path& folder, const std::string& origin) {
  if (name.find('/') != name.npos || name.ends_with(".toml")) {
    const fs::path file = fs::absolute(folder / expand_home(name));
    std::error_code failure;
    fs::path found = fs::canonical(file, failure);
    if (!failure) return found;
    throw Error(fmt::format("{}: cannot open the profile {}: {}; check the path", origin,
                            file.string(), failure.message()));
  }
  const fs::path installed = install_folder() / "share/reprise/configs";
  std::set<std::string> names;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(installed, absent)) {
    if (entry.path().extension() == ".toml") names.insert(entry.path().stem());
  }
  if (names.contains(name)) return fs::canonical(installed / (name + ".toml"));
  if (!names.contains("default")) {
    throw Error(fmt::format("{}/default.toml is missing; keep bin, lib and share in one folder",
                            installed.string()));
  }
  throw Error(fmt::format("{}: no profile is named {}; use {}, or the path of a .toml file", origin,
                          quote(name), join(names)));
}

/// The assignments of `file`, after those of the profiles that it extends.
std::vector<Assignment> read_chain(fs::path file) {
  std::vector<Assignment> all;
  for (std::vector<std::string> chain{file};; chain.push_back(file)) {
    std::vector<Assignment> own = read_profile(file);
    const auto found = std::ranges::find(own, "extends", &Assignment::key);
    const auto extends = found != own.end() ? std::optional(*found) : std::nullopt;
    if (extends) own.erase(found);
    all.insert(all.begin(), own.begin(), own.end());
    if (!extends) return all;

    const auto* name = std::get_if<std::string>(&extends->value);
    if (name == nullptr) {
      throw Error(extends->origin + ": extends must be one profile's name or path, in quotes");
    }
    file = find_profile(*name, extends->folder, extends->origin);
    if (std::ranges::count(chain, file.string()) > 0) {
      throw Error(
          fmt::format("{}: profiles extend one another in a cycle ({} -> {}); remove a link",
                      extends->origin, join(chain, " -> "), file.string()));
    }
  }
}

Assignment parse_set(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == text.npos) {
    // What follows the key may be a secret.
    throw Error(fmt::format("--set {} has no \"=\"; write --set KEY=VALUE",
                            quote(text.substr(0, text.find_first_of(" :")))));
  }
  return parse_assignment(std::string(trim(text.substr(0, equals), " ")),
                          std::string(trim(text.substr(equals + 1), " ")), "--set");
}

}  // namespace

Assignment parse_assignment(std::string key, const std::string& text, std::string origin) {
  Assignment assignment{std::move(key), text, std::move(origin), {}, text};
  try {
    const toml::table table = toml::parse("value = " + text);
    if (table.size() == 1) assignment.value = convert(*table.get("value"));
    if (std::holds_alternative<std::string>(assignment.value)) assignment.bare.reset();
  } catch (const toml::parse_error&) {
    // A bare string.
  }
  return assignment;
}

std::vector<Assignment> read_assignments(const Overrides& overrides, const Variables& variables) {
  const fs::path defaults = find_profile("default", {}, "");
  std::vector<Assignment> all = read_profile(defaults);
  const auto append = [&all](const std::vector<Assignment>& more) {
    all.insert(all.end(), more.begin(), more.end());
  };
  const auto profile = variables.find("REPRISE_PROFILE");
  if (!overrides.profile.empty()) {
    append(read_chain(find_profile(overrides.profile, {}, "--profile")));
  } else if (profile != variables.end() && !profile->second.empty()) {
    append(read_chain(find_profile(profile->second, {}, profile->first)));
  }
  for (const auto& [name, text] : variables) {
    if (name.starts_with("REPRISE_") && !name.starts_with("REPRISE_TEST_") &&
        name != "REPRISE_PROFILE") {
      all.emplace_back(parse_assignment(name, text, name)).is_variable = true;
    }
  }
  for (const std::string& text : overrides.assignments) all.push_back(parse_set(text));
  append(overrides.flags);
  for (Assignment& it : all) it.is_default = it.origin.starts_with(defaults.string() + ':');
  return all;
}

}  // namespace reprise
