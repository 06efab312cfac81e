// The tables [models.NAME], whose names are the user's own.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/engine/config/config.hpp"

namespace reprise {

/// Gathers the tables from all sources, and makes each model's config. A table's key overrides
/// [model] or [use] in any profile, and gives way to a variable or the command line.
class ModelTables {
 public:
  /// Sets one of the core's keys, or throws Error.
  using Apply = std::function<void(const std::string& key, const Assignment&, ModelConfig&)>;

  /// `keys` are the core's.
  ModelTables(const std::vector<std::string>& keys, Apply apply);

  /// False if the assignment is not to such a table. Throws Error for a bad name or key.
  bool take(const Assignment& assignment);

  /// Sets the models of a config that has the core's keys. `chosen` is Overrides::models. Throws
  /// Error for a bad value, a table without a source, or a name that two models answer to.
  void add_to(Config& config, const std::vector<std::string>& chosen) const;

 private:
  struct Table {
    std::string name;
    std::vector<std::pair<std::string, Assignment>> values;  ///< By the core's key, or "aliases".
  };

  ModelConfig read(const Table& table, const ModelConfig& base, std::vector<Setting>& shown) const;

  std::vector<std::string> keys_;
  Apply apply_;
  std::vector<Table> tables_;
};

}  // namespace reprise
