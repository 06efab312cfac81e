// The core's own settings, validated. configs/default.toml gives their defaults.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/lib/base/log.hpp"

namespace reprise {

enum class WeightFormat { as_stored, q8, q4 };

enum class HistoryRender { append, as_template };

struct ModelSettings {
  std::vector<std::string> source;
  WeightFormat weights = WeightFormat::as_stored;
  /// model.weights for a model of embeddings, whose vectors are compared with those made elsewhere.
  WeightFormat embedder_weights = WeightFormat::as_stored;
  std::optional<std::uint32_t> context;  ///< Empty for "auto".
  std::filesystem::path chat_template;   ///< model.template; empty for the model's own.
  std::string reply_format = "auto";     ///< A plugin's name, or "auto".
  std::uint32_t picture_tokens = 0;      ///< The most for one picture; 0 refuses all.
};

struct ServerSettings {
  std::string host;
  std::uint16_t port = 0;  ///< 0 lets the system choose.
  std::uint32_t slots = 1;
  std::uint32_t queue = 0;
  std::string api_key;  ///< The default owner's; or empty.
  /// By owner. None is empty or equal to another, and none is the default owner's beside `api_key`.
  std::map<std::string, std::string> keys;
  bool require_keys = false;
  bool allow_unauthenticated = false;  ///< Beyond loopback.
  std::vector<std::string> allowed_origins;
  std::vector<std::string> allowed_hosts;
  std::chrono::milliseconds heartbeat{5000};             ///< The longest silence in a stream.
  std::optional<std::chrono::milliseconds> idle_unload;  ///< Empty for "off".
  std::filesystem::path trace;                           ///< Empty for none.
  /// cache.max_age, for what the server keeps itself.
  std::optional<std::chrono::milliseconds> max_age;
};

struct CacheSettings {
  std::chrono::milliseconds persist_every{};
  std::uint64_t write_budget = 0;                    ///< Bytes an hour, to the durable tiers.
  std::optional<std::chrono::milliseconds> max_age;  ///< Empty for "off".
};

struct Settings {
  ModelSettings model;
  ServerSettings server;
  std::uint64_t memory_limit = 0;             ///< In bytes.
  std::optional<std::uint64_t> memory_live;   ///< Empty for "auto".
  std::optional<std::uint64_t> memory_cache;  ///< Empty for "auto".
  bool allow_over_limit = false;
  CacheSettings cache;
  HistoryRender history_render = HistoryRender::append;
  HistoryRender history_tools = HistoryRender::as_template;
  std::vector<std::filesystem::path> plugin_path;
  std::string backend;             ///< use.backend: a name, or "auto".
  std::string kv;                  ///< use.kv: a name, or "keys/values"; empty for "off".
  std::vector<std::string> tiers;  ///< use.tiers: the fastest first, none twice.
  std::string policy;              ///< use.policy
  std::string drafter;             ///< use.drafter: a name; empty for "off".
  std::string compressor;          ///< use.compressor: a name; empty for "off".
  log::Level log_level = log::Level::info;
};

}  // namespace reprise
