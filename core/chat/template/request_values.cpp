#include "core/chat/template/request_values.hpp"

#include <nlohmann/json.hpp>

#include "core/lib/base/json.hpp"

namespace reprise::chat {
namespace {

using jinja::Value;

Value convert(const Json& json);

Value convert_unmarked(const Json& json) {
  if (json.is_object()) {
    jinja::Dict dict;
    for (const auto& [key, member] : json.get_ref<const Json::object_t&>()) {
      dict.set(jinja::Text(key, true), convert(member));
    }
    return dict;
  }
  if (json.is_array()) {
    jinja::List list;
    for (const Json& item : json) list.add(convert(item));
    return list;
  }
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned() && json.get<std::uint64_t>() > INT64_MAX) {
    return Value::huge(json.get<double>(), std::to_string(json.get<std::uint64_t>()));
  }
  return json.is_number() ? Value(json.get<std::int64_t>()) : Value::none();
}

Value convert(const Json& json) {
  if (json.is_string()) return jinja::Text(json.get_ref<const std::string&>(), true);
  return convert_unmarked(json).marked();
}

}  // namespace

Value parse_request_value(std::string_view json, std::string_view what) {
  return convert(parse_json(json, what));
}

}  // namespace reprise::chat
