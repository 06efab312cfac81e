#include <fmt/format.h>

#include <set>

#include "core/lib/base/strings.hpp"
#include "core/server/common_fields.hpp"
#include "core/server/openai/custom_tools.hpp"
#include "core/server/openai/shared_fields.hpp"
#include "core/server/responses/builtin_tools.hpp"
#include "core/server/responses/responses.hpp"

namespace reprise::responses {
namespace {

class InputReader {
 public:
  InputReader(ContentReader& reader, ResponseStore& store, const Partition& partition, Input& input)
      : reader_(reader),
        store_(store),
        partition_(partition),
        input_(input),
        messages_(input.messages),
        stored_(messages_.size()) {}

  void add(const Field& item) {
    if (!item.is_object()) item.expected("an object");
    const Field type = item["type"];
    const std::string name = type                          ? type.string()
                             : item["role"] || !item["id"] ? "message"
                                                           : "item_reference";
    item.accept({"id", "status", "phase"});
    if (name == "message") {
      add_message(item);
    } else if (name == "reasoning") {
      add_reasoning(item);
    } else if (name == "function_call" || name == "custom_tool_call") {
      add_call(item, name == "custom_tool_call");
    } else if (name == "function_call_output" || name == "custom_tool_call_output") {
      item.accept({"name", "namespace"});
      add_result(item, read(Role::tool, item["output"]));
    } else if (name == "item_reference") {
      add_stored_item(item["id"]);
    } else if (name == "additional_tools" || name == "tool_search_output") {
      add_tools(item, name == "tool_search_output");
    } else if (const std::optional<ToolCall> call = read_builtin_call(item)) {
      reply().tool_calls.push_back(*call);
    } else if (const std::optional<std::string> text = read_builtin_result(item)) {
      add_result(item, {Role::tool, *text});
    } else {
      warn_of_unknown(reader_.body, type);
      item.accept_members();
    }
  }

 private:
  Message read(Role role, const Field& content) {
    return openai::parse_content(role, content, reader_);
  }

  void add_result(const Field& item, Message result) {
    // The result of local_shell has its call's id as its own.
    const bool has_own = item["call_id"] || !item["type"].is(R"("local_shell_call_output")");
    result.tool_call_id = item[has_own ? "call_id" : "id"].string_or_empty();
    messages_.push_back(std::move(result));
  }

  void add_stored_item(const Field& id) {
    // So a small body can bring in no more than the store holds.
    if (!referred_.insert(id.string()).second) id.refuse("names an item twice; remove one");
    const std::optional<Message> part = store_.find_item(partition_, id.string());
    if (!part) {
      id.refuse(
          fmt::format("is {}, which is not known: items are kept in memory for a while, unless "
                      "store is false; send the item itself",
                      quote(id.string())));
    }
    append(reply().reasoning, part->reasoning);
    reply().content += part->content;
    std::ranges::copy(part->tool_calls, std::back_inserter(reply().tool_calls));
  }

  void add_tools(const Field& item, bool is_result) {
    item.accept({"role"});
    const std::vector<std::string> names = model_names(item["tools"]);
    if (!names.empty()) input_.loaded_tools.push_back(item["tools"].text());
    if (!is_result || item["execution"].is(R"("server")")) return;
    add_result(item, {Role::tool, names.empty() ? "No tool was found."
                                                : "These tools can now be called: " + join(names)});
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
    ToolCall call{
        item["call_id"].string(), model_name(item),
        custom ? openai::custom_arguments(item["input"].string()) : item["arguments"].string()};
    // What was written of such a call is in the reply's text too.
    if (!item["status"].is(R"("incomplete")")) reply().tool_calls.push_back(std::move(call));
  }

  std::set<std::string> referred_;
  ContentReader& reader_;
  ResponseStore& store_;
  const Partition& partition_;
  Input& input_;
  std::vector<Message>& messages_;
  const std::size_t stored_;  ///< These belong to earlier responses, and must stay as they are.
};

}  // namespace

void parse_input(RequestBody& body, const ReadPicture& pictures, ResponseStore& store,
                 const Partition& partition, Input& input) {
  const Field items = body["input"];
  if (items.is_string()) return input.messages.push_back({Role::user, items.string()});
  if (items && !items.is_array()) items.expected("a string or an array of items");
  ContentReader contents{body, pictures};
  InputReader reader(contents, store, partition, input);
  for (std::size_t i = 0; i < items.size(); ++i) reader.add(items.at(i));
  if (input.messages.empty()) items.expected("a string or an array of at least one message");
  contents.finish(input.messages);
}

}  // namespace reprise::responses
