#include "core/base/strings.hpp"
#include "core/server/anthropic/messages.hpp"
#include "core/server/common_fields.hpp"

namespace reprise::anthropic {
namespace {

/// Everything is cached, wherever the client puts its marks.
const std::string& type_of(const Field& block) {
  block.accept({"cache_control"});
  return block["type"].string();
}

/// Adds what a block has to say, if anything.
void add_text(RequestBody& body, const Field& block, std::vector<std::string>& texts) {
  const std::string& type = type_of(block);
  if (type == "text") {
    texts.push_back(block["text"].string());
    block.accept({"parsed_output"});
  } else if (type == "tool_reference") {
    texts.push_back("The tool " + block["tool_name"].string() + " can now be called.");
  } else if (type == "document" && block["source"]["type"].is(R"("text")")) {
    texts.push_back(block["source"]["data"].string());
    block["source"].accept({"media_type"});
  } else if (type == "image" || type == "document") {
    refuse_media(block["type"]);
  } else {
    warn_of_unknown(body, block["type"]);
    block.accept_members();
  }
}

std::size_t count_blocks(const Field& content) {
  if (!content.is_array()) content.expected("a string or an array of blocks");
  return content.size();
}

std::string parse_text(RequestBody& body, const Field& content) {
  if (!content || content.is_string()) return content.string_or_empty();
  std::vector<std::string> texts;
  for (std::size_t i = 0; i < count_blocks(content); ++i) add_text(body, content.at(i), texts);
  return join(texts, "\n");
}

void add_user_blocks(RequestBody& body, const Field& content, std::vector<Message>& messages) {
  std::vector<std::string> texts;
  bool has_results = false;
  for (std::size_t i = 0; i < count_blocks(content); ++i) {
    const Field block = content.at(i);
    if (type_of(block) != "tool_result") {
      add_text(body, block, texts);
      continue;
    }
    const std::string mark = block["is_error"].boolean_or(false) ? "Error: " : "";
    messages.push_back({.role = Role::tool,
                        .content = mark + parse_text(body, block["content"]),
                        .tool_call_id = block["tool_use_id"].string()});
    has_results = true;
  }
  if (!has_results || !texts.empty()) messages.push_back({Role::user, join(texts, "\n")});
}

Message parse_assistant_blocks(RequestBody& body, const Field& content) {
  Message message{Role::assistant};
  std::vector<std::string> texts;
  for (std::size_t i = 0; i < count_blocks(content); ++i) {
    const Field block = content.at(i);
    const std::string& type = type_of(block);
    if (type == "thinking") {
      message.reasoning += block["thinking"].string();
      block.accept({"signature"});
    } else if (type == "tool_use") {
      message.tool_calls.push_back(
          {block["id"].string(), block["name"].string(), block["input"].object_text()});
    } else {
      add_text(body, block, texts);
    }
  }
  std::erase(texts, "");
  message.content = join(texts, "\n");
  return message;
}

}  // namespace

std::vector<Message> parse_messages(RequestBody& body) {
  std::vector<Message> messages;
  if (std::string system = parse_text(body, body["system"]); !system.empty()) {
    messages.push_back({Role::system, std::move(system)});
  }
  const Field list = body["messages"];
  if (!list.is_array() || list.size() == 0) list.expected("an array of at least one message");
  for (std::size_t i = 0; i < list.size(); ++i) {
    const Field role = list.at(i)["role"];
    const Field content = list.at(i)["content"];
    if (role.string() == "system") {
      messages.push_back({Role::system, parse_text(body, content)});
    } else if (role.string() != "user" && role.string() != "assistant") {
      role.expected(R"("user", "assistant" or "system")");
    } else if (content.is_string()) {
      messages.push_back(
          {role.string() == "user" ? Role::user : Role::assistant, content.string()});
    } else if (role.string() == "user") {
      add_user_blocks(body, content, messages);
    } else {
      messages.push_back(parse_assistant_blocks(body, content));
    }
  }
  return messages;
}

}  // namespace reprise::anthropic
