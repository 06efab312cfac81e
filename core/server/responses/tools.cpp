#include "core/server/responses/tools.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/server/wishes.hpp"

namespace reprise::responses {
namespace {

constexpr const char* kCustomSchema =
    R"({"type":"object","properties":{"input":{"type":"string"}},"required":["input"]})";

std::string flat_name(const std::string& space, const std::string& name) {
  return space.empty() || space.ends_with("__") ? space + name : space + "__" + name;
}

ToolDefinition parse_custom_tool(RequestBody& body, const Field& tool) {
  ToolDefinition definition{tool["name"].string(), tool["description"].string_or_empty(),
                            kCustomSchema};
  const Field format = tool["format"];
  if (format && format["type"].string() == "grammar") {
    definition.description += fmt::format("\nThe input follows this {} grammar:\n{}",
                                          format["syntax"].string(), format["definition"].string());
    body.warn(format.name() + " is shown to the model, but not enforced");
  }
  return definition;
}

/// `preface` goes before the description of the first of them.
void add_tools(RequestBody& body, const Field& tools, const std::string& space, std::string preface,
               ChatRequest& chat, ClientTools& known) {
  for (std::size_t i = 0; i < tools.size(); ++i) {
    const Field tool = tools.at(i);
    const std::string& type = tool["type"].string();
    if (type == "namespace" && space.empty()) {
      add_tools(body, tool["tools"], tool["name"].string(), tool["description"].string_or_empty(),
                chat, known);
    } else if (type == "function" || type == "custom") {
      ToolDefinition definition =
          type == "custom" ? parse_custom_tool(body, tool) : parse_tool(tool, "parameters");
      ClientTool theirs{definition.name, space, type == "custom"};
      definition.name = flat_name(space, definition.name);
      if (!preface.empty()) definition.description.insert(0, std::exchange(preface, {}) + "\n\n");
      known[definition.name] = std::move(theirs);
      add_tool(chat, tool, std::move(definition));
    } else {
      warn_of_hosted_tool(body, tool);
    }
  }
}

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

ClientTools parse_tools(RequestBody& body, ChatRequest& chat) {
  ClientTools known;
  add_tools(body, body["tools"], "", "", chat, known);
  return known;
}

std::string model_name(const Field& reference) {
  return flat_name(reference["namespace"].string_or_empty(), reference["name"].string());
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

}  // namespace reprise::responses
