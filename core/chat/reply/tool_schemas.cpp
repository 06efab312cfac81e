#include "core/chat/reply/tool_schemas.hpp"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/chat/reply/bytes.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/schema/validator.hpp"

namespace reprise::reply {
namespace {

/// A schema may refer to itself, so its branches are counted.
constexpr int kMaxBranches = 256;

constexpr std::array<std::string_view, 7> kTypeNames = {"string", "number", "integer", "boolean",
                                                        "null",   "array",  "object"};
constexpr unsigned kStringType = 1;

unsigned type_named(std::string_view name) {
  const auto* found = std::ranges::find(kTypeNames, name);
  return found == kTypeNames.end() ? 0 : 1U << (found - kTypeNames.begin());
}

unsigned types_of(const Json& value) {
  const bool is_whole = value.is_number() && std::fmod(value.get<double>(), 1) == 0;
  return type_named(value.type_name()) | (is_whole ? type_named("integer") : 0);
}

/// The types that one node names or gives examples of; 0 if it does neither.
unsigned own_types(const Json* named, const Json* values, const Json* constant) {
  unsigned types = 0;
  if (named != nullptr) {
    for (const Json& name : *named) {  // A string is a range of itself.
      if (name.is_string()) types |= type_named(name.get_ref<const std::string&>());
    }
  } else if (values != nullptr) {
    for (const Json& value : *values) types |= type_named(value.type_name());
  } else if (constant != nullptr) {
    types = type_named(constant->type_name());
  }
  return (types & type_named("number")) != 0 ? types | type_named("integer") : types;
}

}  // namespace

const Json* member(const Json* value, std::string_view key) {
  if (value == nullptr || !value->is_object()) return nullptr;
  for (const auto& [name, found] : value->get_ref<const Json::object_t&>()) {
    if (name == key) return &found;
  }
  return nullptr;
}

std::optional<Json> try_parse(std::string_view text) {
  // The library would stop at a zero byte and skip a byte order mark, but callers copy the text.
  if (text.find('\0') != text.npos || text.starts_with("\xEF\xBB\xBF")) return {};
  try {
    return parse_json(text, "a value");
  } catch (const Error&) {
    return {};
  }
}

std::string tool_name(const Json& tool) {
  const Json* name = member(member(&tool, "function"), "name");
  return name != nullptr && name->is_string() ? name->get<std::string>() : "";
}

Schema::Schema(schema::References* document, const std::vector<const Json*>& nodes)
    : document_(document) {
  int visits_left = kMaxBranches;
  unsigned types = 0;
  for (const Json* node : nodes) types |= add_branches(*node, visits_left);
  if (types != 0) types_ = types;
}

/// Returns the types that the node allows.
unsigned Schema::add_branches(const Json& node, int& visits_left) {
  if (!node.is_object() || visits_left-- <= 0) return node == false ? 0 : kAnyType;
  branches_.push_back(&node);
  unsigned types = own_types(find(&node, "type"), find(&node, "enum"), find(&node, "const"));
  if (types == 0) types = kAnyType;
  if (const Json* reference = find(&node, "$ref")) {
    if (const Json* to = document_->find(node, *reference)) types &= add_branches(*to, visits_left);
  }
  for (const std::string_view keyword : {"anyOf", "oneOf", "allOf"}) {
    const Json* list = find(&node, keyword);
    if (list == nullptr || !list->is_array()) continue;
    unsigned in_any = 0;
    for (const Json& branch : *list) {
      const unsigned own = add_branches(branch, visits_left);
      in_any |= own;
      if (keyword == "allOf") types &= own;
      if (visits_left < 0) break;
    }
    if (keyword != "allOf") types &= in_any;
  }
  return types;
}

const Json* Schema::find(const Json* node, std::string_view keyword) const {
  return node != nullptr && node->is_object() ? document_->member(*node, keyword) : nullptr;
}

Schema Schema::property(std::string_view name) const {
  std::vector<const Json*> nodes;
  for (const Json* branch : branches_) {
    const Json* node = find(find(branch, "properties"), name);
    if (node == nullptr && find(branch, "patternProperties") != nullptr) return {};
    if (node == nullptr) node = find(branch, "additionalProperties");
    if (node != nullptr) nodes.push_back(node);
  }
  return {document_, nodes};
}

Schema Schema::item(std::size_t index) const {
  std::vector<const Json*> nodes;
  for (const Json* branch : branches_) {
    const Json* first = find(branch, "prefixItems");
    const Json* node = find(branch, "items");
    if (node != nullptr && node->is_array()) {
      first = std::exchange(node, find(branch, "additionalItems"));
    }
    if (first != nullptr && first->is_array() && index < first->size()) node = &(*first)[index];
    if (node != nullptr) nodes.push_back(node);
  }
  return {document_, nodes};
}

std::vector<std::string_view> Schema::declared() const {
  std::vector<std::string_view> names;
  for (const Json* branch : branches_) {
    const Json* listed = find(branch, "properties");
    if (listed == nullptr || !listed->is_object()) continue;
    for (const auto& entry : listed->get_ref<const Json::object_t&>()) {
      names.emplace_back(entry.first);
    }
  }
  return names;
}

bool Schema::needs(std::string_view name) const {
  return std::ranges::any_of(branches_, [&](const Json* branch) {
    const Json* names = find(branch, "required");
    return names != nullptr && std::find(names->begin(), names->end(), name) != names->end();
  });
}

const Json* Schema::default_value() const {
  for (const Json* branch : branches_) {
    if (const Json* value = find(branch, "default")) return value;
  }
  return nullptr;
}

bool Schema::allows_type_of(const Json& value) const { return (types_ & types_of(value)) != 0; }

bool Schema::only_strings() const { return types_ == kStringType; }

bool Schema::allows_strings() const { return (types_ & kStringType) != 0; }

std::optional<Json> Schema::typed(std::string_view text) const {
  text = trim(text);
  if (text == "True") text = "true";
  if (text == "False") text = "false";
  if (text == "None") text = "null";
  std::optional<Json> value = try_parse(text);
  if (!value || value->is_string() || !allows_type_of(*value)) return {};
  return value;
}

struct ToolSchemas::Tool {
  explicit Tool(std::string_view text) : definition(try_parse(text).value_or(Json())) {
    if (const Json* given = member(member(&definition, "function"), "parameters")) {
      parameters.emplace(*given);
    }
  }

  const Json definition;
  std::optional<schema::References> parameters;
};

ToolSchemas::ToolSchemas(std::span<const std::string> tools) {
  for (const std::string& text : tools) {
    auto tool = std::make_shared<Tool>(text);
    if (std::string name = tool_name(tool->definition); !name.empty()) {
      tools_.emplace(std::move(name), std::move(tool));
    }
  }
}

Schema ToolSchemas::parameters(const std::string& name) const {
  const auto found = tools_.find(name);
  if (found == tools_.end() || !found->second->parameters) return {};
  schema::References& document = *found->second->parameters;
  return {&document, {&document.root()}};
}

std::optional<std::string> ToolSchemas::find_breach(const std::string& name,
                                                    std::string_view arguments) const {
  schema::References* document = parameters(name).document_;
  if (document == nullptr) return {};
  return schema::find_breach(*document, try_parse(arguments).value_or(Json()));
}

}  // namespace reprise::reply
