// A response's output items, and the events that tell of them. A part of replies.cpp.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "core/server/generation.hpp"
#include "core/server/openai/custom_tools.hpp"
#include "core/server/responses/builtin_tools.hpp"
#include "core/server/responses/tools.hpp"

namespace reprise::responses {

class OutputItems {
 public:
  explicit OutputItems(ClientTools tools) : tools_(std::move(tools)) {}

  void add(const ReplyPart& part) {
    if (builtin_) return add_to_builtin(part);
    switch (part.kind) {
      case ReplyPart::Kind::reasoning:
      case ReplyPart::Kind::content:
        enter_text(part.kind == ReplyPart::Kind::content ? Kind::message : Kind::reasoning);
        return more(part.text);
      case ReplyPart::Kind::call_start:
        return start_call(part.text);
      case ReplyPart::Kind::call_arguments:
        return more(open_ == Kind::custom ? input_.read(part.text) : part.text);
      case ReplyPart::Kind::call_end:
        return finish("completed");
      case ReplyPart::Kind::call_abandoned:
        // Codex runs every call that is done, whatever its status, so no event tells of this.
        return settle("incomplete");
    }
  }

  /// Ends the open item, if there is one.
  void finish(const char* status) {
    if (open_ == Kind::none) return;
    if (open_ == Kind::custom) text_ = input_.whole();
    text_event(".done", text_key(), text_);
    if (is_text()) part_event("response.content_part.done");
    settle(status);
    item_event("response.output_item.done");
  }

  const Json& items() const { return items_; }
  /// Those since the last call, still without their numbers.
  std::vector<Json> take_events() { return std::exchange(events_, {}); }

 private:
  enum class Kind { none, reasoning, message, function, custom };

  bool is_text() const { return open_ == Kind::reasoning || open_ == Kind::message; }

  const char* text_key() const {
    if (is_text()) return "text";
    return open_ == Kind::custom ? "input" : "arguments";
  }

  const char* event_stem() const {
    if (open_ == Kind::reasoning) return "response.reasoning_text";
    if (open_ == Kind::message) return "response.output_text";
    return open_ == Kind::custom ? "response.custom_tool_call_input"
                                 : "response.function_call_arguments";
  }

  void enter_text(Kind kind) {
    if (open_ == kind) return;
    Json item = {{"type", "reasoning"}, {"id", new_id("rs_")}, {"summary", Json::array()}};
    if (kind == Kind::message) {
      item = {{"type", "message"}, {"id", new_id("msg_")}, {"role", "assistant"}};
    }
    item["content"] = Json::array();
    start(kind, std::move(item));
    part_event("response.content_part.added");
  }

  void start_call(const std::string& name) {
    const auto known = tools_.find(name);
    const ClientTool tool = known != tools_.end() ? known->second : ClientTool{name};
    if (tool.kind == ClientTool::Kind::builtin) {
      builtin_ = {.name = tool.name};
      return;
    }
    const bool custom = tool.kind == ClientTool::Kind::custom;
    Json item = {{"type", custom ? "custom_tool_call" : "function_call"},
                 {"id", new_id(custom ? "ctc_" : "fc_")},
                 {"call_id", new_id("call_")},
                 {"name", tool.name},
                 {custom ? "input" : "arguments", ""}};
    if (!tool.space.empty()) item["namespace"] = tool.space;
    start(custom ? Kind::custom : Kind::function, std::move(item));
    input_ = {};
  }

  void add_to_builtin(const ReplyPart& part) {
    builtin_->arguments += part.text;
    if (part.kind == ReplyPart::Kind::call_arguments) return;
    const ToolCall call = *std::exchange(builtin_, {});
    if (part.kind != ReplyPart::Kind::call_end) return;
    Json item = builtin_call_item(call.name, call.arguments);
    item.update(Json{{"id", new_id("tc_")}, {"call_id", new_id("call_")}});
    start(Kind::none, std::move(item));
    items_.back()["status"] = "completed";
    item_event("response.output_item.done");
  }

  void start(Kind kind, Json item) {
    finish("completed");
    open_ = kind;
    text_.clear();
    item["status"] = "in_progress";
    items_.push_back(std::move(item));
    item_event("response.output_item.added");
  }

  void more(const std::string& text) {
    text_ += text;
    if (!text.empty()) text_event(".delta", "delta", text);
  }

  void settle(const char* status) {
    Json& item = items_.back();
    item["status"] = status;
    if (is_text()) {
      item["content"].push_back(text_part());
    } else {
      item[text_key()] = text_;
    }
    open_ = Kind::none;
  }

  Json text_part() const {
    if (open_ == Kind::reasoning) return {{"type", "reasoning_text"}, {"text", text_}};
    return {{"type", "output_text"}, {"text", text_}, {"annotations", Json::array()}};
  }

  void item_event(const char* type) {
    events_.push_back(
        {{"type", type}, {"output_index", items_.size() - 1}, {"item", items_.back()}});
  }

  Json& inner_event(const std::string& type) {
    events_.push_back(
        {{"type", type}, {"item_id", items_.back()["id"]}, {"output_index", items_.size() - 1}});
    if (is_text()) events_.back()["content_index"] = 0;
    return events_.back();
  }

  void part_event(const char* type) { inner_event(type)["part"] = text_part(); }

  void text_event(const char* ending, const char* key, const std::string& text) {
    Json& event = inner_event(std::string(event_stem()) + ending);
    event[key] = text;
    if (open_ == Kind::message) event["logprobs"] = Json::array();
  }

  ClientTools tools_;
  Json items_ = Json::array();
  std::vector<Json> events_;
  Kind open_ = Kind::none;  ///< That of the last item, until it ends.
  std::string text_;
  openai::CustomInput input_;
  /// A call to a builtin tool. Its item has no events for parts, so it is made once it is whole.
  std::optional<ToolCall> builtin_;
};

}  // namespace reprise::responses
