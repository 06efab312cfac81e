// What the tools' definitions say about their arguments.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/base/json.hpp"

namespace reprise::reply {

/// Null if `value` is null, no object, or has no such member.
const Json* member(const Json* value, std::string_view key);

/// Nothing if `text` is not JSON.
std::optional<Json> try_parse(std::string_view text);

/// The name in a definition as Conversation has it; or empty.
std::string tool_name(const Json& tool);

/// A part of one tool's JSON schema. A part that is not there allows anything.
class Schema {
 public:
  Schema() = default;
  /// `root` must outlive it and all its parts.
  explicit Schema(const Json* root) : root_(root), node_(root) {}

  Schema property(std::string_view name) const;
  Schema items() const;
  /// Null if it has none.
  const Json* default_value() const;

  bool only_strings() const;
  /// `text` as the number, boolean, null, list or object that it spells, in JSON or as Python's
  /// True, False or None. Nothing if it spells none that this allows.
  std::optional<Json> typed(std::string_view text) const;
  bool allows_strings() const;

 private:
  Schema(const Json* root, const Json* node) : root_(root), node_(node) {}

  /// Calls `visit` with this node, and those that $ref, anyOf, oneOf and allOf lead to.
  template <class Visit>
  void each_branch(const Visit& visit) const;
  Schema find(std::string_view keyword, std::optional<std::string_view> name) const;
  unsigned types() const;

  const Json* root_ = nullptr;
  const Json* node_ = nullptr;
};

class ToolSchemas {
 public:
  /// Skips what is not a definition.
  explicit ToolSchemas(std::span<const std::string> tools);

  bool empty() const { return tools_.empty(); }
  bool has(const std::string& name) const { return tools_.contains(name); }
  Schema parameters(const std::string& name) const;

 private:
  std::map<std::string, std::shared_ptr<const Json>> tools_;
};

}  // namespace reprise::reply
