#include "core/engine/config/model_tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/engine/config/key_names.hpp"
#include "core/engine/config/reader.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

constexpr std::string_view kTablePrefix = "models.";
constexpr const char* kSourceKey = "model.source";
constexpr const char* kAliasesKey = "aliases";

bool is_in_profile(const std::string& origin) { return origin.starts_with('/'); }

void check_names_differ(const std::vector<ModelConfig>& models) {
  std::map<std::string, const ModelConfig*> owners;
  for (const ModelConfig& model : models) owners.emplace(model.name, &model);
  for (const ModelConfig& model : models) {
    for (const std::string& alias : model.aliases) {
      const ModelConfig* owner = owners.emplace(alias, &model).first->second;
      if (owner == &model) continue;
      throw Error(
          fmt::format("{}: models {} and {} both answer to {}; take it out of one's aliases",
                      model.origin(kSourceKey), owner->name, model.name, quote(alias)));
    }
  }
}

}  // namespace

ModelTables::ModelTables(const std::vector<std::string>& keys, Apply apply)
    : keys_{kAliasesKey}, apply_(std::move(apply)) {
  for (const std::string& key : keys) {
    if (key.starts_with("model.") || key.starts_with("use.")) keys_.push_back(key);
  }
}

bool ModelTables::take(const Assignment& assignment) {
  const std::string& given = assignment.key;
  if (!(given + '.').starts_with(kTablePrefix)) return false;
  const std::size_t end = given.rfind('.') + 1;
  const std::string name = given.substr(0, end - 1).erase(0, kTablePrefix.size());
  if (name.empty() || name != printable(name) ||
      std::holds_alternative<std::monostate>(assignment.value)) {
    throw Error(fmt::format(
        R"({}: {} is no key of a model's table; write [models.NAME] and then keys such as source = )"
        R"("...", and put a name that has a dot in quotes)",
        assignment.origin, quote(given)));
  }
  std::vector<std::string> spelled;
  spelled.reserve(keys_.size());
  for (const std::string& key : keys_) {
    spelled.push_back(given.substr(0, end) + key.substr(key.find('.') + 1));
  }
  auto table = std::ranges::find(tables_, name, &Table::name);
  if (table == tables_.end()) table = tables_.insert(table, {name});
  table->values.emplace_back(keys_[match_key(assignment, spelled)], assignment);
  return true;
}

ModelConfig ModelTables::read(const Table& table, const ModelConfig& base,
                              std::vector<Setting>& shown) const {
  ModelConfig model = base;
  model.name = table.name;
  std::map<std::string, Setting> own;
  for (const auto& [key, assignment] : table.values) {
    if (key == kAliasesKey) {
      SettingReader reader(assignment.key, assignment);
      model.aliases = reader.texts();
      own[key] = reader.setting();
      continue;
    }
    ModelConfig changed = model;
    apply_(key, assignment, changed);
    if (key == kSourceKey || !is_in_profile(assignment.origin) || is_in_profile(base.origin(key))) {
      model = std::move(changed);
    }
    own[key] = *std::ranges::find(model.effective, key, &Setting::key);
    own[key].key = assignment.key;
  }
  if (!own.contains(kSourceKey)) {
    throw Error(fmt::format("{}: models.{} has no source; give it a file, a folder or a hub id",
                            table.values.front().second.origin, table.name));
  }
  for (const auto& [key, setting] : own) shown.push_back(setting);
  return model;
}

void ModelTables::add_to(Config& config, const std::vector<std::string>& chosen) const {
  std::vector<Setting> shown;
  std::vector<ModelConfig> all;
  const bool is_default =
      std::ranges::find(config.effective, kSourceKey, &Setting::key)->is_default;
  if (tables_.empty() || !is_default) all.push_back(config);
  for (const Table& table : tables_) all.push_back(read(table, config, shown));
  check_names_differ(all);

  if (chosen.empty()) config.models = all;
  for (const std::string& name : chosen) {
    const auto named = name.empty() ? all.end() : std::ranges::find(all, name, &ModelConfig::name);
    ModelConfig& model = config.models.emplace_back(named != all.end() ? *named : config);
    if (named == all.end()) apply_(kSourceKey, {kSourceKey, name, "MODEL"}, model);
  }
  if (config.models.size() == 1) static_cast<ModelConfig&>(config) = config.models.front();
  config.effective.insert(config.effective.end(), shown.begin(), shown.end());
}

}  // namespace reprise
