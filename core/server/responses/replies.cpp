#include <ctime>

#include "core/server/openai/replies.hpp"
#include "core/server/report_json.hpp"
#include "core/server/responses/items.hpp"
#include "core/server/responses/responses.hpp"

namespace reprise::responses {
namespace {

Json usage_json(const Answer& answer) {
  const ReplyEnd& end = answer.end;
  return {
      {"input_tokens", end.prompt_tokens},
      {"input_tokens_details", {{"cached_tokens", end.report.reused}, {"cache_write_tokens", 0}}},
      {"output_tokens", end.reply_tokens},
      {"output_tokens_details", {{"reasoning_tokens", answer.reasoning_tokens}}},
      {"total_tokens", end.prompt_tokens + end.reply_tokens}};
}

class ResponsesEncoder : public ResponseEncoder {
 public:
  ResponsesEncoder(const std::string& model, ResponseOptions options)
      : running_({{"id", options.id},
                  {"object", "response"},
                  {"created_at", std::time(nullptr)},
                  {"model", model},
                  {"status", "in_progress"},
                  {"error", nullptr},
                  {"incomplete_details", nullptr},
                  {"output", Json::array()}}),
        output_(std::move(options.tools)),
        store_(std::move(options.store)) {
    running_.update(parse_json(options.repeated, "the request's settings"));
  }

  std::string whole(const Answer& answer) override {
    using Kind = ReplyPart::Kind;
    const ParsedReply& reply = answer.reply;
    if (!reply.reasoning.empty()) output_.add({Kind::reasoning, reply.reasoning});
    if (!reply.content.empty()) output_.add({Kind::content, reply.content});
    for (const ToolCall& call : reply.calls) {
      output_.add({Kind::call_start, call.name});
      output_.add({Kind::call_arguments, call.arguments});
      output_.add({Kind::call_end});
    }
    return dump_json(conclude(answer));
  }

  std::string whole_failure(const Refusal& refusal) const override {
    return openai::error_json(refusal);
  }

  std::string stream_start(std::size_t /*prompt_tokens*/) override { return heartbeat(); }

  /// Codex counts only events. The tools and the instructions are tens of kilobytes, and were in
  /// the first.
  std::string heartbeat() override {
    const std::string first = opening();
    Json response = running_;
    response["tools"] = Json::array();
    response["instructions"] = nullptr;
    return first + event({{"type", "response.in_progress"}, {"response", std::move(response)}});
  }

  std::string stream_part(const ReplyPart& part) override {
    output_.add(part);
    return item_events();
  }

  std::string stream_end(const Answer& answer) override {
    const Json response = conclude(answer);
    const std::string events = item_events();
    return events + event({{"type", "response." + response["status"].get<std::string>()},
                           {"response", response},
                           {"reprise", response["reprise"]}});
  }

  std::string stream_failure(const Refusal& refusal) override {
    const std::string first = opening();
    // Clients try again after the second.
    const char* kind = refusal.status < 500 ? "invalid_prompt" : "server_error";
    Json response = running_;
    response["status"] = "failed";
    response["error"] = {{"code", refusal.code.empty() ? kind : refusal.code},
                         {"message", refusal.message}};
    return first + event({{"type", "response.failed"}, {"response", std::move(response)}});
  }

 private:
  /// The event that every stream starts with, unless it has been sent.
  std::string opening() {
    return events_ == 0 ? event({{"type", "response.created"}, {"response", running_}}) : "";
  }

  Json conclude(const Answer& answer) {
    const char* status = answer.is_cut_off() ? "incomplete" : "completed";
    output_.finish(status);
    Report report = answer.end.report;
    if (store_ && !keep(answer.reply)) {
      report.warnings.emplace_back(
          "store has no effect: the conversation is too large; send the whole history in input");
    }
    Json response = running_;
    response["status"] = status;
    if (answer.is_cut_off()) response["incomplete_details"]["reason"] = "max_output_tokens";
    response["output"] = output_.items();
    response["usage"] = usage_json(answer);
    response["reprise"] = report_json(report);
    return response;
  }

  bool keep(const ParsedReply& reply) const {
    Message message{Role::assistant, reply.content, reply.reasoning};
    ReplyItems parts;
    for (const Json& item : output_.items()) {
      Message& part = parts.emplace_back(item.at("id"), Message{Role::assistant}).second;
      if (!item.contains("call_id")) {
        (item.at("type") == "reasoning" ? part.reasoning : part.content) =
            item.at("content").at(0).at("text");
      } else if (item.at("status") == "completed") {
        part.tool_calls = {reply.calls.at(message.tool_calls.size())};
        part.tool_calls.front().id = item.at("call_id");
        message.tool_calls.push_back(part.tool_calls.front());
      }
    }
    return store_(std::move(message), std::move(parts));
  }

  std::string event(Json data) {
    data["sequence_number"] = events_++;
    return named_event(data);
  }

  std::string item_events() {
    std::string events;
    for (Json& data : output_.take_events()) events += event(std::move(data));
    return events;
  }

  Json running_;  ///< The response before it has any output.
  OutputItems output_;
  decltype(ResponseOptions::store) store_;
  std::uint64_t events_ = 0;
};

}  // namespace

std::shared_ptr<ResponseEncoder> response_encoder(const ModelInfo& model, ResponseOptions options) {
  return std::make_shared<ResponsesEncoder>(model.name, std::move(options));
}

}  // namespace reprise::responses
