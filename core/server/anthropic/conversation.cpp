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

void add_content(const Field& content, ContentBuilder& builder);

/// A document's or a search result's labels, each on a line before its text.
void add_labels(const Field& block, std::initializer_list<const char*> keys,
                ContentBuilder& builder) {
  for (const char* key : keys) {
    if (const Field label = block[key]) builder.add_text(std::string(key) + ": " + label.string());
  }
}

void add_document(const Field& block, ContentBuilder& builder) {
  add_labels(block, {"title", "context"}, builder);
  const Field source = block["source"];
  if (source["type"].is(R"("content")")) return add_content(source["content"], builder);
  if (source["type"].is(R"("text")")) {
    source.accept({"media_type"});
    return builder.add_text(source["data"].string());
  }
  builder.try_to_add(block, "A PDF or other file", [&] { refuse_media(block["type"]); });
}

/// Adds what a block has to show, if anything.
void add_block(const Field& block, ContentBuilder& builder) {
  const std::string& type = type_of(block);
  if (type == "text") {
    builder.add_text(block["text"].string());
    block.accept({"parsed_output"});
  } else if (type == "tool_reference") {
    builder.add_text("The tool " + block["tool_name"].string() + " can now be called.");
  } else if (type == "search_result") {
    add_labels(block, {"title", "source"}, builder);
    add_content(block["content"], builder);
  } else if (type == "document") {
    add_document(block, builder);
  } else if (type == "image") {
    builder.try_to_add(block, "A picture", [&] { add_image(block, builder); });
  } else {
    // The model would take an empty result for one that found nothing.
    if (builder.message().role == Role::tool) builder.add_text(left_out("A part of this result"));
    warn_of_unknown(builder.body(), block["type"]);
    block.accept_members();
  }
}

std::size_t count_blocks(const Field& content) {
  if (!content.is_array()) content.expected("a string or an array of blocks");
  return content.size();
}

void add_content(const Field& content, ContentBuilder& builder) {
  if (!content || content.is_string()) return builder.add_text(content.string_or_empty());
  if (builder.message().role == Role::tool && is_data(content)) {
    return builder.add_text(data_text(content));
  }
  for (std::size_t i = 0; i < count_blocks(content); ++i) add_block(content.at(i), builder);
}

/// Gives `message` with the content appended to its own.
Message with_content(Message message, const Field& content, ContentReader& reader) {
  ContentBuilder builder(message, reader);
  add_content(content, builder);
  return message;
}

Message parse_result(const Field& block, ContentReader& reader) {
  const std::string status = block["status"].string_or_empty();
  const bool failed = block["is_error"].boolean_or(false) || status == "failed";
  return with_content({.role = Role::tool,
                       .content = failed                ? "Error: "
                                  : status == "running" ? "Still running: "
                                                        : "",
                       .tool_call_id = block["tool_use_id"].string()},
                      block["content"], reader);
}

void add_user_blocks(const Field& content, ContentReader& reader, std::vector<Message>& messages) {
  Message own{Role::user};
  ContentBuilder builder(own, reader);
  bool has_results = false;
  for (std::size_t i = 0; i < count_blocks(content); ++i) {
    const Field block = content.at(i);
    if (type_of(block) != "tool_result") {
      add_block(block, builder);
      continue;
    }
    messages.push_back(parse_result(block, reader));
    has_results = true;
  }
  if (!has_results || !builder.empty()) messages.push_back(std::move(own));
}

Message parse_assistant_blocks(const Field& content, ContentReader& reader) {
  Message message{Role::assistant};
  ContentBuilder builder(message, reader);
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
      add_block(block, builder);
    }
  }
  return message;
}

}  // namespace

std::vector<Message> parse_messages(RequestBody& body, const ReadPicture& pictures) {
  ContentReader reader{body, pictures};
  std::vector<Message> messages;
  Message system = with_content({Role::system}, body["system"], reader);
  if (!system.content.empty()) messages.push_back(std::move(system));
  const Field list = body["messages"];
  if (!list.is_array() || list.size() == 0) list.expected("an array of at least one message");
  for (std::size_t i = 0; i < list.size(); ++i) {
    const Field role = list.at(i)["role"];
    const Field content = list.at(i)["content"];
    if (role.string() == "system") {
      messages.push_back(with_content({Role::system}, content, reader));
    } else if (role.string() != "user" && role.string() != "assistant") {
      role.expected(R"("user", "assistant" or "system")");
    } else if (content.is_string()) {
      messages.push_back(
          with_content({role.string() == "user" ? Role::user : Role::assistant}, content, reader));
    } else if (role.string() == "user") {
      add_user_blocks(content, reader, messages);
    } else {
      messages.push_back(parse_assistant_blocks(content, reader));
    }
  }
  reader.finish(messages);
  return messages;
}

}  // namespace reprise::anthropic
