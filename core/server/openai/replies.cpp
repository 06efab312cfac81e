#include "core/server/openai/replies.hpp"

#include <fmt/format.h>

#include <ctime>
#include <map>

#include "core/server/openai/custom_tools.hpp"
#include "core/server/openai/logprobs.hpp"
#include "core/server/report_json.hpp"

namespace reprise::openai {
namespace {

std::string event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

/// What every choice and chunk of one response has in common.
struct ResponseHead {
  ReplyOptions options;
  const Tokenizer* tokenizer = nullptr;
  std::string id;
  std::string model;
  const char* whole_object = "";
  const char* chunk_object = "";
  std::int64_t created = std::time(nullptr);

  /// A response or a chunk, still without choices.
  Json envelope(const char* object) const {
    return {{"id", id},
            {"object", object},
            {"created", created},
            {"model", model},
            {"choices", Json::array()}};
  }

  Json chunk(Json choice) const {
    Json reply = envelope(chunk_object);
    reply["choices"].push_back(std::move(choice));
    return reply;
  }
};

/// What the choices of the two routes share. The head must outlive it.
class OpenAiChoice : public ChoiceEncoder {
 public:
  OpenAiChoice(const ResponseHead& head, std::size_t index) : head_(head), index_(index) {}

  void hold_scores(const std::vector<ScoredToken>& scores) override {
    scores_.insert(scores_.end(), scores.begin(), scores.end());
  }

  Json whole(const Answer& answer) {
    scores_ = answer.scores;
    return framed(whole_choice(answer), finish_reason(answer));
  }

  Json last_chunk(const Answer& answer) {
    return head_.chunk(framed(last_choice(), finish_reason(answer)));
  }

 protected:
  // These give a choice's members, but for its index and its finish reason.
  virtual Json whole_choice(const Answer& answer) = 0;
  /// That of its last chunk in a stream, which adds no text.
  virtual Json last_choice() = 0;

  std::string chunk(Json members) const {
    return event(dump_json(head_.chunk(framed(std::move(members), nullptr))));
  }

  std::vector<ScoredToken> take_scores() { return std::exchange(scores_, {}); }
  const ReplyOptions& options() const { return head_.options; }
  const Tokenizer& tokenizer() const { return *head_.tokenizer; }
  std::size_t index() const { return index_; }

 private:
  const char* finish_reason(const Answer& answer) const {
    if (answer.is_cut_off()) return "length";
    if (answer.finish != Finish::tool_calls) return "stop";
    return options().function_call ? "function_call" : "tool_calls";
  }

  Json framed(Json members, Json reason) const {
    Json choice = {{"index", index_}};
    for (const auto& member : members.items()) choice[member.key()] = std::move(member.value());
    choice["finish_reason"] = std::move(reason);
    return choice;
  }

  const ResponseHead& head_;
  std::size_t index_;
  std::vector<ScoredToken> scores_;  ///< Not yet sent.
};

class ChatCompletionChoice : public OpenAiChoice {
 public:
  using OpenAiChoice::OpenAiChoice;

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
    return {{"message", std::move(message)},
            {"logprobs", options().logprobs ? chat_logprobs(tokenizer(), take_scores()) : Json()}};
  }

  Json last_choice() override { return delta_choice(Json::object()); }

  std::string delta(const char* key, Json value) {
    return chunk(delta_choice({{key, std::move(value)}}));
  }

  Json delta_choice(Json change) {
    const std::vector<ScoredToken> scores = take_scores();
    return {{"delta", std::move(change)},
            {"logprobs", scores.empty() ? Json() : chat_logprobs(tokenizer(), scores)}};
  }

  std::optional<CustomInput> custom_;  ///< If the latest call is to a custom tool.
};

class CompletionChoice : public OpenAiChoice {
 public:
  using OpenAiChoice::OpenAiChoice;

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
    return {{"text", before + text}, {"logprobs", options().logprobs ? table_.take() : Json()}};
  }

  std::string echo() {
    if (options().echoes.empty()) return {};
    const std::vector<Token>& tokens = options().echoes.at(index() / options().choices_per_prompt);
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

/// A response whose choices are of the class `Choice`.
template <class Choice>
class OpenAiEncoder final : public EnvelopeEncoder {
 public:
  explicit OpenAiEncoder(ResponseHead head) : head_(std::move(head)) {}

  Choice& choice(std::size_t index) override {
    return open_.try_emplace(index, head_, index).first->second;
  }

  void gather_choice(const Answer& answer) override {
    gathered_[answer.choice] = choice(answer.choice).whole(answer);  // The list grows to there.
    open_.erase(answer.choice);
  }

  std::string stream_choice_end(const Answer& answer) override {
    const Json last = choice(answer.choice).last_chunk(answer);
    open_.erase(answer.choice);
    return event(dump_json(last));
  }

  std::string whole(const Answer& answer) override {
    gather_choice(answer);
    Json reply = with_usage(head_.envelope(head_.whole_object), answer);
    reply["choices"] = std::move(gathered_);
    return dump_json(reply);
  }

  std::string stream_end(const Answer& answer) override {
    std::string events;
    Json last = choice(answer.choice).last_chunk(answer);
    if (head_.options.usage_chunk) {
      events = event(dump_json(last));
      last["choices"].clear();
    }
    return events + event(dump_json(with_usage(std::move(last), answer))) + event("[DONE]");
  }

  std::string whole_failure(const Refusal& refusal) const override { return error_json(refusal); }
  std::string stream_failure(const Refusal& refusal) override { return event(error_json(refusal)); }
  std::string heartbeat() override { return kHeartbeatComment; }

 private:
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

  const ResponseHead head_;
  std::map<std::size_t, Choice> open_;
  Json gathered_ = Json::array();
};

const char* error_type(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

}  // namespace

std::shared_ptr<EnvelopeEncoder> chat_encoder(const ChatPipeline& pipeline, ReplyOptions options) {
  return std::make_shared<OpenAiEncoder<ChatCompletionChoice>>(
      ResponseHead{std::move(options), &pipeline.tokenizer(), new_id("chatcmpl-"),
                   pipeline.model().name, "chat.completion", "chat.completion.chunk"});
}

std::shared_ptr<EnvelopeEncoder> completion_encoder(const ChatPipeline& pipeline,
                                                    ReplyOptions options) {
  return std::make_shared<OpenAiEncoder<CompletionChoice>>(
      ResponseHead{std::move(options), &pipeline.tokenizer(), new_id("cmpl-"),
                   pipeline.model().name, "text_completion", "text_completion"});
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
