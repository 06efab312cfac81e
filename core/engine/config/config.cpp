#include "core/engine/config/config.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/engine/config/key_names.hpp"
#include "core/engine/config/model_tables.hpp"
#include "core/engine/config/owner_keys.hpp"
#include "core/engine/config/reader.hpp"
#include "core/lib/base/error.hpp"

namespace reprise {
namespace {
namespace fs = std::filesystem;

struct CoreKey {
  const char* name;
  void (*read)(SettingReader& in, Settings& out);
};

// Each key has its default in configs/default.toml. Choices are in the order of their enum.
constexpr CoreKey kKeys[] = {
    {"model.source", [](auto& in, auto& out) { out.model.source = in.models(); }},
    {"model.weights",
     [](auto& in, auto& out) {
       const std::size_t choice = in.choice({"as-stored", "q8", "q4", "auto"});
       out.model.weights = choice == 3 ? WeightFormat::q8 : WeightFormat(choice);
       out.model.embedder_weights = choice == 3 ? WeightFormat::as_stored : out.model.weights;
     }},
    {"model.context",
     [](auto& in, auto& out) { out.model.context = in.integer_or_auto(2, 1 << 24); }},
    {"model.template", [](auto& in, auto& out) { out.model.chat_template = in.path(); }},
    {"model.reply_format", [](auto& in, auto& out) { out.model.reply_format = in.word(); }},
    {"model.picture_tokens",
     [](auto& in, auto& out) { out.model.picture_tokens = in.integer(0, 16384); }},
    {"server.host", [](auto& in, auto& out) { out.server.host = in.word(); }},
    {"server.port", [](auto& in, auto& out) { out.server.port = in.integer(0, 65535); }},
    {"server.slots", [](auto& in, auto& out) { out.server.slots = in.integer(1, 256); }},
    {"server.queue", [](auto& in, auto& out) { out.server.queue = in.integer(0, 65536); }},
    {"server.api_key", [](auto& in, auto& out) { out.server.api_key = in.secret(); }},
    {"server.require_keys", [](auto& in, auto& out) { out.server.require_keys = in.boolean(); }},
    {"server.allow_unauthenticated",
     [](auto& in, auto& out) { out.server.allow_unauthenticated = in.boolean(); }},
    {"server.allowed_origins",
     [](auto& in, auto& out) { out.server.allowed_origins = in.sites(true); }},
    {"server.allowed_hosts",
     [](auto& in, auto& out) { out.server.allowed_hosts = in.sites(false); }},
    {"server.heartbeat",
     [](auto& in, auto& out) {
       out.server.heartbeat = in.duration(std::chrono::milliseconds(10));
     }},
    {"server.idle_unload", [](auto& in, auto& out) { out.server.idle_unload = in.age_or_off(); }},
    {"server.trace", [](auto& in, auto& out) { out.server.trace = in.path(); }},
    {"memory.limit", [](auto& in, auto& out) { out.memory_limit = in.memory(); }},
    {"memory.live", [](auto& in, auto& out) { out.memory_live = in.size_or_auto(); }},
    {"memory.cache", [](auto& in, auto& out) { out.memory_cache = in.size_or_auto(); }},
    {"memory.allow_over_limit", [](auto& in, auto& out) { out.allow_over_limit = in.boolean(); }},
    {"cache.persist_every", [](auto& in, auto& out) { out.cache.persist_every = in.duration(); }},
    {"cache.write_budget",
     [](auto& in, auto& out) { out.cache.write_budget = in.positive_size(); }},
    {"cache.max_age",
     [](auto& in, auto& out) { out.server.max_age = out.cache.max_age = in.age_or_off(); }},
    {"history.render",
     [](auto& in, auto& out) {
       out.history_render = HistoryRender(in.choice({"append", "template"}));
     }},
    {"history.tools",
     [](auto& in, auto& out) {
       out.history_tools = HistoryRender(in.choice({"append", "template"}));
     }},
    {"plugins.path", [](auto& in, auto& out) { out.plugin_path = in.paths(); }},
    {"use.backend", [](auto& in, auto& out) { out.backend = in.word(); }},
    {"use.kv", [](auto& in, auto& out) { out.kv = in.word_or_off(); }},
    {"use.tiers", [](auto& in, auto& out) { out.tiers = in.names(); }},
    {"use.policy", [](auto& in, auto& out) { out.policy = in.word(); }},
    {"use.drafter", [](auto& in, auto& out) { out.drafter = in.word_or_off(); }},
    {"use.compressor", [](auto& in, auto& out) { out.compressor = in.word_or_off(); }},
    {"log.level",
     [](auto& in, auto& out) {
       out.log_level = log::Level(in.choice({"debug", "info", "warning", "error"}));
     }},
};

bool is_plugin_option(const Assignment& assignment) {
  // With fewer parts it is more likely a slip for plugins.path.
  const std::string& key = assignment.key;
  return assignment.is_variable
             ? key.starts_with("REPRISE_PLUGIN_") && std::ranges::count(key, '_') >= 3
             : key.starts_with("plugin.") && std::ranges::count(key, '.') >= 2;
}

void require(const ModelConfig& config, std::string_view key, const fs::path& path,
             fs::file_type type) {
  std::error_code failure;
  if (fs::status(path, failure).type() == type) return;
  throw Error(fmt::format("{}: {} names {}, which is not a {}; correct the path",
                          config.origin(key), key, path.string(),
                          type == fs::file_type::directory ? "folder" : "file"));
}

void apply_setting(const std::string& key, const Assignment& assignment, ModelConfig& config) {
  const CoreKey* const found =
      std::ranges::find_if(kKeys, [&](const CoreKey& it) { return it.name == key; });
  SettingReader reader(assignment.is_variable ? key : assignment.key, assignment);
  found->read(reader, config.settings);
  Setting& setting = *std::ranges::find(config.effective, key, &Setting::key) = reader.setting();
  setting.key = key;
}

}  // namespace

const std::string& ModelConfig::origin(std::string_view key) const {
  return effective.at(std::ranges::find(effective, key, &Setting::key) - effective.begin()).origin;
}

Config load_config(const Overrides& overrides, const Variables& variables) {
  std::vector<std::string> names;
  for (const CoreKey& key : kKeys) names.emplace_back(key.name);

  Config config;
  for (const std::string& name : names) config.effective.push_back({name});
  OwnerKeys owner_keys;
  ModelTables tables(names, apply_setting);
  for (const Assignment& assignment : read_assignments(overrides, variables)) {
    if (is_plugin_option(assignment)) {
      config.plugin_options.push_back(assignment);
      continue;
    }
    if (owner_keys.take(assignment) || tables.take(assignment)) continue;
    apply_setting(names[match_key(assignment, names)], assignment, config);
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (config.effective[i].origin.empty()) {
      throw Error("the default profile has no " + names[i] +
                  "; restore the one that was installed");
    }
  }
  owner_keys.add_to(config);
  tables.add_to(config, overrides.models);

  for (const ModelConfig& model : config.models) {
    const fs::path& file = model.settings.model.chat_template;
    if (!file.empty()) require(model, "model.template", file, fs::file_type::regular);
  }
  for (const fs::path& folder : config.settings.plugin_path) {
    require(config, "plugins.path", folder, fs::file_type::directory);
  }
  return config;
}

}  // namespace reprise
