#include "core/server/early_stream.hpp"

#include <utility>

#include "core/server/body_peek.hpp"

namespace reprise {

void EarlyStream::start(std::weak_ptr<const http::Request> request) {
  responder_->on_silence([weak = weak_from_this(), request = std::move(request)] {
    if (const auto self = weak.lock()) {
      self->responder_->post([self, request] { self->on_silence(request); });
    }
  });
}

void EarlyStream::on_silence(const std::weak_ptr<const http::Request>& request) {
  const std::lock_guard lock(mutex_);
  due_ = true;
  if (is_stream_ || over_) return beat_if_due();
  responder_->post_slow([self = shared_from_this(), request] {
    const auto held = request.lock();
    if (held && asks_for_stream(held->body)) self->expect_stream();
  });
}

void EarlyStream::expect_stream() {
  const std::lock_guard lock(mutex_);
  is_stream_ = true;
  beat_if_due();
}

void EarlyStream::respell(StreamShape shape) {
  const std::lock_guard lock(mutex_);
  shape_ = std::move(shape);
}

void EarlyStream::hand_over() {
  const std::lock_guard lock(mutex_);
  begin();
  over_ = true;
}

void EarlyStream::fail(const Refusal& refusal) {
  const std::lock_guard lock(mutex_);
  begin();
  end_with(refusal);
}

void EarlyStream::refuse(const Refusal& refusal, http::Response response) {
  const std::lock_guard lock(mutex_);
  if (begun_) return end_with(refusal);
  over_ = true;
  responder_->send(std::move(response));
}

void EarlyStream::begin() {
  if (std::exchange(begun_, true)) return;
  responder_->begin_stream({{"Content-Type", "text/event-stream; charset=utf-8"},
                            {"Cache-Control", "no-cache"},
                            {"X-Accel-Buffering", "no"}});
}

void EarlyStream::beat_if_due() {
  if (over_ || !std::exchange(due_, false)) return;
  begin();
  responder_->write(shape_.heartbeat());
}

void EarlyStream::end_with(const Refusal& refusal) {
  over_ = true;
  responder_->write(shape_.failure(refusal));
  responder_->end_stream();
}

}  // namespace reprise
