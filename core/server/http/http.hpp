// HTTP/1.1 with no knowledge of any API: a request in, a whole or streamed response out.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::http {

using Headers = std::vector<std::pair<std::string, std::string>>;

inline constexpr std::chrono::milliseconds kPauseForRoom(10);

struct Request {
  std::string method;  ///< HEAD arrives as GET; the transport drops the response's body.
  std::string path;
  std::string query;  ///< What follows "?", not decoded.
  Headers headers;
  std::string body;
  std::shared_ptr<void> room;  ///< Set by Handler::admit, and kept until the response has left.
  int waits = 0;               ///< How many times in a row Handler::admit has put off its answer.

  /// The first header of that name, in any case; empty if there is none.
  std::string_view header(std::string_view name) const;
};

struct Response {
  int status = 200;
  Headers headers;
  std::string body;
};

/// The way back to one request's client. Any thread may call, and no call blocks. Once the response
/// is complete or the client has left, calls do nothing. Dropping it before then drops the client.
/// It must not outlive the Server.
class Responder {
 public:
  virtual ~Responder() = default;

  virtual void send(Response response) = 0;

  /// Sends status 200.
  virtual void begin_stream(Headers headers) = 0;
  virtual void write(std::string bytes) = 0;
  virtual void end_stream() = 0;

  /// Runs `callback` on the I/O thread once nothing has been written for Limits::heartbeat, and
  /// again after each later write. It replaces an earlier one, and must not own this Responder.
  virtual void on_silence(std::function<void()> callback) = 0;
  /// Runs `callback` on the I/O thread if the client leaves, or has left, before the response ends.
  virtual void on_hang_up(std::function<void()> callback) = 0;
  /// Runs `task` on a worker, after this request's Handler::handle and its earlier tasks. All
  /// requests share a few workers, so it must neither wait nor take long.
  virtual void post(std::function<void()> task) = 0;
  /// Runs `task` on a thread of its own, beside this request's other tasks. It may wait and take
  /// long.
  virtual void post_slow(std::function<void()> task) = 0;
};

class Handler {
 public:
  virtual ~Handler() = default;

  /// I/O thread, before the body is read. A response ends the request there.
  virtual std::optional<Response> screen(const Request& head) = 0;
  /// I/O thread, after `screen`: the body may take this many bytes. One of unknown length is
  /// admitted again as it grows. A response ends the request there. If it leaves `head.waits` above
  /// 0, no more is read, and it is asked again after kPauseForRoom.
  virtual std::optional<Response> admit(Request& /*head*/, std::uint64_t /*body_bytes*/) {
    return {};
  }
  /// A worker, with the body: see Responder::post. The response may follow from any thread.
  virtual void handle(Request request, const std::shared_ptr<Responder>& responder) = 0;
  /// I/O thread. Words a refusal of the transport's own; `head` may be partial or empty.
  virtual Response refusal(const Request& head, int status, const std::string& message) = 0;
  /// I/O thread. Headers for whichever response this request gets.
  virtual Headers common_headers(const Request& head) = 0;
};

struct Limits {
  using Duration = std::chrono::milliseconds;

  std::size_t connections = 128;
  std::size_t header_bytes = 32 << 10;
  std::size_t body_bytes = 32 << 20;
  Duration header_time = std::chrono::seconds(10);
  Duration body_time = std::chrono::seconds(120);
  /// For a client that sends no next request, or takes no more of a response.
  Duration idle_time = std::chrono::seconds(120);
  Duration heartbeat = std::chrono::seconds(5);
};

struct Address {
  std::string ip;
  bool loopback = false;
};

/// The address that a name or an IP literal stands for; IPv4 if it has both kinds. Throws Error.
Address resolve(const std::string& host);

/// Whether `host` is an IPv4 address or an IPv6 address, with or without its brackets.
bool is_ip_literal(std::string_view host);

class Server {
 public:
  /// Listens, and serves on threads of its own. Throws Error if it cannot bind. `handler` must
  /// outlive the server.
  Server(const Address& address, std::uint16_t port, const Limits& limits, Handler& handler);
  /// Waits for all tasks, and gives the responses that they completed a moment to leave.
  ~Server();  // NOLINT(bugprone-exception-escape)

  std::uint16_t port() const;
  /// Such as "http://127.0.0.1:8080".
  std::string url() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reprise::http
