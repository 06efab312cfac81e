#include "core/server/common_fields.hpp"
#include "core/server/openai/shared_fields.hpp"
#include "core/server/responses/responses.hpp"

namespace reprise::responses {
namespace {

class InputReader {
 public:
  InputReader(RequestBody& body, PictureReader& pictures, std::vector<Message>& messages)
      : body_(body), pictures_(pictures), messages_(messages), stored_(messages.size()) {}

  void add(const Field& item) {
    if (!item.is_object()) item.expected("an object");
    const Field type = item["type"];
    const std::string name = type ? type.string() : "message";
    item.accept({"id", "status", "phase"});
    if (name == "message") {
      add_message(item);
    } else if (name == "reasoning") {
      add_reasoning(item);
    } else if (name == "function_call" || name == "custom_tool_call") {
      add_call(item, name == "custom_tool_call");
    } else if (name == "function_call_output" || name == "custom_tool_call_output") {
      item.accept({"name", "namespace"});
      messages_.push_back(read(Role::tool, item["output"]));
      messages_.back().tool_call_id = item["call_id"].string();
    } else if (name == "item_reference") {
      type.refuse(R"(is "item_reference"; send the item itself, or use previous_response_id)");
    } else {
      warn_of_unknown(body_, type);
      item.accept_members();
    }
  }

 private:
  Message read(Role role, const Field& content) {
    return openai::parse_content(body_, role, content, pictures_);
  }

  /// The message that the items of the present reply go into.
  Message& reply() {
    if (messages_.size() == stored_ || messages_.back().role != Role::assistant) {
      messages_.push_back({Role::assistant});
    }
    return messages_.back();
  }

  static void append(std::string& to, const std::string& text) {
    to += to.empty() || text.empty() ? text : "\n" + text;
  }

  void add_message(const Field& item) {
    Message message = read(openai::parse_role(item["role"]), item["content"]);
    if (message.role == Role::assistant) {
      reply().content += message.content;
    } else {
      messages_.push_back(std::move(message));
    }
  }

  void add_reasoning(const Field& item) {
    const std::string summary = read(Role::assistant, item["summary"]).content;
    const std::string text = read(Role::assistant, item["content"]).content;
    append(reply().reasoning, text.empty() ? summary : text);
  }

  void add_call(const Field& item, bool custom) {
    item.accept({"parsed_arguments"});
    ToolCall call{item["call_id"].string(), model_name(item),
                  custom ? custom_arguments(item["input"].string()) : item["arguments"].string()};
    // What was written of such a call is in the reply's text too.
    if (!item["status"].is(R"("incomplete")")) reply().tool_calls.push_back(std::move(call));
  }

  RequestBody& body_;
  PictureReader& pictures_;
  std::vector<Message>& messages_;
  const std::size_t stored_;  ///< These belong to earlier responses, and must stay as they are.
};

}  // namespace

void parse_input(RequestBody& body, PictureReader& pictures, std::vector<Message>& messages) {
  const Field input = body["input"];
  if (input.is_string()) return messages.push_back({Role::user, input.string()});
  if (input && !input.is_array()) input.expected("a string or an array of items");
  InputReader reader(body, pictures, messages);
  for (std::size_t i = 0; i < input.size(); ++i) reader.add(input.at(i));
  if (messages.empty()) input.expected("a string or an array of at least one message");
}

}  // namespace reprise::responses
