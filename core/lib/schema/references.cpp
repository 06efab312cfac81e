#include "core/lib/schema/references.hpp"

#include <charconv>
#include <filesystem>
#include <nlohmann/json.hpp>

namespace reprise::schema {
namespace {

/// A longer `$id` names nothing. Every part below one would hold a copy of it.
constexpr std::size_t kMaxUriBytes = 512;

/// One step of a pointer in a URI, without its escapes.
std::string unescape_step(std::string_view step) {
  std::string name;
  for (std::size_t at = 0; at < step.size(); ++at) {
    const std::string_view rest = step.substr(at);
    unsigned code = 0;
    if (rest.starts_with("~0") || rest.starts_with("~1")) {
      name += step[++at] == '0' ? '~' : '/';
    } else if (rest.size() >= 3 && rest.front() == '%' &&
               std::from_chars(&rest[1], &rest[1] + 2, code, 16).ptr == &rest[1] + 2) {
      name += static_cast<char>(code);
      at += 2;
    } else {
      name += rest.front();
    }
  }
  return name;
}

/// A reference without a fragment, as it reads from `base` (RFC 3986, section 5.2).
std::string resolve(const std::string& base, std::string_view reference) {
  if (reference.empty()) return base;
  if (reference.find(':') < reference.find('/')) return std::string(reference);
  const std::size_t host = base.find("://");
  const std::size_t path = host == base.npos ? 0 : std::min(base.find('/', host + 3), base.size());
  const auto folder = std::filesystem::path("/" + base.substr(path)).parent_path();
  return base.substr(0, path) + (folder / reference).lexically_normal().generic_string();
}

std::pair<std::string_view, std::string_view> split_fragment(std::string_view uri) {
  const std::size_t mark = std::min(uri.find('#'), uri.size());
  return {uri.substr(0, mark), uri.substr(std::min(mark + 1, uri.size()))};
}

bool holds_schemas_by_name(std::string_view keyword) {
  return keyword == "properties" || keyword == "patternProperties" || keyword == "$defs" ||
         keyword == "definitions" || keyword == "dependentSchemas" || keyword == "dependencies";
}

bool holds_data(std::string_view keyword) {
  return keyword == "enum" || keyword == "const" || keyword == "default" || keyword == "examples";
}

}  // namespace

void References::index(const Json& schema, std::string base) {
  if (schema.is_array()) {
    for (const Json& item : schema) index(item, base);
  }
  if (!schema.is_object()) return;
  const auto& keywords = schema.get_ref<const Json::object_t&>();
  for (const auto& [keyword, value] : keywords) {
    if ((keyword != "$id" && keyword != "id") || !value.is_string()) continue;
    // Before 2019, an anchor was an id with a fragment.
    const auto [address, anchor] = split_fragment(value.get_ref<const std::string&>());
    if (base.size() + address.size() > kMaxUriBytes) continue;
    base = resolve(base, address);
    named_.emplace(anchor.empty() ? base : base + '#' + std::string(anchor), &schema);
  }
  for (const auto& [keyword, value] : keywords) {
    if (is_reference(keyword)) bases_[&schema] = base;
    if ((keyword == "$anchor" || keyword == "$dynamicAnchor") && value.is_string()) {
      named_.emplace(base + '#' + value.get<std::string>(), &schema);
    }
    if (!value.is_structured() || holds_data(keyword)) continue;
    if (!holds_schemas_by_name(keyword)) {
      index(value, base);
      continue;
    }
    for (const Json& part : value) index(part, base);
  }
}

const Json* References::find(const Json& holder, const Json& reference) {
  if (!reference.is_string()) return nullptr;
  if (named_.empty()) {
    named_[""] = &root_;
    index(root_, "");
  }
  const auto [address, fragment] = split_fragment(reference.get_ref<const std::string&>());
  const bool is_pointer = fragment.empty() || fragment.starts_with('/');
  const std::string uri = resolve(bases_[&holder], address);
  const auto found = named_.find(is_pointer ? uri : uri + '#' + std::string(fragment));
  if (!is_pointer) return found != named_.end() ? found->second : nullptr;
  const Json* target = found != named_.end() ? follow(*found->second, fragment) : nullptr;
  // Some generators give every part an id, and still point from the root.
  return target == nullptr && address.empty() ? follow(root_, fragment) : target;
}

const Json* References::follow(const Json& resource, std::string_view pointer) {
  const Json* place = &resource;
  while (place != nullptr && !pointer.empty()) {
    const std::size_t end = std::min(pointer.find('/', 1), pointer.size());
    place = member(*place, unescape_step(pointer.substr(1, end - 1)));
    pointer.remove_prefix(end);
  }
  return place;
}

const Json* References::member(const Json& parent, std::string_view name) {
  if (!parent.is_structured()) return nullptr;
  auto& members = members_[&parent];
  if (members.empty()) {
    for (const auto& item : parent.items()) members[item.key()] = &item.value();
  }
  const auto found = members.find(name);
  return found == members.end() ? nullptr : found->second;
}

}  // namespace reprise::schema
