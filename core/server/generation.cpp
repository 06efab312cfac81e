#include "core/server/generation.hpp"

namespace reprise {
namespace {

class Delivery {
 public:
  Delivery(std::shared_ptr<http::Responder> responder, ChatTurn turn,
           std::unique_ptr<ReplyFormat> format, bool stream)
      : responder_(std::move(responder)),
        turn_(std::move(turn)),
        format_(std::move(format)),
        stream_(stream) {}

  http::Responder& responder() { return *responder_; }

  void start() {
    if (!stream_) return;
    responder_->begin_stream({{"Content-Type", "text/event-stream; charset=utf-8"},
                              {"Cache-Control", "no-cache"},
                              {"X-Accel-Buffering", "no"}},
                             [weak = std::weak_ptr(responder_), beat = format_->heartbeat()] {
                               if (const auto responder = weak.lock()) responder->write(beat);
                             });
    responder_->write(format_->stream_start());
  }

  void operator()(const PromptScores& scores) { format_->set_prompt_scores(scores); }

  void operator()(const ReplyText& text) {
    whole_.text += text.text;
    if (stream_) return responder_->write(format_->stream_text(text));
    whole_.scores.insert(whole_.scores.end(), text.scores.begin(), text.scores.end());
  }

  void operator()(const ReplyEnd& end) {
    turn_.end(whole_.text, end);
    // If the client is still there to read this, it was the server that cancelled.
    if (end.reason == ReplyEnd::Reason::cancelled) return fail(shutting_down());
    if (!stream_) return responder_->send(json_response(format_->whole(whole_, end)));
    responder_->write(format_->stream_end(end));
    responder_->end_stream();
  }

  void operator()(const ReplyFailure& failure) { fail({500, failure.message}); }

 private:
  void fail(const Refusal& refusal) {
    if (!stream_) {
      return responder_->send(json_response(format_->whole_failure(refusal), refusal.status));
    }
    responder_->write(format_->stream_failure(refusal));
    responder_->end_stream();
  }

  std::shared_ptr<http::Responder> responder_;
  ChatTurn turn_;
  std::unique_ptr<ReplyFormat> format_;
  bool stream_;
  ReplyText whole_;
};

}  // namespace

void generate(const Call& call, Request request, ChatTurn turn, std::unique_ptr<ReplyFormat> format,
              bool stream) {
  const auto delivery =
      std::make_shared<Delivery>(call.responder, std::move(turn), std::move(format), stream);
  // Posting spares the engine's thread the formatting, and holds events back until start() is done.
  const CancelFlag cancel =
      call.service.engine->submit(std::move(request), [delivery](ReplyEvent event) {
        delivery->responder().post(
            [delivery, event = std::move(event)] { std::visit(*delivery, event); });
      });
  call.responder->on_hang_up([cancel] { *cancel = true; });
  delivery->start();
}

}  // namespace reprise
