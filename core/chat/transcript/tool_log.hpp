// The tools of one conversation over time. Its opening shows the first list, and each change is
// told to the model where it happened.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/lib/base/key.hpp"

namespace reprise::transcript {

struct ToolList {
  struct Tool {
    std::string name;
    Key key{};  ///< The same for every spelling of the definition.
  };

  /// Throws Error if one is not JSON.
  static ToolList of(std::vector<std::string> definitions);

  /// Whether the two have the same names, in any order.
  bool has_names_of(const ToolList& other) const;

  std::vector<std::string> definitions;
  std::vector<Tool> tools;  ///< One for each definition.
  Key key{};                ///< All zeros for an empty list.
};

class ToolLog {
 public:
  explicit ToolLog(ToolList opening);

  const ToolList& opening() const { return opening_; }
  const ToolList& current() const { return current_; }

  /// Goes on with another list. Returns what the model must be told, which may be nothing.
  std::string advance(ToolList next);

  /// The names that the model has been shown and that are not in the current list.
  std::vector<std::string> withdrawn() const;
  /// How the current list differs from the opening's, for the client.
  std::optional<std::string> warning() const;

 private:
  ToolList opening_;
  ToolList current_;
  std::map<std::string, Key> shown_;  ///< The latest definition of each name.
};

}  // namespace reprise::transcript
