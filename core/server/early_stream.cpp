#include "core/server/early_stream.hpp"

#include <nlohmann/json.hpp>
#include <utility>

#include "core/lib/base/json.hpp"

namespace reprise {
namespace {

class StreamFinder final : public Json::json_sax_t {
 public:
  bool found() const { return found_; }

  bool key(std::string& name) override {
    at_stream_ = depth_ == 1 && name == "stream";
    if (at_stream_) found_ = false;
    return true;
  }
  bool boolean(bool value) override {
    if (at_stream_ && depth_ == 1) found_ = value;
    return true;
  }
  bool start_object(std::size_t /*size*/) override { return ++depth_ <= kMaxJsonDepth; }
  bool start_array(std::size_t /*size*/) override { return ++depth_ <= kMaxJsonDepth; }
  bool end_object() override { return --depth_ > 0; }
  bool end_array() override { return --depth_ > 0; }

  bool null() override { return true; }
  bool number_integer(std::int64_t /*value*/) override { return true; }
  bool number_unsigned(std::uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool parse_error(std::size_t /*place*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  int depth_ = 0;
  bool at_stream_ = false;
  bool found_ = false;
};

}  // namespace

bool asks_for_stream(std::string_view body) {
  StreamFinder finder;
  Json::sax_parse(body, &finder);
  return finder.found();
}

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
