#include "core/server/anthropic/messages.hpp"
#include "core/server/common_fields.hpp"
#include "core/server/content.hpp"

namespace reprise::anthropic {
namespace {

/// Everything is cached, wherever the client puts its marks.
const std::string& type_of(const Field& block) {
  block.accept({"cache_control"});
  return block["type"].string();
}

void add_image(const Field& block, ContentBuilder& content) {
  const Field source = block["source"];
  const Field type = source["type"];
  if (type.string() == "url" || type.string() == "file") refuse_remote_picture(source);
  if (type.string() != "base64") type.expected(R"("base64")");
  source.accept({"media_type"});  // The file itself says what it is.
  content.add_picture(block, source["data"]);
}

/// Adds what a block has to show, if anything.
void add_block(RequestBody& body, const Field& block, ContentBuilder& content) {
  const std::string& type = type_of(block);
  if (type == "text") {
    content.add_text(block["text"].string());
    block.accept({"parsed_output"});
  } else if (type == "tool_reference") {
    content.add_text("The tool " + block["tool_name"].string() + " can now be called.");
  } else if (type == "document" && block["source"]["type"].is(R"("text")")) {
    content.add_text(block["source"]["data"].string());
    block["source"].accept({"media_type"});
  } else if (type == "image") {
    add_image(block, content);
  } else if (type == "document") {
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

/// Gives `message` with the content appended to its own.
Message with_content(Message message, RequestBody& body, const Field& content,
                     PictureReader& pictures) {
  ContentBuilder builder(message, pictures);
  if (!content || content.is_string()) {
    builder.add_text(content.string_or_empty());
  } else {
    for (std::size_t i = 0; i < count_blocks(content); ++i) add_block(body, content.at(i), builder);
  }
  return message;
}

void add_user_blocks(RequestBody& body, const Field& content, PictureReader& pictures,
                     std::vector<Message>& messages) {
  Message own{Role::user};
  ContentBuilder builder(own, pictures);
  bool has_results = false;
  for (std::size_t i = 0; i < count_blocks(content); ++i) {
    const Field block = content.at(i);
    if (type_of(block) != "tool_result") {
      add_block(body, block, builder);
      continue;
    }
    Message result{.role = Role::tool,
                   .content = block["is_error"].boolean_or(false) ? "Error: " : "",
                   .tool_call_id = block["tool_use_id"].string()};
    messages.push_back(with_content(std::move(result), body, block["content"], pictures));
    has_results = true;
  }
  if (!has_results || !builder.empty()) messages.push_back(std::move(own));
}

Message parse_assistant_blocks(RequestBody& body, const Field& content, PictureReader& pictures) {
  Message message{Role::assistant};
  ContentBuilder builder(message, pictures);
  for (std::size_t i = 0; i < count_blocks(content); ++i) {
    const Field block = content.at(i);
    const std::string& type = type_of(block);
    if (type == "thinking") {
      message.reasoning += block["thinking"].string();
      block.accept({"signature"});
    } else if (type == "tool_use") {
      message.tool_calls.push_back(
          {block["id"].string(), block["name"].string(), block["input"].object_text()});
    } else if (type != "text" || !block["text"].string().empty()) {
      add_block(body, block, builder);
    }
  }
  return message;
}

}  // namespace

std::vector<Message> parse_messages(RequestBody& body, PictureReader& pictures) {
  std::vector<Message> messages;
  Message system = with_content({Role::system}, body, body["system"], pictures);
  if (!system.content.empty()) messages.push_back(std::move(system));
  const Field list = body["messages"];
  if (!list.is_array() || list.size() == 0) list.expected("an array of at least one message");
  for (std::size_t i = 0; i < list.size(); ++i) {
    const Field role = list.at(i)["role"];
    const Field content = list.at(i)["content"];
    if (role.string() == "system") {
      messages.push_back(with_content({Role::system}, body, content, pictures));
    } else if (role.string() != "user" && role.string() != "assistant") {
      role.expected(R"("user", "assistant" or "system")");
    } else if (content.is_string()) {
      messages.push_back(
          {role.string() == "user" ? Role::user : Role::assistant, content.string()});
    } else if (role.string() == "user") {
      add_user_blocks(body, content, pictures, messages);
    } else {
      messages.push_back(parse_assistant_blocks(body, content, pictures));
    }
  }
  return messages;
}

}  // namespace reprise::anthropic
