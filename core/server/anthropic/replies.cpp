#include "core/server/anthropic/messages.hpp"
#include "core/server/report_json.hpp"

namespace reprise::anthropic {
namespace {

/// Some clients drop thinking that has none. It proves nothing, and is never checked.
constexpr const char* kSignature = "reprise";
/// Claude Code gives up after ten minutes of pings, but not while a block has deltas, even empty
/// ones. A shorter wait should not leave an empty block in the message.
constexpr int kPingsBeforeBlock = 12;

Json text_block(const std::string& text) { return {{"type", "text"}, {"text", text}}; }

Json thinking_block(const std::string& text, const char* signature) {
  return {{"type", "thinking"}, {"thinking", text}, {"signature", signature}};
}

Json call_block(const std::string& name, Json input) {
  return {
      {"type", "tool_use"}, {"id", new_id("toolu_")}, {"name", name}, {"input", std::move(input)}};
}

/// The three kinds of input are disjoint, and writing to the cache costs nothing extra.
Json usage_json(std::size_t read, std::uint32_t reused, std::uint32_t written) {
  return {{"input_tokens", read},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", reused},
          {"output_tokens", written}};
}

Json costs_json(const ReplyEnd& end) {
  return {{"usage",
           usage_json(end.prompt_tokens - end.report.reused, end.report.reused, end.reply_tokens)},
          {"reprise", report_json(end.report)}};
}

const char* stop_reason(Finish finish) {
  switch (finish) {
    case Finish::stop_string:
      return "stop_sequence";
    case Finish::tool_calls:
      return "tool_use";
    case Finish::token_limit:
      return "max_tokens";
    case Finish::context_full:
      return "model_context_window_exceeded";
    case Finish::end_of_turn:
      break;
  }
  return "end_turn";
}

Json stop_json(const Answer& answer) {
  return {{"stop_reason", stop_reason(answer.finish)},
          {"stop_sequence", answer.finish == Finish::stop_string ? Json(answer.end.stop) : Json()}};
}

const char* error_type(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 404) return "not_found_error";
  if (status == 413) return "request_too_large";
  if (status == 429) return "rate_limit_error";
  if (status == 503) return "overloaded_error";
  return status >= 500 ? "api_error" : "invalid_request_error";
}

Json error_object(const Refusal& refusal) {
  return {{"type", "error"},
          {"error", {{"type", error_type(refusal.status)}, {"message", refusal.message}}}};
}

std::string ping() { return named_event({{"type", "ping"}}); }

class MessageEncoder : public ResponseEncoder {
 public:
  MessageEncoder(std::string model, bool may_think)
      : model_(std::move(model)), may_think_(may_think) {}

  std::string whole(const Answer& answer) override {
    const ParsedReply& reply = answer.reply;
    Json message = empty_message();
    Json& blocks = message["content"];
    if (!reply.reasoning.empty()) blocks.push_back(thinking_block(reply.reasoning, kSignature));
    if (!reply.content.empty()) blocks.push_back(text_block(reply.content));
    for (const ToolCall& call : reply.calls) {
      blocks.push_back(call_block(call.name, parse_json(call.arguments, "a call's arguments")));
    }
    message.update(stop_json(answer));
    message.update(costs_json(answer.end));
    return dump_json(message);
  }

  std::string whole_failure(const Refusal& refusal) const override { return error_json(refusal); }

  /// What is cached is not known yet; the last events put the counts right.
  std::string stream_start(std::size_t prompt_tokens) override {
    Json message = empty_message();
    message["usage"] = usage_json(prompt_tokens, 0, 0);
    return named_event({{"type", "message_start"}, {"message", std::move(message)}});
  }

  std::string heartbeat() override {
    std::string events = ping();
    if (open_ == Block::none && ++pings_ >= kPingsBeforeBlock) {
      events += enter(may_think_ && blocks_ == 0 ? Block::thinking : Block::text);
    }
    return open_ == Block::none ? events : events + more("");
  }

  std::string stream_part(const ReplyPart& part) override {
    std::string events;
    switch (part.kind) {
      case ReplyPart::Kind::reasoning:
        events = enter(Block::thinking);
        break;
      case ReplyPart::Kind::content:
        events = enter(Block::text);
        break;
      case ReplyPart::Kind::call_start:
        return start(Block::call, call_block(part.text, Json::object()));
      case ReplyPart::Kind::call_arguments:
        break;
      case ReplyPart::Kind::call_end:
        return stop();
      case ReplyPart::Kind::call_abandoned:
        open_ = Block::none;  // Clients run a call once its block stops, so this one never does.
        return {};
    }
    return events + more(part.text);
  }

  std::string stream_end(const Answer& answer) override {
    Json change = {{"type", "message_delta"}, {"delta", stop_json(answer)}};
    Json last = {{"type", "message_stop"}};
    change.update(costs_json(answer.end));
    last.update(costs_json(answer.end));
    return stop() + named_event(change) + named_event(last);
  }

  std::string stream_failure(const Refusal& refusal) override {
    return named_event(error_object(refusal));
  }

 private:
  enum class Block { none, thinking, text, call };

  Json empty_message() const {
    return {{"id", id_},
            {"type", "message"},
            {"role", "assistant"},
            {"model", model_},
            {"content", Json::array()},
            {"stop_reason", nullptr},
            {"stop_sequence", nullptr}};
  }

  std::string enter(Block block) {
    if (open_ == block) return {};
    return start(block, block == Block::text ? text_block("") : thinking_block("", ""));
  }

  std::string start(Block block, Json content) {
    const std::string events = stop();
    open_ = block;
    pings_ = 0;
    return events + named_event({{"type", "content_block_start"},
                                 {"index", blocks_++},
                                 {"content_block", std::move(content)}});
  }

  std::string more(const std::string& text) const {
    if (open_ == Block::thinking) return delta("thinking_delta", "thinking", text);
    if (open_ == Block::text) return delta("text_delta", "text", text);
    return delta("input_json_delta", "partial_json", text);
  }

  std::string delta(const char* type, const char* key, const std::string& text) const {
    return named_event({{"type", "content_block_delta"},
                        {"index", blocks_ - 1},
                        {"delta", {{"type", type}, {key, text}}}});
  }

  std::string stop() {
    const Block block = std::exchange(open_, Block::none);
    if (block == Block::none) return {};
    return (block == Block::thinking ? delta("signature_delta", "signature", kSignature) : "") +
           named_event({{"type", "content_block_stop"}, {"index", blocks_ - 1}});
  }

  std::string id_ = new_id("msg_");
  std::string model_;
  bool may_think_;
  Block open_ = Block::none;
  int blocks_ = 0;
  int pings_ = 0;  ///< Since the last block.
};

}  // namespace

std::shared_ptr<ResponseEncoder> message_encoder(const ModelInfo& model, bool may_think) {
  return std::make_shared<MessageEncoder>(model.name, may_think);
}

StreamShape stream_shape(const ModelInfo& /*model*/) {
  return {ping, [](const Refusal& refusal) { return named_event(error_object(refusal)); }};
}

std::string error_json(const Refusal& refusal) { return dump_json(error_object(refusal)); }

}  // namespace reprise::anthropic
