#include "core/server/openai/replies.hpp"

#include <fmt/core.h>

#include <ctime>

#include "core/server/openai/custom_tools.hpp"
#include "core/server/openai/logprobs.hpp"
#include "core/server/report_json.hpp"

namespace reprise::openai {
namespace {

std::string event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

/// What the two routes share: all but the inside of their one choice.
class OpenAiEncoder : public ResponseEncoder {
 public:
  struct Names {
    const char* id_prefix;
    const char* whole;
    const char* chunk;
  };

  OpenAiEncoder(const ChatPipeline& pipeline, ReplyOptions options, Names names)
      : options_(std::move(options)),
        tokenizer_(&pipeline.tokenizer()),
        names_(names),
        id_(new_id(names.id_prefix)),
        model_(pipeline.model().name) {}

  std::string whole(const Answer& answer) override {
    scores_ = answer.scores;
    return dump_json(with_usage(envelope(names_.whole, whole_choice(answer), &answer), answer));
  }

  std::string whole_failure(const Refusal& refusal) const override { return error_json(refusal); }
  std::string heartbeat() override { return kHeartbeatComment; }
  std::string stream_failure(const Refusal& refusal) override { return event(error_json(refusal)); }

  void hold_scores(const std::vector<ScoredToken>& scores) override {
    scores_.insert(scores_.end(), scores.begin(), scores.end());
  }

  std::string stream_end(const Answer& answer) override {
    std::string events;
    Json last = envelope(names_.chunk, last_choice(), &answer);
    if (options_.usage_chunk) {
      events = event(dump_json(last));
      last["choices"].clear();
    }
    return events + event(dump_json(with_usage(std::move(last), answer))) + event("[DONE]");
  }

 protected:
  virtual Json whole_choice(const Answer& answer) = 0;
  /// That of a stream's last chunk, which adds no text.
  virtual Json last_choice() = 0;

  std::string chunk(Json choice) const {
    return event(dump_json(envelope(names_.chunk, std::move(choice), nullptr)));
  }

  std::vector<ScoredToken> take_scores() { return std::exchange(scores_, {}); }
  const ReplyOptions& options() const { return options_; }
  const Tokenizer& tokenizer() const { return *tokenizer_; }

 private:
  const char* finish_reason(const Answer& answer) const {
    if (answer.is_cut_off()) return "length";
    if (answer.finish != Finish::tool_calls) return "stop";
    return options_.function_call ? "function_call" : "tool_calls";
  }

  Json envelope(const char* object, Json choice, const Answer* answer) const {
    choice["finish_reason"] = answer != nullptr ? Json(finish_reason(*answer)) : Json();
    Json reply = {{"id", id_}, {"object", object}, {"created", created_}, {"model", model_}};
    reply["choices"].push_back(std::move(choice));
    return reply;
  }

  static Json with_usage(Json reply, const Answer& answer) {
    const ReplyEnd& end = answer.end;
    reply["usage"] = {
        {"prompt_tokens", end.prompt_tokens},
        {"completion_tokens", end.reply_tokens},
        {"total_tokens", end.prompt_tokens + end.reply_tokens},
        {"prompt_tokens_details", {{"cached_tokens", end.report.reused}}},
        {"completion_tokens_details", {{"reasoning_tokens", answer.reasoning_tokens}}}};
    reply["reprise"] = report_json(end.report);
    return reply;
  }

  ReplyOptions options_;
  const Tokenizer* tokenizer_;
  Names names_;
  std::vector<ScoredToken> scores_;  ///< Not yet sent.
  std::string id_;
  std::string model_;
  std::int64_t created_ = std::time(nullptr);
};

class ChatCompletionEncoder : public OpenAiEncoder {
 public:
  using OpenAiEncoder::OpenAiEncoder;

  std::string stream_start(std::size_t /*prompt_tokens*/) override {
    return chunk(delta_choice({{"role", "assistant"}, {"content", ""}}));
  }

  std::string stream_part(const ReplyPart& part) override {
    using Kind = ReplyPart::Kind;
    const std::string rest = part.kind == Kind::call_end && custom_ ? custom_->rest() : "";
    if ((part.kind == Kind::call_end && rest.empty()) || part.kind == Kind::call_abandoned)
      return {};
    if (part.kind == Kind::reasoning) {
      return options().shows_reasoning ? delta("reasoning_content", part.text) : "";
    }
    if (part.kind == Kind::content) return delta("content", part.text);
    Json call = {{"index", part.call}};
    if (part.kind == Kind::call_start) {
      begin_call(part.text);
      call.update(tool_call(part.text, ""));
    } else if (custom_) {
      call["custom"]["input"] = custom_->read(part.text) + rest;
    } else {
      call["function"]["arguments"] = part.text;
    }
    if (options().function_call) return delta("function_call", std::move(call["function"]));
    return delta("tool_calls", Json::array({std::move(call)}));
  }

 private:
  void begin_call(const std::string& name) {
    custom_.reset();
    if (options().custom_tools.contains(name)) custom_.emplace();
  }

  Json tool_call(const std::string& name, const std::string& text) const {
    const char* type = custom_ ? "custom" : "function";
    return {{"id", new_id("call_")},
            {"type", type},
            {type, {{"name", name}, {custom_ ? "input" : "arguments", text}}}};
  }

  Json whole_choice(const Answer& answer) override {
    const ParsedReply& reply = answer.reply;
    Json message = {{"role", "assistant"}, {"content", reply.content}};
    if (reply.content.empty() && !reply.calls.empty()) message["content"] = nullptr;
    if (!reply.reasoning.empty() && options().shows_reasoning)
      message["reasoning_content"] = reply.reasoning;
    for (const ToolCall& call : reply.calls) {
      begin_call(call.name);
      if (custom_) custom_->read(call.arguments);
      Json whole = tool_call(call.name, custom_ ? custom_->whole() : call.arguments);
      if (options().function_call) {
        message["function_call"] = std::move(whole["function"]);
      } else {
        message["tool_calls"].push_back(std::move(whole));
      }
    }
    return {{"index", 0},
            {"message", std::move(message)},
            {"logprobs", options().logprobs ? chat_logprobs(tokenizer(), take_scores()) : Json()}};
  }

  Json last_choice() override { return delta_choice(Json::object()); }

  std::string delta(const char* key, Json value) {
    return chunk(delta_choice({{key, std::move(value)}}));
  }

  Json delta_choice(Json change) {
    const std::vector<ScoredToken> scores = take_scores();
    return {{"index", 0},
            {"delta", std::move(change)},
            {"logprobs", scores.empty() ? Json() : chat_logprobs(tokenizer(), scores)}};
  }

  std::optional<CustomInput> custom_;  ///< If the latest call is to a custom tool.
};

class CompletionEncoder : public OpenAiEncoder {
 public:
  using OpenAiEncoder::OpenAiEncoder;

  void set_prompt_scores(const PromptScores& scores) override { prompt_scores_ = scores.tokens; }
  std::string stream_start(std::size_t /*prompt_tokens*/) override { return {}; }
  std::string stream_part(const ReplyPart& part) override { return chunk(text_choice(part.text)); }

 private:
  Json whole_choice(const Answer& answer) override { return text_choice(answer.reply.content); }
  Json last_choice() override { return text_choice(""); }

  Json text_choice(const std::string& text) {
    const std::string before = std::exchange(echoed_, true) ? "" : echo();
    for (const ScoredToken& scored : take_scores()) {
      table_.add(scored, !tokenizer().is_control(scored.chosen.token));
    }
    return {{"index", 0},
            {"text", before + text},
            {"logprobs", options().logprobs ? table_.take() : Json()}};
  }

  std::string echo() {
    const std::vector<Token>& tokens = options().echo;
    std::string text;
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      text += tokenizer().piece(tokens[i]);
      if (!options().logprobs) continue;
      // Both lists end at the prompt's end; only its very first token has no score.
      const std::size_t from_end = tokens.size() - i;
      if (from_end > prompt_scores_.size()) {
        table_.add_unscored(tokens[i]);
      } else {
        table_.add(prompt_scores_[prompt_scores_.size() - from_end], true);
      }
    }
    return text;
  }

  LogprobTable table_{tokenizer()};
  std::vector<ScoredToken> prompt_scores_;
  bool echoed_ = false;
};

const char* error_type(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

}  // namespace

std::shared_ptr<ResponseEncoder> chat_encoder(const ChatPipeline& pipeline, ReplyOptions options) {
  const OpenAiEncoder::Names names{"chatcmpl-", "chat.completion", "chat.completion.chunk"};
  return std::make_shared<ChatCompletionEncoder>(pipeline, std::move(options), names);
}

std::shared_ptr<ResponseEncoder> completion_encoder(const ChatPipeline& pipeline,
                                                    ReplyOptions options) {
  const OpenAiEncoder::Names names{"cmpl-", "text_completion", "text_completion"};
  return std::make_shared<CompletionEncoder>(pipeline, std::move(options), names);
}

StreamShape stream_shape(const ModelInfo& /*model*/) {
  return {[] { return kHeartbeatComment; },
          [](const Refusal& refusal) { return event(error_json(refusal)); }};
}

std::string error_json(const Refusal& refusal) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  return dump_json({{"error",
                     {{"message", refusal.message},
                      {"type", error_type(refusal.status)},
                      {"param", or_null(refusal.field)},
                      {"code", or_null(refusal.code)}}}});
}

}  // namespace reprise::openai
