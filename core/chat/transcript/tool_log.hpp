// The tools of one conversation over time. Templates put the tools at the start of the prompt, so a
// change there would discard the whole KV cache. Instead the opening goes on showing the first
// list, and a notice at the end of the newest input tells the model what has changed. Definitions
// that differ only in key order, spacing or escapes are the same, and a new order needs no notice.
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
    Key key{};  ///< It is the same for every spelling of the definition.
  };

  /// Throws Error if a definition is not JSON.
  static ToolList of(std::vector<std::string> definitions);

  /// Returns whether the two lists have the same names, in any order.
  bool has_names_of(const ToolList& other) const;

  std::vector<std::string> definitions;
  std::vector<Tool> tools;  ///< There is one for each definition.
  Key key{};                ///< It covers the tools in their order, and is all zeros for none.
};

class ToolLog {
 public:
  explicit ToolLog(ToolList opening);

  const ToolList& opening() const { return opening_; }
  const ToolList& current() const { return current_; }

  /// Makes `next` the current list. Returns the notice for the model, which may be empty.
  std::string advance(ToolList next);

  /// Returns the names that the model has been shown and that are not in the current list.
  std::vector<std::string> withdrawn() const;
  /// Returns a warning for the client if the current list differs from the opening's.
  std::optional<std::string> warning() const;

 private:
  ToolList opening_;
  ToolList current_;
  std::map<std::string, Key> shown_;  ///< The latest definition of each name.
};

}  // namespace reprise::transcript
