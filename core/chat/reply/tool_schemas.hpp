// What the tools' definitions say about their arguments.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/lib/base/json.hpp"
#include "core/lib/schema/references.hpp"

namespace reprise::reply {

/// Null if `value` is null, no object, or has no such member.
const Json* member(const Json* value, std::string_view key);

/// Nothing if `text` is not JSON.
std::optional<Json> try_parse(std::string_view text);

/// The name in a definition as Conversation has it; or empty.
std::string tool_name(const Json& tool);

/// What a tool's schema says of one place in its arguments, over all the branches that lead there.
/// It errs towards allowing, so a value that it rules out is wrong in every branch. It must not
/// outlive the ToolSchemas that it came from.
class Schema {
 public:
  /// Allows anything.
  Schema() = default;

  Schema property(std::string_view name) const;
  Schema item(std::size_t index) const;
  /// The names under `properties`, in any branch.
  std::vector<std::string_view> declared() const;
  /// Whether the object must have this member, in some branch.
  bool needs(std::string_view name) const;
  /// Null if it has none.
  const Json* default_value() const;

  bool allows_any_type() const { return types_ == kAnyType; }
  bool allows_strings() const;
  bool only_strings() const;
  bool allows_type_of(const Json& value) const;
  /// `text` as the number, boolean, null, list or object that it spells, in JSON or as Python's
  /// True, False or None. Nothing if it spells none that this allows.
  std::optional<Json> typed(std::string_view text) const;

 private:
  friend class ToolSchemas;
  static constexpr unsigned kAnyType = 127;

  /// A value here meets one of `nodes`. Without any, it may be anything.
  Schema(schema::References* document, const std::vector<const Json*>& nodes);
  unsigned add_branches(const Json& node, int& visits_left);
  const Json* find(const Json* node, std::string_view keyword) const;

  schema::References* document_ = nullptr;
  /// The nodes, and those that $ref, anyOf, oneOf and allOf lead to.
  std::vector<const Json*> branches_;
  unsigned types_ = kAnyType;
};

/// Only one thread may use it at a time.
class ToolSchemas {
 public:
  /// Skips what is not a definition.
  explicit ToolSchemas(std::span<const std::string> tools);

  bool empty() const { return tools_.empty(); }
  bool has(const std::string& name) const { return tools_.contains(name); }
  Schema parameters(const std::string& name) const;
  /// As schema::find_breach. `arguments` must be JSON. Nothing for a tool that is not here.
  std::optional<std::string> find_breach(const std::string& name, std::string_view arguments) const;

 private:
  struct Tool;
  std::map<std::string, std::shared_ptr<Tool>> tools_;
};

}  // namespace reprise::reply
