#include "core/server/delivery.hpp"

#include <fmt/format.h>

#include <map>
#include <mutex>
#include <utility>
#include <variant>
#include <vector>

#include "core/lib/base/log.hpp"
#include "core/server/block_trace.hpp"
#include "core/server/choice_reader.hpp"
#include "core/server/request_cost.hpp"
#include "core/server/request_memory.hpp"

namespace reprise {
namespace {

/// Cancels the choices that the engine has been given, and any that it will be. Any thread may
/// call.
class Cancellation {
 public:
  void add(CancelFlag flag) {
    const std::lock_guard lock(mutex_);
    if (is_set_) *flag = true;
    flags_.push_back(std::move(flag));
  }

  void set() {
    const std::lock_guard lock(mutex_);
    is_set_ = true;
    for (const CancelFlag& flag : flags_) *flag = true;
  }

 private:
  std::mutex mutex_;
  bool is_set_ = false;
  std::vector<CancelFlag> flags_;
};

/// Events are handled on the request's worker. What may wait or take long goes to a slow task.
class Delivery : public std::enable_shared_from_this<Delivery> {
 public:
  Delivery(const RouteCall& call, PreparedRequest prepared)
      : responder_(call.responder),
        with_engine_(call.with_engine),
        if_possible_(call.if_possible),
        ledger_(call.memory.ledger),
        trace_(call.trace),
        model_name_(call.pipeline.model().name),
        prepared_(std::move(prepared)),
        gathered_scores_(std::make_shared<ScoreMemory>(ledger_)) {}

  void start(const RouteCall& call) {
    throw_if_hung_up(call.hung_up);
    const std::lock_guard lock(mutex_);
    const std::size_t prompt_tokens = prepared_.first.prompt.size();
    submit(call.engine, prepare(0, std::move(prepared_.first)));
    responder_->on_hang_up([cancellation = cancellation_] { cancellation->set(); });
    if (!prepared_.stream) return;
    call.early_stream->hand_over();
    responder_->on_silence([weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->post(&Delivery::beat);
    });
    responder_->write(encoder().choice(0).stream_start(prompt_tokens));
  }

 private:
  /// A choice from when it is prepared until its end has gone to the encoder.
  struct OpenChoice {
    Request request;  ///< Until the engine has it.
    ChoiceReader reader;
    std::shared_ptr<ScoreMemory> score_room;
    std::optional<BlockTrace::Started> traced = {};
  };

  /// What it takes to read ahead after a choice.
  struct EndedChoice {
    ReplyEnd end;
    ParsedReply message;
  };

  const Choices& choices() const { return prepared_.choices; }
  EnvelopeEncoder& encoder() const { return *prepared_.encoder; }

  /// Runs `step` on the worker, and then whatever that has made due.
  void post(std::function<void(Delivery&)> step) {
    responder_->post([self = shared_from_this(), step = std::move(step)] {
      const std::lock_guard lock(self->mutex_);
      self->attempt([&] { step(*self); });
      self->attempt([&] { self->feed(); });
      self->fail_if_stopped();
    });
  }

  /// Runs `work` without the mutex, then posts `step`, even if `work` has thrown.
  void post_slow(std::function<void()> work, std::function<void(Delivery&)> step) {
    responder_->post_slow(
        [self = shared_from_this(), work = std::move(work), step = std::move(step)] {
          try {
            work();
          } catch (const std::exception&) {
            self->post(
                [fault = std::current_exception()](Delivery&) { std::rethrow_exception(fault); });
          }
          self->post(step);
        });
  }

  /// If `step` throws, the request is stopped and the result is false.
  bool attempt(const std::function<void()>& step) {
    try {
      step();
      return true;
    } catch (const ApiError& error) {
      stop(error.refusal());
    } catch (const std::exception& error) {
      const std::string message = fmt::format("the reply could not be sent: {}", error.what());
      log::error(message);
      stop({500, message});
    }
    return false;
  }

  void stop(const Refusal& refusal) {
    if (!failure_) failure_ = refusal;
    cancellation_->set();
  }

  // From the choices to the engine.

  /// It needs no mutex.
  OpenChoice prepare(std::size_t index, Request request) const {
    ChoiceReader reader(prepared_.turn ? &*prepared_.turn : nullptr, index, request.max_tokens,
                        prepared_.stream);
    // A stream lets go of a choice's scores at its end.
    return {std::move(request), std::move(reader),
            prepared_.stream ? std::make_shared<ScoreMemory>(ledger_) : gathered_scores_};
  }

  void submit(Engine& engine, OpenChoice choice) {
    const std::size_t index = begun_;
    // Posting spares the engine's thread the formatting.
    ReplySink sink = [self = shared_from_this(), index](ReplyEvent event) {
      self->post([index, event = std::move(event)](Delivery& to) { to.receive(index, event); });
    };
    if (trace_ && choice.request.cacheable)
      choice.traced = trace_->start(model_name_, choice.request);
    cancellation_->add(engine.submit(std::move(choice.request), std::move(sink)));
    open_.emplace(index, std::move(choice));
    if (choices().is_leader(index) && choices().per_prompt > 1) prefilling_ = index;
    ++begun_;
  }

  bool may_begin_another() const {
    if (failure_ || is_preparing_ || prefilling_ || begun_ == choices().size()) return false;
    if (open_.size() >= prepared_.at_once) return false;
    bool may_begin = open_.empty();
    if (!may_begin) with_engine_([&](Engine& engine) { may_begin = engine.has_free_slot(); });
    return may_begin;
  }

  void feed() {
    if (!may_begin_another()) return;
    const auto next = std::make_shared<std::optional<OpenChoice>>();
    post_slow(
        [this, next, index = begun_] { next->emplace(prepare(index, choices().request(index))); },
        [next](Delivery& to) {
          to.is_preparing_ = false;
          if (!to.failure_) to.begin(std::move(next->value()));
        });
    is_preparing_ = true;
  }

  void begin(OpenChoice choice) {
    const std::size_t index = begun_;
    const std::size_t prompt_tokens = choice.request.prompt.size();
    if (!with_engine_([&](Engine& engine) { submit(engine, std::move(choice)); })) {
      return stop(shutting_down());
    }
    if (prepared_.stream) responder_->write(encoder().choice(index).stream_start(prompt_tokens));
    if (!choices().is_leader(index) && leaders_scores_) take_scores(index, *leaders_scores_);
  }

  // From the engine to the client.

  void receive(std::size_t index, const ReplyEvent& event) {
    if (prefilling_ == index) prefilling_.reset();
    if (const auto* scores = std::get_if<PromptScores>(&event)) {
      take_scores(index, *scores);
      if (choices().per_prompt > 1) leaders_scores_ = *scores;
    } else if (const auto* text = std::get_if<ReplyText>(&event)) {
      take_text(index, *text);
    } else if (const auto* end = std::get_if<ReplyEnd>(&event)) {
      if (!attempt([&] { take_end(index, *end); })) open_.erase(index);
    } else {
      open_.erase(index);
      stop({500, std::get<ReplyFailure>(event).message});
    }
  }

  void take_scores(std::size_t index, const PromptScores& scores) {
    open_.at(index).score_room->add(scores.tokens);
    encoder().choice(index).set_prompt_scores(scores);
  }

  void take_text(std::size_t index, const ReplyText& text) {
    OpenChoice& choice = open_.at(index);
    const std::vector<ReplyPart> parts = choice.reader.read(text);
    if (prepared_.stream) {
      encoder().choice(index).hold_scores(text.scores);
      return stream_parts(index, parts);
    }
    choice.score_room->add(text.scores);
    std::vector<ScoredToken>& scores = choice.reader.answer().scores;
    scores.insert(scores.end(), text.scores.begin(), text.scores.end());
  }

  void take_end(std::size_t index, const ReplyEnd& end) {
    if (auto& traced = open_.at(index).traced) trace_->end(std::move(*traced), end);
    ChoiceReader& reader = open_.at(index).reader;
    const std::vector<ReplyPart> parts = reader.finish(end);
    if (prepared_.stream) stream_parts(index, parts);
    if (!prepared_.turn) return close(index);
    // Heartbeats and other choices go on meanwhile, and touch nothing that this reads.
    post_slow([&reader] { reader.remember(); }, [index](Delivery& to) { to.close(index); });
  }

  void stream_parts(std::size_t index, const std::vector<ReplyPart>& parts) {
    std::string events;
    for (const ReplyPart& part : parts) events += encoder().choice(index).stream_part(part);
    responder_->write(std::move(events));
  }

  void close(std::size_t index) {
    OpenChoice choice = std::move(open_.extract(index).mapped());
    if (failure_) return;
    if (const std::optional<Refusal> refusal = choice.reader.refusal()) return stop(*refusal);
    Answer& answer = choice.reader.answer();
    totals_.add(answer, choices().is_leader(index));
    const bool is_last = ++closed_ == choices().size();
    // The engine lets no more wait in the background than it has slots.
    const bool reads_ahead =
        prepared_.turn && prepared_.turn->may_read_ahead() && index < prepared_.at_once;
    if (!is_last && (reads_ahead || !prepared_.stream)) make_room_to_gather(answer);
    if (reads_ahead)
      to_read_ahead_.emplace(index, EndedChoice{answer.end, choice.reader.message()});
    if (is_last) return send_end(answer);
    if (prepared_.stream) return responder_->write(encoder().stream_choice_end(answer));
    encoder().gather_choice(answer);
  }

  void make_room_to_gather(const Answer& answer) {
    const std::uint64_t tokens =
        answer.end.reply_tokens + (choices().echoes ? answer.end.prompt_tokens : 0);
    try {
      gathered_.push_back(
          ledger_->charge(kRequestsPayer, "", cost::to_gather(tokens), Ledger::Span::lasting));
    } catch (const OverLimit&) {
      throw ApiError({429,
                      "the choices do not fit in memory.limit together; stream them, ask for "
                      "fewer, or raise the limit",
                      "", "memory_full"});
    }
  }

  void send_end(Answer& last) {
    totals_.put_into(last);
    if (prepared_.stream) {
      end_stream(encoder().stream_end(last));
    } else {
      responder_->send(json_response(encoder().whole(last)));
    }
    is_over_ = true;
    if (to_read_ahead_.empty()) return;
    responder_->post_slow([self = shared_from_this()] {
      self->if_possible_([&](Engine& engine) { self->read_ahead(engine); });
    });
  }

  void read_ahead(Engine& engine) const {
    try {
      for (const auto& [index, choice] : to_read_ahead_) {
        std::optional<Request> request = prepared_.turn->read_ahead(choice.end, choice.message);
        if (request) engine.submit(std::move(*request), [](const ReplyEvent& /*event*/) {});
      }
    } catch (const Error& error) {
      // The next turn will meet the same refusal, if it comes, and report it.
      log::write(log::Level::debug, fmt::format("nothing is read ahead: {}", error.what()));
    }
  }

  void beat() {
    if (!is_over_) responder_->write(encoder().heartbeat());
  }

  void fail_if_stopped() {
    if (!failure_ || !open_.empty() || is_preparing_ || std::exchange(is_over_, true)) return;
    if (prepared_.stream) return end_stream(encoder().stream_failure(*failure_));
    responder_->send(json_response(encoder().whole_failure(*failure_), failure_->status));
  }

  void end_stream(std::string last_events) {
    responder_->write(std::move(last_events));
    responder_->end_stream();
  }

  /// It comes first, since it keeps the model loaded that the rest refers to.
  const std::shared_ptr<http::Responder> responder_;
  const decltype(RouteCall::with_engine) with_engine_;
  const decltype(RouteCall::if_possible) if_possible_;
  const std::shared_ptr<Ledger> ledger_;
  const std::shared_ptr<BlockTrace> trace_;
  const std::string& model_name_;
  PreparedRequest prepared_;
  const std::shared_ptr<ScoreMemory> gathered_scores_;
  const std::shared_ptr<Cancellation> cancellation_ = std::make_shared<Cancellation>();

  /// It guards the rest, and is held for each step, so that the first event waits for `start`.
  std::mutex mutex_;
  std::map<std::size_t, OpenChoice> open_;
  std::size_t begun_ = 0;
  std::size_t closed_ = 0;
  bool is_preparing_ = false;                   ///< A slow task is preparing the next choice.
  std::optional<std::size_t> prefilling_;       ///< A leader for whose first event the others wait.
  std::optional<PromptScores> leaders_scores_;  ///< Those of the latest prompt.
  ChoiceTotals totals_;
  std::vector<Ledger::Charge> gathered_;
  std::map<std::size_t, EndedChoice> to_read_ahead_;
  std::optional<Refusal> failure_;  ///< The first, once the request is stopped.
  bool is_over_ = false;
};

}  // namespace

void deliver(const RouteCall& call, PreparedRequest prepared) {
  std::make_shared<Delivery>(call, std::move(prepared))->start(call);
}

}  // namespace reprise
