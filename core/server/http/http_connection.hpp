// One client's connection: it reads requests and writes their responses.
// Only http.cpp includes it, since Asio and Beast are too slow to compile twice.
#pragma once

#include <fmt/format.h>

#include <array>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>

#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/http/chunk_encode.hpp>
#include <boost/beast/http/message.hpp>

#include "core/server/http/http_reader.hpp"

namespace reprise::http {

/// One client's requests, one at a time, on the I/O thread. A read is pending in every state, which
/// is how a hang-up is seen while nothing is being written.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void dispatch(const std::shared_ptr<Connection>& connection, Request request) = 0;
    virtual void forget(const std::shared_ptr<Connection>& connection) = 0;
  };

  Connection(asio::ip::tcp::socket socket, const Limits& limits, Handler& handler, Owner& owner)
      : socket_(std::move(socket)),
        deadline_(socket_.get_executor()),
        heartbeat_timer_(socket_.get_executor()),
        room_timer_(socket_.get_executor()),
        limits_(limits),
        handler_(handler),
        owner_(owner) {}

  void start() { await_request(State::head, limits_.header_time); }

  /// Answers with an error of the transport's own, and closes.
  void refuse(int status, const std::string& message) {
    keep_alive_ = false;
    send(handler_.refusal(request_, status, message));
  }

  void send(Response response) {
    if (response.status != 204) {
      response.headers.emplace_back("Content-Length", std::to_string(response.body.size()));
    }
    queue_head(response.status, std::move(response.headers));
    if (!head_only_) outbox_ += response.body;
    finish();
  }

  void begin_stream(Headers headers) {
    // HTTP/1.0, which some proxies speak, has no chunks: closing ends the body.
    if (chunked_) headers.emplace_back("Transfer-Encoding", "chunked");
    keep_alive_ = keep_alive_ && chunked_;
    queue_head(200, std::move(headers));
    flush();
    await_silence();
  }

  void write(std::string_view bytes) {
    if (head_only_ || bytes.empty()) return;
    if (!has_room_for_backlog()) return close();
    outbox_ +=
        chunked_ ? beast::buffers_to_string(beast::http::make_chunk(asio::buffer(bytes))) : bytes;
    flush();
    await_silence();
  }

  void end_stream() {
    if (chunked_ && !head_only_)
      outbox_ += beast::buffers_to_string(beast::http::make_chunk_last());
    finish();
  }

  void on_silence(std::function<void()> callback) {
    on_silence_ = std::move(callback);
    await_silence();
  }

  void on_hang_up(std::function<void()> callback) { on_hang_up_ = std::move(callback); }
  bool is_answering() const { return state_ == State::answering; }

  /// Closes now, or once a complete response has left.
  void wind_down() {
    keep_alive_ = false;
    if (state_ != State::flushing) close();
  }

  void close() {
    state_ = State::closed;
    if (on_hang_up_) std::exchange(on_hang_up_, nullptr)();
    ErrorCode ignored;
    socket_.close(ignored);
    deadline_.cancel();
    heartbeat_timer_.cancel();
    owner_.forget(shared_from_this());
  }

 private:
  enum class State { idle, head, body, answering, flushing, lingering, closed };
  static constexpr auto kNever = asio::steady_timer::time_point::max();
  /// Closing with a refused body unread would reset the connection and could lose the refusal.
  static constexpr std::chrono::seconds kLinger{3};
  static constexpr std::uint64_t kFreeBacklog = 64 << 10;

  static std::string serialize_head(int status, const Headers& headers) {
    beast::http::response_header<> head;
    head.result(status);
    for (const auto& [name, value] : headers) head.insert(name, value);
    const beast::http::fields::writer writer(head, head.version(), head.result_int());
    return beast::buffers_to_string(writer.get());
  }

  static bool has_expired(const asio::steady_timer& timer) {
    return timer.expiry() <= asio::steady_timer::clock_type::now();
  }

  void await_silence() {
    heartbeat_timer_.expires_after(limits_.heartbeat);
    heartbeat_timer_.async_wait([this, self = shared_from_this()](ErrorCode) {
      if (state_ == State::answering && on_silence_ && has_expired(heartbeat_timer_)) on_silence_();
    });
  }

  void expire_in(Limits::Duration time) {
    deadline_.expires_after(time);
    deadline_.async_wait([this, self = shared_from_this()](ErrorCode) {
      if (state_ == State::closed || !has_expired(deadline_)) return;
      const bool begun = (state_ == State::head || state_ == State::body) && reader_->has_begun();
      if (!begun) return close();
      refuse(408, "the request did not arrive in time; send it again without pausing");
    });
  }

  void await_request(State state, Limits::Duration timeout) {
    state_ = state;
    request_ = {};
    head_only_ = false;
    reader_ = std::make_unique<RequestReader>(limits_);
    expire_in(timeout);
    parse();
    read();
  }

  void read() {
    if (reading_ || state_ == State::closed || inbox_.size() > limits_.header_bytes) return;
    reading_ = true;
    socket_.async_read_some(asio::buffer(block_),
                            [this, self = shared_from_this()](ErrorCode error, std::size_t count) {
                              reading_ = false;
                              if (error) return wind_down();
                              if (state_ != State::lingering) inbox_.append(block_.data(), count);
                              parse();
                              read();
                            });
  }

  void parse() {
    if (state_ == State::idle && !inbox_.empty()) {
      state_ = State::head;
      expire_in(limits_.header_time);
    }
    while ((state_ == State::head || state_ == State::body) && !inbox_.empty() &&
           request_.waits == 0) {
      const RequestReader::Progress progress = reader_->take(inbox_);
      if (progress == RequestReader::Progress::wants_more) return;
      if (progress == RequestReader::Progress::failed) {
        copy_head();
        const auto [status, message] = reader_->failure();
        return refuse(status, message);
      }
      if (state_ == State::head && reader_->has_head()) screen();
      if (state_ == State::body && reader_->body_bytes() > admitted_) admit();
      dispatch_if_whole();
    }
  }

  void dispatch_if_whole() {
    if (state_ == State::body && request_.waits == 0 && reader_->is_done()) dispatch();
  }

  void copy_head() {
    request_ = reader_->head();
    head_only_ = reader_->wants_head_only();
  }

  void screen() {
    copy_head();
    chunked_ = reader_->takes_chunks();
    keep_alive_ = reader_->keeps_alive();
    if (std::optional<Response> response = handler_.screen(request_)) {
      keep_alive_ = keep_alive_ && reader_->is_done();
      return send(std::move(*response));
    }
    if (!admit()) return;
    state_ = State::body;
    expire_in(limits_.body_time);
    if (chunked_ && beast::iequals(request_.header("Expect"), "100-continue")) {
      outbox_ += serialize_head(100, {});
      flush();
    }
  }

  bool admit() {
    admitted_ = reader_->body_bytes();
    std::optional<Response> response = handler_.admit(request_, admitted_);
    if (!response && request_.waits > 0) await_room();
    if (!response) return true;
    keep_alive_ = false;
    reader_->take_body();
    send(std::move(*response));
    return false;
  }

  void await_room() {
    room_timer_.expires_after(kPauseForRoom);
    room_timer_.async_wait([this, self = shared_from_this()](ErrorCode) {
      if (state_ != State::body || request_.waits == 0 || !admit()) return;
      dispatch_if_whole();
      parse();
      read();
    });
  }

  /// What has piled up behind the write under way is admitted as a body is. One that has fallen too
  /// far behind is dropped.
  bool has_room_for_backlog() {
    const std::uint64_t bytes = outbox_.size();
    if (bytes <= backlog_admitted_) return true;
    backlog_.method = request_.method;
    backlog_.path = request_.path;
    if (handler_.admit(backlog_, 2 * bytes)) return false;
    if (backlog_.waits == 0) backlog_admitted_ = 2 * bytes;
    return true;
  }

  void dispatch() {
    state_ = State::answering;
    deadline_.expires_at(kNever);
    heartbeat_timer_.expires_at(kNever);
    Request request = request_;
    request.body = reader_->take_body();
    owner_.dispatch(shared_from_this(), std::move(request));
  }

  void queue_head(int status, Headers headers) {
    for (auto& header : handler_.common_headers(request_)) headers.push_back(std::move(header));
    headers.emplace_back("Connection", keep_alive_ ? "keep-alive" : "close");
    outbox_ += serialize_head(status, headers);
  }

  void finish() {
    state_ = State::flushing;
    on_hang_up_ = nullptr;
    on_silence_ = nullptr;
    heartbeat_timer_.cancel();
    flush();
  }

  void flush() {
    if (writing_) return;
    if (sent_ == sending_.size()) {
      sending_ = std::exchange(outbox_, {});
      sent_ = 0;
    }
    if (sending_.empty()) return flushed();
    writing_ = true;
    if (state_ != State::body) expire_in(limits_.idle_time);
    socket_.async_write_some(asio::buffer(sending_) + sent_,
                             [this, self = shared_from_this()](ErrorCode error, std::size_t count) {
                               writing_ = false;
                               sent_ += count;
                               if (error || state_ == State::closed) return close();
                               flush();
                             });
  }

  void flushed() {
    if (state_ == State::answering) deadline_.expires_at(kNever);
    backlog_ = {};
    backlog_admitted_ = kFreeBacklog;
    if (state_ != State::flushing) return;
    if (keep_alive_) return await_request(State::idle, limits_.idle_time);
    state_ = State::lingering;
    request_.room.reset();
    inbox_.clear();
    ErrorCode ignored;
    socket_.shutdown(asio::socket_base::shutdown_send, ignored);
    expire_in(kLinger);
    read();
  }

  asio::ip::tcp::socket socket_;
  asio::steady_timer deadline_;
  asio::steady_timer heartbeat_timer_;
  asio::steady_timer room_timer_;
  const Limits& limits_;
  Handler& handler_;
  Owner& owner_;
  State state_ = State::head;

  /// Small enough that the inbox never holds a field of 64 KiB, at which Beast throws.
  std::array<char, 16 << 10> block_{};
  std::string inbox_;
  bool reading_ = false;
  std::unique_ptr<RequestReader> reader_;
  std::uint64_t admitted_ = 0;

  Request request_;  ///< Without its body.
  bool head_only_ = false;
  bool chunked_ = false;
  bool keep_alive_ = false;
  std::function<void()> on_silence_;
  std::function<void()> on_hang_up_;

  std::string outbox_;
  std::string sending_;
  std::size_t sent_ = 0;
  bool writing_ = false;
  Request backlog_;  ///< Only for its room.
  std::uint64_t backlog_admitted_ = kFreeBacklog;
};

}  // namespace reprise::http
