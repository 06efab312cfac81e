#include "core/cli/replay_recording.hpp"

#include <fmt/format.h>

#include "core/lib/base/error.hpp"
#include "core/lib/base/file.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::replaying {
namespace {

constexpr std::uint64_t kLargestFile = 64 << 20;

std::string text_of(const Json& value) {
  if (value.is_null()) return "";
  return value.is_string() ? value.get<std::string>() : dump_json(value);
}

std::string reply_text(const Json& message) {
  const Json& reasoning = member(message, "reasoning_content");
  std::string text = text_of(reasoning.is_null() ? member(message, "reasoning") : reasoning);
  const Json& content = member(message, "content");
  if (content.is_array()) {
    for (const Json& part : content) text += text_of(member(part, "text"));
  } else {
    text += text_of(content);
  }
  for (const Json& call : member(message, "tool_calls")) {
    const Json& function = member(call, "function");
    text += fmt::format(R"({{"name": "{}", "arguments": {}}})", text_of(member(function, "name")),
                        text_of(member(function, "arguments")));
  }
  return text;
}

}  // namespace

const Json& member(const Json& value, const char* key) {
  static const Json null;
  const auto found = value.find(key);
  return found == value.end() ? null : *found;
}

Recording read_recording(const std::filesystem::path& file) {
  const std::string name = quote(file.string());
  const auto refuse = [&](std::string_view fault) {
    return Error(fmt::format(
        R"({} {}; give a conversation as {{"messages": [{{"role": ..., "content": ...}}, ...]}})",
        name, fault));
  };
  const Json json = parse_json(read_text_file(file, kLargestFile), name);
  Recording recording{json.is_array() ? json : member(json, "messages"), member(json, "tools")};
  if (!recording.messages.is_array()) throw refuse("has no list of messages");
  if (recording.tools.is_null()) recording.tools = Json::array();
  if (!recording.tools.is_array()) throw refuse("has tools that are not a list");
  for (std::size_t index = 0; index < recording.messages.size(); ++index) {
    const Json& message = recording.messages[index];
    const Json& role = member(message, "role");
    if (!role.is_string()) throw refuse(fmt::format("has no role in message {}", index));
    if (role == "assistant" && index > 0) recording.replies.push_back({index, reply_text(message)});
  }
  if (recording.replies.empty()) throw refuse("has no reply of the assistant's to play");
  return recording;
}

}  // namespace reprise::replaying
