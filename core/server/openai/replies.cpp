#include "core/server/openai/replies.hpp"

#include <fmt/core.h>

#include <ctime>

#include "core/server/openai/logprobs.hpp"
#include "core/server/prompt.hpp"
#include "core/server/report_json.hpp"

namespace reprise::openai {
namespace {

std::string event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

/// What the two routes share: all but the inside of their one choice.
class Format : public ReplyFormat {
 public:
  struct Names {
    const char* id_prefix;
    const char* whole;
    const char* chunk;
  };

  Format(const Service& service, ReplyOptions options, Names names)
      : options_(std::move(options)),
        tokenizer_(service.tokenizer),
        names_(names),
        id_(fmt::format("{}-{:016x}{:016x}", names.id_prefix, random_bits(), random_bits())),
        model_(service.name) {}

  std::string whole(const ReplyText& reply, const ReplyEnd& end) override {
    return dump_json(with_usage(envelope(names_.whole, whole_choice(reply), &end), end));
  }

  std::string whole_failure(const Refusal& refusal) const override { return error_json(refusal); }
  std::string heartbeat() const override { return ": heartbeat\n\n"; }
  std::string stream_text(const ReplyText& text) override { return chunk(chunk_choice(text)); }
  std::string stream_failure(const Refusal& refusal) override { return event(error_json(refusal)); }

  std::string stream_end(const ReplyEnd& end) override {
    std::string events;
    Json last = envelope(names_.chunk, chunk_choice({}), &end);
    if (options_.usage_chunk) {
      events = event(dump_json(last));
      last["choices"].clear();
    }
    return events + event(dump_json(with_usage(std::move(last), end))) + event("[DONE]");
  }

 protected:
  virtual Json whole_choice(const ReplyText& reply) = 0;
  virtual Json chunk_choice(const ReplyText& text) = 0;

  std::string chunk(Json choice) const {
    return event(dump_json(envelope(names_.chunk, std::move(choice), nullptr)));
  }

  const ReplyOptions& options() const { return options_; }
  const Tokenizer& tokenizer() const { return *tokenizer_; }

 private:
  Json envelope(const char* object, Json choice, const ReplyEnd* end) const {
    choice["finish_reason"] = nullptr;
    if (end != nullptr) {
      choice["finish_reason"] = end->reason == ReplyEnd::Reason::length ? "length" : "stop";
    }
    Json reply = {{"id", id_}, {"object", object}, {"created", created_}, {"model", model_}};
    reply["choices"].push_back(std::move(choice));
    return reply;
  }

  static Json with_usage(Json reply, const ReplyEnd& end) {
    reply["usage"] = {{"prompt_tokens", end.prompt_tokens},
                      {"completion_tokens", end.reply_tokens},
                      {"total_tokens", end.prompt_tokens + end.reply_tokens},
                      {"prompt_tokens_details", {{"cached_tokens", end.report.reused}}}};
    reply["reprise"] = report_json(end.report);
    return reply;
  }

  ReplyOptions options_;
  std::shared_ptr<const Tokenizer> tokenizer_;
  Names names_;
  std::string id_;
  std::string model_;
  std::int64_t created_ = std::time(nullptr);
};

class ChatFormat : public Format {
 public:
  using Format::Format;

  std::string stream_start() override {
    return chunk({{"index", 0}, {"delta", message("")}, {"logprobs", nullptr}});
  }

 private:
  static Json message(const std::string& text) {
    return {{"role", "assistant"}, {"content", text}};
  }

  Json whole_choice(const ReplyText& reply) override {
    return {{"index", 0},
            {"message", message(reply.text)},
            {"logprobs", options().logprobs ? chat_logprobs(tokenizer(), reply.scores) : Json()}};
  }

  Json chunk_choice(const ReplyText& text) override {
    Json delta = Json::object();
    if (!text.text.empty()) delta["content"] = text.text;
    return {{"index", 0},
            {"delta", std::move(delta)},
            {"logprobs", text.scores.empty() ? Json() : chat_logprobs(tokenizer(), text.scores)}};
  }
};

class CompletionFormat : public Format {
 public:
  using Format::Format;

  void set_prompt_scores(const PromptScores& scores) override { prompt_scores_ = scores.tokens; }
  std::string stream_start() override { return {}; }

 private:
  Json whole_choice(const ReplyText& reply) override { return chunk_choice(reply); }

  Json chunk_choice(const ReplyText& text) override {
    const std::string before = std::exchange(echoed_, true) ? "" : echo();
    for (const ScoredToken& scored : text.scores) {
      table_.add(scored, !tokenizer().is_control(scored.chosen.token));
    }
    return {{"index", 0},
            {"text", before + text.text},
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

std::unique_ptr<ReplyFormat> chat_format(const Service& service, ReplyOptions options) {
  const Format::Names names{"chatcmpl", "chat.completion", "chat.completion.chunk"};
  return std::make_unique<ChatFormat>(service, std::move(options), names);
}

std::unique_ptr<ReplyFormat> completion_format(const Service& service, ReplyOptions options) {
  const Format::Names names{"cmpl", "text_completion", "text_completion"};
  return std::make_unique<CompletionFormat>(service, std::move(options), names);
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
