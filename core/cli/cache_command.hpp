// `reprise cache ls | verify | prune`, which needs no model.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/engine/plugin/registry.hpp"

namespace reprise {

/// Each action takes --json, --profile and --set. The other flags are prune's, as typed.
struct CacheCommand {
  enum class Action { ls, verify, prune };

  Action action = Action::ls;
  bool json = false;
  bool all = false;                       ///< --all: every blob.
  std::optional<std::string> older_than;  ///< --older-than AGE: those unused for "12h" or "7d".
  std::optional<std::string> model;       ///< --model NAME: only that model's, as `ls` names it.
  std::optional<std::string> owner;       ///< --owner NAME: only that owner's, whatever the salt.
  std::optional<std::string> max_size;    ///< --max-size SIZE: evict until each tier is within it.
};

/// Works on the tiers of use.tiers that outlive a server; `policy` is use.policy. Returns the exit
/// status: 1 if `verify` found damage. Throws Error.
int run_cache_command(PluginRegistry& plugins, const std::vector<std::string>& tiers,
                      const std::string& policy, const CacheCommand& command);

}  // namespace reprise
