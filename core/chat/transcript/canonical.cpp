#include "core/chat/transcript/canonical.hpp"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/lib/base/strings.hpp"

namespace reprise::transcript {
namespace {

using reply::Schema;

std::string without_trailing_spaces(std::string_view text) {
  std::string trimmed;
  const auto end_line = [&] { trimmed.resize(trimmed.find_last_not_of(" \t") + 1); };
  for (const char byte : text) {
    if (byte == '\n' || byte == '\r') end_line();
    trimmed += byte;
  }
  end_line();
  return trimmed;
}

std::string scalar_text(const Json& value) {
  constexpr double kLargestExact = 9007199254740992.0;
  if (!value.is_number_float()) return value.dump();
  const auto number = value.get<double>();
  const bool is_whole = std::abs(number) <= kLargestExact && std::trunc(number) == number;
  return is_whole ? std::to_string(static_cast<std::int64_t>(number)) : value.dump();
}

class Reducer {
 public:
  /// Without `line_ends`, no schema is consulted.
  explicit Reducer(std::optional<LineEnds> line_ends) : line_ends_(line_ends) {}

  std::string reduce(const Json& value, const Schema& schema) {
    if (value.is_string()) return reduce_string(value.get_ref<const std::string&>(), schema);
    if (value.is_object()) return reduce_object(value, schema);
    if (!value.is_array()) {
      const bool quoted = line_ends_ && !value.is_null() && schema.only_strings();
      return quoted ? counted(scalar_text(value)) : scalar_text(value);
    }
    std::string text = "[";
    for (std::size_t index = 0; index < value.size(); ++index) {
      text.append(reduce(value[index], schema.item(index))).append(",");
    }
    return text + "]";
  }

 private:
  static std::string counted(std::string_view text) {
    return fmt::format("\"{}:{}", text.size(), text);
  }

  /// A default may lead back to itself, and quoted JSON may quote more, so each is followed once.
  std::string reduce_once(const Json& value, const Schema& schema, bool& following) {
    following = true;
    std::string text = reduce(value, schema);
    following = false;
    return text;
  }

  std::string reduce_string(const std::string& text, const Schema& schema) {
    if (line_ends_ && !in_quotes_ && !schema.only_strings()) {
      // Where a string is allowed too, a quoted list or object is a text like any other.
      const auto typed = schema.typed(text);
      if (typed && !(typed->is_structured() && schema.allows_strings())) {
        return reduce_once(*typed, schema, in_quotes_);
      }
    }
    return line_ends_ == LineEnds::trimmed ? counted(without_trailing_spaces(text)) : counted(text);
  }

  std::string reduce_object(const Json& object, const Schema& schema) {
    std::map<std::string_view, std::string> members;
    for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
      const Schema property = line_ends_ ? schema.property(key) : Schema();
      std::string text = reduce(value, property);
      const Json* usual = line_ends_ && !in_default_ ? property.default_value() : nullptr;
      if (usual != nullptr && text == reduce_once(*usual, property, in_default_)) continue;
      members.emplace(key, std::move(text));
    }
    std::string text = "{";
    for (const auto& [key, value] : members) text.append(counted(key)).append(value).append(",");
    return text + "}";
  }

  std::optional<LineEnds> line_ends_;
  bool in_quotes_ = false;
  bool in_default_ = false;
};

}  // namespace

std::string canonical(const Json& value) { return Reducer({}).reduce(value, {}); }

std::string canonical_arguments(const std::string& arguments, const Schema& schema,
                                LineEnds line_ends) {
  if (reprise::trim(arguments).empty()) return "{}";
  const std::optional<Json> value = reply::try_parse(arguments);
  return value ? Reducer(line_ends).reduce(*value, schema) : "!" + arguments;
}

}  // namespace reprise::transcript
