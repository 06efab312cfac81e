#include "core/server/generation.hpp"

#include <fmt/core.h>

#include <mutex>
#include <nlohmann/json.hpp>

#include "core/chat/pipeline/pipeline.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"
#include "core/server/anthropic/billing_line.hpp"
#include "core/server/request_memory.hpp"

namespace reprise {
namespace {

/// Takes the engine's events, on the request's worker, to the client. What may wait for a tier goes
/// to a slow task.
class Delivery : public std::enable_shared_from_this<Delivery> {
 public:
  Delivery(const RouteCall& call, std::optional<ChatTurn> turn,
           std::shared_ptr<ResponseEncoder> encoder, bool stream, Ledger::Charge room)
      : room_(std::move(room)),
        responder_(call.responder),
        if_possible_(call.if_possible),
        turn_(std::move(turn)),
        encoder_(std::move(encoder)),
        stream_(stream),
        score_room_(call.memory.ledger) {
    if (turn_) parser_.emplace(turn_->parser());
  }

  void start(const RouteCall& call, Request request) {
    throw_if_hung_up(call.hung_up);
    const std::lock_guard lock(mutex_);
    const std::size_t prompt_tokens = request.prompt.size();
    max_tokens_ = request.max_tokens;
    // Posting spares the engine's thread the formatting.
    cancel_ = call.engine.submit(std::move(request), [self = shared_from_this()](ReplyEvent event) {
      self->post([event = std::move(event)](Delivery& to) { std::visit(to, event); });
    });
    responder_->on_hang_up([cancel = cancel_] { *cancel = true; });
    if (!stream_) return;
    call.early_stream->hand_over();
    responder_->on_silence([weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->post(&Delivery::beat);
    });
    responder_->write(encoder_->stream_start(prompt_tokens));
  }

  void operator()(const PromptScores& scores) {
    if (has_room_for(scores.tokens)) encoder_->set_prompt_scores(scores);
  }

  void operator()(const ReplyText& text) {
    text_ += text.text;
    if (stream_) {
      encoder_->hold_scores(text.scores);
    } else if (has_room_for(text.scores)) {
      answer_.scores.insert(answer_.scores.end(), text.scores.begin(), text.scores.end());
    }
    stream_parts(parser_ ? parser_->read(text.text, text.tokens)
                         : std::vector<ReplyPart>{{ReplyPart::Kind::content, text.text}});
  }

  void operator()(const ReplyEnd& end) {
    conclude(end);
    if (!turn_) return send_end();
    // Heartbeats go on meanwhile, and touch nothing that this reads.
    responder_->post_slow([self = shared_from_this()] { self->remember(); });
  }

  void operator()(const ReplyFailure& failure) { fail({500, failure.message}); }

 private:
  void post(std::function<void(Delivery&)> step) {
    responder_->post([self = shared_from_this(), step = std::move(step)] {
      self->attempt([&] {
        const std::lock_guard lock(self->mutex_);
        step(*self);
      });
    });
  }

  void attempt(const std::function<void()>& step) {
    try {
      step();
    } catch (const std::exception& error) {
      const std::string message = fmt::format("the reply could not be sent: {}", error.what());
      log::write(log::Level::error, message);
      const std::lock_guard lock(mutex_);
      *cancel_ = true;
      fail({500, message});
    }
  }

  void remember() {
    attempt([this] {
      turn_->end(text_, answer_.end, &parser_->message());
      post(&Delivery::send_end);
    });
  }

  void send_end() {
    const ReplyEnd& end = answer_.end;
    // If the client is still there to read this, it was the server that cancelled.
    if (end.reason == ReplyEnd::Reason::cancelled) return fail(shutting_down());
    if (const std::string& fault = answer_.reply.reader_fault; !fault.empty()) {
      log::error(fault);
      return fail({500, fault + "; tell the plugin's author, or set model.reply_format"});
    }
    if (!answer_.reply.breach.empty()) {
      log::warning(answer_.reply.breach);
      return fail({500, answer_.reply.breach + "; try again, or say in the prompt what it asks for",
                   "", "schema_violation"});
    }
    if (const auto tool = turn_ ? turn_->unreadable_call(end) : std::nullopt) {
      const std::string message = fmt::format(
          "the model called {} in its template's own format, which cannot be read; set "
          "model.template to one whose calls a reply format reads, add such a plugin, or send no "
          "tools",
          quote(*tool));
      log::warning(message);
      return fail({400, message, "tools", "unreadable_call"});
    }
    if (stream_) {
      end_stream(encoder_->stream_end(answer_));
    } else {
      responder_->send(json_response(encoder_->whole(answer_)));
    }
    if (!turn_ || !turn_->may_read_ahead()) return;
    responder_->post_slow([self = shared_from_this()] {
      self->if_possible_([&](Engine& engine) { self->read_ahead(engine); });
    });
  }

  /// If there is none, the client is told so and the request ends.
  bool has_room_for(const std::vector<ScoredToken>& scores) {
    try {
      score_room_.add(scores);
      return true;
    } catch (const ApiError& error) {
      *cancel_ = true;
      fail(error.refusal());
      return false;
    }
  }

  void beat() {
    if (stream_) responder_->write(encoder_->heartbeat());
  }

  void stream_parts(const std::vector<ReplyPart>& parts) {
    if (!stream_) return;
    std::string events;
    for (const ReplyPart& part : parts) events += encoder_->stream_part(part);
    responder_->write(std::move(events));
  }

  void conclude(const ReplyEnd& end) {
    answer_.end = end;
    answer_.reply.content = text_;
    if (turn_ && parser_) {
      stream_parts(parser_->finish(end.reason != ReplyEnd::Reason::end_token));
      answer_.reply = parser_->reply();
      if (!answer_.reply.reasoning.empty()) answer_.reasoning_tokens = turn_->count_reasoning(end);
    }
    for (const std::string& warning : answer_.reply.warnings) {
      log::warning(warning);  // The request's own line has been written by now.
      answer_.end.report.warnings.push_back(warning);
    }
    answer_.finish = finish_of(end, answer_.reply);
  }

  Finish finish_of(const ReplyEnd& end, const ParsedReply& reply) const {
    if (end.reason == ReplyEnd::Reason::length) {
      return max_tokens_ == end.reply_tokens ? Finish::token_limit : Finish::context_full;
    }
    // A stream has shown the start of an abandoned call, and some clients would run that.
    if (!reply.calls.empty() && (reply.abandoned.empty() || !stream_)) return Finish::tool_calls;
    return end.reason == ReplyEnd::Reason::stop_string ? Finish::stop_string : Finish::end_of_turn;
  }

  void read_ahead(Engine& engine) {
    try {
      std::optional<Request> request = turn_->read_ahead(answer_.end, parser_->message());
      if (request) engine.submit(std::move(*request), [](const ReplyEvent& /*event*/) {});
    } catch (const Error& error) {
      // The next turn will meet the same refusal, if it comes, and report it.
      log::write(log::Level::debug, fmt::format("nothing is read ahead: {}", error.what()));
    }
  }

  void fail(const Refusal& refusal) {
    if (stream_) return end_stream(encoder_->stream_failure(refusal));
    responder_->send(json_response(encoder_->whole_failure(refusal), refusal.status));
  }

  void end_stream(std::string last_events) {
    responder_->write(std::move(last_events));
    responder_->end_stream();
    stream_ = false;
  }

  Ledger::Charge room_;  ///< First, so that it ends last.
  std::shared_ptr<http::Responder> responder_;
  decltype(RouteCall::if_possible) if_possible_;
  std::mutex mutex_;  ///< Held for each step, so that the first event waits for `start`.
  std::optional<ChatTurn> turn_;  ///< A raw completion has neither of these two.
  std::optional<ReplyParser> parser_;
  std::shared_ptr<ResponseEncoder> encoder_;
  bool stream_;
  ScoreMemory score_room_;
  CancelFlag cancel_;
  std::optional<std::uint32_t> max_tokens_;
  std::string text_;
  Answer answer_;
};

}  // namespace

std::string new_id(std::string_view prefix) {
  return fmt::format("{}{:016x}{:08x}", prefix, random_bits(), random_bits() >> 32);
}

std::string named_event(const Json& data) {
  return fmt::format("event: {}\ndata: {}\n\n", data.at("type").get_ref<const std::string&>(),
                     dump_json(data));
}

void generate(const RouteCall& call, ChatRequest chat, std::shared_ptr<ResponseEncoder> encoder,
              bool stream) {
  if (stream) call.early_stream->expect_stream();
  ExtraMemory extra(call.memory, call.request.body);
  extra.to_render(chat.conversation);
  drop_billing_lines(chat.conversation.messages, chat.request.report.warnings);
  chat.output_options.make_room = extra.for_schemas();
  ChatTurn turn = call.pipeline.begin_turn(chat);
  Ledger::Charge room = extra.to_answer(chat.request, chat.output_options, chat.rendered);
  std::make_shared<Delivery>(call, std::move(turn), std::move(encoder), stream, std::move(room))
      ->start(call, std::move(chat.request));
}

void generate(const RouteCall& call, Request raw, std::shared_ptr<ResponseEncoder> encoder,
              bool stream) {
  Ledger::Charge room = ExtraMemory(call.memory, call.request.body).to_answer(raw);
  std::make_shared<Delivery>(call, std::nullopt, std::move(encoder), stream, std::move(room))
      ->start(call, std::move(raw));
}

std::string preview(const RouteCall& call, ChatRequest& chat) {
  ExtraMemory extra(call.memory, call.request.body);
  extra.to_render(chat.conversation);
  drop_billing_lines(chat.conversation.messages, chat.request.report.warnings);
  return call.pipeline.preview(chat);
}

}  // namespace reprise
