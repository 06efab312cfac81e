// The table [server.keys], whose names are the user's own.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/engine/config/assignment.hpp"
#include "core/engine/config/config.hpp"

namespace reprise {

/// Gathers the owners' keys from all sources. No key shows in a Setting or in an Error.
class OwnerKeys {
 public:
  /// False if the assignment is not to that table. A later key for an owner replaces an earlier
  /// one. Throws Error for a bad name or key.
  bool take(const Assignment& assignment);

  /// Adds them to a config that has the core's keys. Throws Error if two owners have one key, or
  /// one owner has two.
  void add_to(Config& config) const;

 private:
  struct Entry {
    std::string key;
    Setting setting;
  };

  std::string owner_of_variable(const std::string& variable) const;

  std::map<std::string, Entry> by_owner_;
};

}  // namespace reprise
