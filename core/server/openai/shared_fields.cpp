#include "core/server/openai/shared_fields.hpp"

#include <set>

#include "core/lib/base/strings.hpp"
#include "core/server/common_fields.hpp"
#include "core/server/content.hpp"
#include "core/server/tool_fields.hpp"

namespace reprise::openai {
namespace {

/// The others stay in the prompt, so that the choice costs no re-read.
void allow_only(const Field& allowed, ChatRequest& chat,
                const std::function<std::string(const Field&)>& name_of) {
  const Field tools = allowed["tools"];
  std::set<std::string> names;
  for (std::size_t i = 0; i < tools.size(); ++i) {
    const std::string name = name_of(tools.at(i));
    require_call(chat, tools.at(i), name);
    tools.at(i)["type"].string_or_empty();
    names.insert(name);
  }
  for (const OutputOptions::Tool& tool : chat.output_options.tools) {
    if (!names.contains(tool.name)) chat.output_options.withdrawn.push_back(tool.name);
  }
  const Field mode = allowed["mode"];
  if (mode.string() != "auto" && mode.string() != "required") {
    mode.expected(R"("auto" or "required")");
  }
  chat.output_options.named.clear();
  chat.output_options.calls =
      mode.string() == "auto" ? OutputOptions::Calls::automatic : OutputOptions::Calls::required;
}

/// Chat Completions has the URL in an object, and Responses in the part itself.
void add_image(const Field& part, ContentBuilder& builder) {
  const Field image = part["image_url"];
  if (const Field file = part["file_id"]; file && !image) refuse_remote_picture(file);
  warn_unless(builder.body(), (image.is_object() ? image : part)["detail"], R"("auto")");
  builder.add_picture_url(part, image.is_object() ? image["url"] : image);
}

void add_part(const Field& part, ContentBuilder& builder) {
  const std::string type = part["type"].string();
  // Responses has input_text, output_text, reasoning_text and summary_text.
  if (type.ends_with("text") || type == "refusal") {
    builder.add_text(part[type == "refusal" ? "refusal" : "text"].string());
    part.accept({"annotations", "logprobs"});
  } else if (type == "thinking" && part["thinking"].is_string()) {
    // Proxies leave Anthropic's blocks in.
    builder.message().reasoning += part["thinking"].string();
    part.accept({"signature"});
  } else if (type == "image_url" || type == "input_image") {
    builder.try_to_add(part, "A picture", [&] { add_image(part, builder); });
  } else if (type == "file" || type == "input_file") {
    const Field file = type == "file" ? part["file"] : part;
    if (const Field name = file["filename"]) builder.add_text("file: " + name.string());
    builder.try_to_add(part, "A PDF or other file",
                       [&] { builder.add_file_url(part, file["file_data"]); });
  } else {
    builder.try_to_add(part, "A part of this message", [&] { refuse_media(part["type"]); });
  }
}

}  // namespace

Role parse_role(const Field& role) {
  const std::string name = role.is_string() ? role.string() : "";
  if (name == "developer") return Role::system;
  if (name == "function") return Role::tool;
  for (const Role known : {Role::system, Role::user, Role::assistant, Role::tool}) {
    if (name == role_name(known)) return known;
  }
  role.expected(R"("system", "developer", "user", "assistant" or "tool")");
}

Message parse_content(Role role, const Field& content, ContentReader& reader) {
  Message message{role};
  ContentBuilder builder(message, reader);
  if (!content || content.is_string()) return {role, content.string_or_empty()};
  if (role == Role::tool && is_data(content)) return {role, data_text(content)};
  if (!content.is_array()) content.expected("a string or an array of parts");
  for (std::size_t i = 0; i < content.size(); ++i) add_part(content.at(i), builder);
  return message;
}

void parse_tool_choice(RequestBody& body, ChatRequest& chat,
                       const std::function<std::string(const Field&)>& name_of) {
  if (!body["parallel_tool_calls"].boolean_or(true)) chat.output_options.one_call = true;
  const Field choice = body["tool_choice"];
  if (choice.is_object()) {
    const Field type = choice["type"];
    if (type.string() == "allowed_tools") {
      return allow_only(choice["allowed_tools"] ? choice["allowed_tools"] : choice, chat, name_of);
    }
    if (type.string() != "function" && type.string() != "custom" &&
        !has_tool(chat, type.string())) {
      type.expected(R"("function", "custom", "allowed_tools", or that of a tool in tools)");
    }
    require_call(chat, choice, name_of(choice));
  } else if (choice.is(R"("required")")) {
    require_call(chat, choice);
  } else if (choice.is(R"("none")")) {
    chat.output_options.calls = OutputOptions::Calls::none;
  } else if (choice && !choice.is(R"("auto")")) {
    choice.expected(R"("auto", "none", "required", or an object that names a tool)");
  }
}

void parse_answer_format(const Field& format, std::string_view inner_key,
                         OutputOptions& output_options) {
  if (!format) return;
  const Field type = format["type"];
  if (type.string() == "text") return;
  if (type.string() != "json_object" && type.string() != "json_schema") {
    type.expected(R"("text", "json_object" or "json_schema")");
  }
  // llama-server takes a schema beside either type.
  const Field holder = inner_key.empty() || !format[inner_key] ? format : format[inner_key];
  const Field schema = holder["schema"];
  holder.accept({"name"});
  const bool strict = holder["strict"].boolean_or(false);
  if (!output_options.answer_schema.empty()) {
    if (schema || output_options.unquoted_answer)
      format.refuse("is a second format for the answer; give one");
    return;
  }
  output_options.answer_schema = schema ? schema.object_text() : R"({"type": "object"})";
  output_options.strict_answer = strict;
}

void parse_reasoning(RequestBody& body, const Field& effort, ChatRequest& chat) {
  const Field reasoning = body["reasoning"];
  parse_effort(effort ? effort : reasoning["effort"], chat);
  // Clients that were written for OpenRouter, Qwen's service or DeepSeek's switch it so.
  const auto turn = [&](bool on) {
    chat.conversation.reasoning = on ? Reasoning::on : Reasoning::off;
  };
  for (const Field& flag : {reasoning["enabled"], body["enable_thinking"]}) {
    if (flag) turn(flag.boolean_or(true));
  }
  if (const Field thinking = body["thinking"]; thinking.is_object()) {
    turn(thinking["type"].string() != "disabled");
  }
  const Field budget = reasoning["max_tokens"];
  if (!budget) return;
  if (chat.conversation.reasoning == Reasoning::off) {
    return body.warn(budget.name() + " has no effect: reasoning is off");
  }
  chat.output_options.reasoning_budget = budget.integer(0, kLargestCount);
}

}  // namespace reprise::openai
