#include "core/text/reply/tool_schemas.hpp"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "core/base/error.hpp"
#include "core/text/reply/spaces.hpp"

namespace reprise::reply {
namespace {

/// A schema may refer to itself, so its branches are counted.
constexpr std::size_t kMaxBranches = 64;

constexpr std::array<std::string_view, 7> kTypeNames = {"string", "number", "integer", "boolean",
                                                        "null",   "array",  "object"};
constexpr unsigned kStringType = 1;
constexpr unsigned kAnyType = (1U << kTypeNames.size()) - 1;

unsigned type_named(std::string_view name) {
  const auto* found = std::ranges::find(kTypeNames, name);
  return found == kTypeNames.end() ? 0 : 1U << (found - kTypeNames.begin());
}

unsigned types_of(const Json& value) {
  const bool is_whole = value.is_number() && std::fmod(value.get<double>(), 1) == 0;
  return type_named(value.type_name()) | (is_whole ? type_named("integer") : 0);
}

/// The types that one node names or gives examples of.
unsigned own_types(const Json& node) {
  unsigned types = 0;
  if (const Json* named = member(&node, "type")) {
    for (const Json& name : *named) {  // A string is a range of itself.
      if (name.is_string()) types |= type_named(name.get_ref<const std::string&>());
    }
  }
  if (const Json* values = member(&node, "enum")) {
    for (const Json& value : *values) types |= type_named(value.type_name());
  }
  if (const Json* value = member(&node, "const")) types |= type_named(value->type_name());
  return types;
}

const Json* referred_to(const Json* root, const Json* reference) {
  if (reference == nullptr || !reference->is_string()) return nullptr;
  std::string_view path = reference->get_ref<const std::string&>();
  if (!path.starts_with('#')) return nullptr;
  const Json* node = root;
  for (path.remove_prefix(1); path.starts_with('/');) {
    const std::size_t end = std::min(path.find('/', 1), path.size());
    node = member(node, path.substr(1, end - 1));
    path.remove_prefix(end);
  }
  return node;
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

template <class Visit>
void Schema::each_branch(const Visit& visit) const {
  std::vector<const Json*> nodes{node_};
  for (std::size_t index = 0; index < std::min(nodes.size(), kMaxBranches); ++index) {
    const Json* node = nodes[index];
    if (node == nullptr) continue;
    visit(*node);
    if (const Json* target = referred_to(root_, member(node, "$ref"))) nodes.push_back(target);
    for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
      const Json* branches = member(node, keyword);
      if (branches == nullptr) continue;
      for (const Json& branch : *branches) {
        if (nodes.size() < kMaxBranches) nodes.push_back(&branch);
      }
    }
  }
}

Schema Schema::find(std::string_view keyword, std::optional<std::string_view> name) const {
  const Json* found = nullptr;
  each_branch([&](const Json& node) {
    if (found == nullptr)
      found = name ? member(member(&node, keyword), *name) : member(&node, keyword);
  });
  return {root_, found};
}

Schema Schema::property(std::string_view name) const {
  const Schema listed = find("properties", name);
  return listed.node_ != nullptr ? listed : find("additionalProperties", {});
}

Schema Schema::items() const { return find("items", {}); }

const Json* Schema::default_value() const { return find("default", {}).node_; }

unsigned Schema::types() const {
  unsigned types = 0;
  each_branch([&](const Json& node) { types |= own_types(node); });
  return types == 0 ? kAnyType : types;
}

bool Schema::only_strings() const { return types() == kStringType; }

bool Schema::allows_strings() const { return (types() & kStringType) != 0; }

std::optional<Json> Schema::typed(std::string_view text) const {
  text = strip(text);
  if (text == "True") text = "true";
  if (text == "False") text = "false";
  if (text == "None") text = "null";
  std::optional<Json> value = try_parse(text);
  if (!value || (types() & ~kStringType & types_of(*value)) == 0) return {};
  return value;
}

ToolSchemas::ToolSchemas(std::span<const std::string> tools) {
  for (const std::string& text : tools) {
    auto tool = std::make_shared<const Json>(try_parse(text).value_or(Json()));
    if (std::string name = tool_name(*tool); !name.empty()) tools_.emplace(std::move(name), tool);
  }
}

Schema ToolSchemas::parameters(const std::string& name) const {
  const auto found = tools_.find(name);
  if (found == tools_.end()) return {};
  return Schema(member(member(found->second.get(), "function"), "parameters"));
}

}  // namespace reprise::reply
