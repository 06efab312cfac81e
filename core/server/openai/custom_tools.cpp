#include "core/server/openai/custom_tools.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace reprise::openai {
namespace {

/// Where the string starts in arguments that open with it; 0 if they do not, or not yet.
std::size_t start_of_input(std::string_view arguments) {
  std::size_t at = 0;
  for (const std::string_view word : {"{", "\"input\"", ":", "\""}) {
    at = arguments.find_first_not_of(" \t\r\n", at);
    if (at == arguments.npos || !arguments.substr(at).starts_with(word)) return 0;
    at += word.size();
  }
  return at;
}

/// The bytes in the first character of the inside of a JSON string, as far as `text` tells.
std::size_t spelled_length(std::string_view text) {
  if (text[0] != '\\') return 1;
  if (!text.starts_with("\\u")) return 2;
  const bool opens_pair = text.size() > 3 && (text[2] == 'd' || text[2] == 'D') &&
                          std::string_view("89abAB").find(text[3]) != text.npos;
  const std::string_view after = text.substr(std::min<std::size_t>(6, text.size()), 2);
  return opens_pair && std::string_view("\\u").starts_with(after) ? 12 : 6;
}

}  // namespace

ToolDefinition parse_custom_tool(RequestBody& body, const Field& tool) {
  ToolDefinition definition{tool["name"].string(), tool["description"].string_or_empty()};
  Json input = {{"type", "string"}};
  if (const Field format = tool["format"]; format && format["type"].string() == "grammar") {
    const Field grammar = format["grammar"] ? format["grammar"] : format;
    const std::string syntax = grammar["syntax"].string();
    const std::string rules = grammar["definition"].string();
    definition.strict = syntax == "regex";
    if (definition.strict) {
      input["pattern"] = "^(?:" + rules + ")$";
    } else {
      definition.description +=
          fmt::format("\nThe input follows this {} grammar:\n{}", syntax, rules);
      body.warn(format.name() + " is shown to the model, but not enforced");
    }
  }
  definition.parameters = dump_json({{"type", "object"},
                                     {"properties", {{"input", input}}},
                                     {"required", Json::array({"input"})}});
  return definition;
}

std::string custom_arguments(const std::string& input) { return dump_json({{"input", input}}); }

std::string CustomInput::read(std::string_view fragment) {
  arguments_ += fragment;
  if (next_ == 0) next_ = start_of_input(arguments_);
  if (next_ == 0) return {};
  const std::size_t first = next_;
  while (next_ < arguments_.size() && arguments_[next_] != '"') {
    const std::size_t length = spelled_length(std::string_view(arguments_).substr(next_));
    if (next_ + length > arguments_.size()) break;
    next_ += length;
  }
  try {
    return parse_json('"' + arguments_.substr(first, next_ - first) + '"', "").get<std::string>();
  } catch (const Error&) {
    return {};  // A bad escape, for which the call is about to be abandoned.
  }
}

std::string CustomInput::whole() const {
  const Json arguments = parse_json(arguments_, "a call's arguments");
  const auto input = arguments.find("input");
  return input != arguments.end() && input->is_string() ? input->get<std::string>() : arguments_;
}

}  // namespace reprise::openai
