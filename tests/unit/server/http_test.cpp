// The transport alone, with limits small enough to reach, through plain sockets on loopback.
#include "core/server/http/http.hpp"

#include <future>
#include <stdexcept>
#include <thread>

#include "tests/unit/server/client.hpp"

namespace reprise::http {
namespace {

using namespace std::chrono_literals;

/// Repeats the request in brackets. "/hold" gives its responder to the test instead.
class Echo : public Handler {
 public:
  std::optional<Response> screen(const Request& head) override {
    if (head.path == "/early") return Response{403, {}, "[early]"};
    return std::nullopt;
  }

  void handle(Request request, const std::shared_ptr<Responder>& responder) override {
    if (request.path == "/hold") return held.set_value(responder);
    if (request.path == "/throw") throw std::runtime_error("a test's own failure");
    if (request.path == "/drop") return;
    if (request.path == "/block") unblocked.get_future().wait();
    responder->send({200, {}, "[" + request.path + "|" + request.query + "|" + request.body + "]"});
  }

  Response refusal(const Request& /*head*/, int status, const std::string& message) override {
    return {status, {}, message};
  }

  Headers common_headers(const Request& /*head*/) override { return {{"X-Common", "yes"}}; }

  std::promise<std::shared_ptr<Responder>> held;
  std::promise<void> unblocked;
};

struct Fixture {
  explicit Fixture(const Limits& limits = {}) : server(resolve("127.0.0.1"), 0, limits, echo) {}

  Echo echo;
  std::future<std::shared_ptr<Responder>> responder = echo.held.get_future();
  Server server;
};

TEST_CASE("one connection carries many requests, however their bytes are split") {
  const Fixture fixture;
  const std::string requests =
      get("/a?x=1") + post_head("/b", 3) + "abc" + get("/early") +
      "POST /c HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nde\r\n1\r\nf\r\n0\r\n\r\n";
  for (std::size_t split = 0; split < requests.size(); ++split) {
    Client client(fixture.server);
    client.send(requests.substr(0, split));
    std::this_thread::sleep_for(1ms);
    client.send(requests.substr(split));
    for (const char* body : {"[/a|x=1|]", "[/b||abc]", "[early]", "[/c||def]"}) {
      const std::string response = client.until("]");
      CHECK(response.ends_with(std::string("\r\n\r\n") + body));
      CHECK(response.find("X-Common: yes\r\n") != std::string::npos);
    }
  }
}

TEST_CASE("HEAD gets the length and no body") {
  const Fixture fixture;
  Client client(fixture.server);
  client.send("HEAD /a HTTP/1.1\r\n\r\n" + get("/b"));
  CHECK(client.until("\r\n\r\n").find("Content-Length: 6\r\n") != std::string::npos);
  CHECK(client.until("]").starts_with("HTTP/1.1 200 OK\r\n"));
}

TEST_CASE("a client that expects 100 is told to go on, or refused before it sends the body") {
  const Fixture fixture;
  Client client(fixture.server);
  client.send(post_head("/a", 2, "Expect: 100-continue\r\n"));
  CHECK(client.until("\r\n\r\n") == "HTTP/1.1 100 Continue\r\n\r\n");
  CHECK(client.send("hi").until("]").ends_with("[/a||hi]"));
  client.send(post_head("/early", 2, "Expect: 100-continue\r\n"));
  CHECK(client.until_closed().starts_with("HTTP/1.1 403"));
}

TEST_CASE("what is too large or not HTTP is refused before it is complete") {
  const Fixture fixture({.header_bytes = 1000, .body_bytes = 100});
  const auto status = [&](const std::string& bytes) {
    return Client(fixture.server).send(bytes).until_closed().substr(9, 3);
  };
  const std::string chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
  CHECK(status(post_head("/", 100, "Connection: close\r\n") + std::string(100, 'x')) == "200");
  CHECK(status(post_head("/", 101)) == "413");
  CHECK(status(post_head("/", 1 << 20) + std::string(1 << 20, 'x')) == "413");
  CHECK(status(chunked + "65\r\n") == "413");
  CHECK(status("GET /" + std::string(2000, 'x')) == "431");
  CHECK(status("GET / HTTP/1.1\r\nX: " + std::string(100000, 'x')) == "431");
  CHECK(status(chunked + "0\r\nX: " + std::string(100000, 'x') + "\r\n\r\n") == "431");
  CHECK(status("\x16\x03\x01 hello\r\n\r\n") == "400");
  CHECK(status("POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n") == "400");
}

TEST_CASE("the header limit holds for headers that come a few at a time") {
  const Fixture fixture({.header_bytes = 1000});
  Client client(fixture.server);
  client.send("GET / HTTP/1.1\r\n");
  for (int i = 0; i < 4; ++i) {
    client.send("X: " + std::string(300, 'x') + "\r\nY: y\r\n");
    std::this_thread::sleep_for(10ms);
  }
  CHECK(client.send("\r\n").until("\r\n").starts_with("HTTP/1.1 431"));
}

TEST_CASE("a slow request gets 408, and a silent connection is closed") {
  const Fixture fixture({.header_time = 300ms, .body_time = 300ms, .idle_time = 300ms});
  Client head(fixture.server);
  Client body(fixture.server);
  Client silent(fixture.server);
  Client idle(fixture.server);
  head.send("GET / HT");
  body.send(post_head("/", 5) + "ab");
  idle.send(get("/a")).until("]");
  CHECK(head.until_closed().starts_with("HTTP/1.1 408"));
  CHECK(body.until_closed().starts_with("HTTP/1.1 408"));
  CHECK(silent.until_closed().empty());
  CHECK(idle.until_closed().empty());
}

TEST_CASE("no time limit applies while the answer is being worked out") {
  Fixture fixture({.header_time = 300ms, .body_time = 300ms, .idle_time = 300ms});
  Client client(fixture.server);
  client.send(get("/hold"));
  const auto responder = fixture.responder.get();
  std::this_thread::sleep_for(400ms);
  responder->begin_stream({});
  std::this_thread::sleep_for(400ms);
  responder->write("late");
  CHECK(client.until("late").starts_with("HTTP/1.1 200"));
}

TEST_CASE("connections beyond the limit get 503") {
  const Fixture fixture({.connections = 1});
  Client first(fixture.server);
  first.send(get("/a")).until("]");
  CHECK(Client(fixture.server).send(get("/a")).until_closed().starts_with("HTTP/1.1 503"));
  CHECK(first.send(get("/b")).until("]").ends_with("[/b||]"));
}

TEST_CASE("a silent stream has heartbeats, which end with it") {
  Fixture fixture({.heartbeat = 10ms});
  Client client(fixture.server);
  client.send(get("/hold"));
  const auto responder = fixture.responder.get();
  responder->begin_stream({});
  responder->on_silence([weak = std::weak_ptr(responder)] {
    if (const auto alive = weak.lock()) alive->write("beat");
  });
  for (int i = 0; i < 3; ++i) client.until("4\r\nbeat\r\n");
  responder->end_stream();
  responder->write("too late");
  client.until("0\r\n\r\n");
  std::this_thread::sleep_for(30ms);
  CHECK(client.send(get("/a")).until("]").starts_with("HTTP/1.1 200"));
}

TEST_CASE("a stream to an HTTP/1.0 client has no chunks") {
  Fixture fixture;
  Client client(fixture.server);
  client.send("GET /hold HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
  const auto responder = fixture.responder.get();
  responder->begin_stream({});
  responder->write("one");
  responder->write("two");
  responder->end_stream();
  CHECK(client.until_closed().ends_with("Connection: close\r\n\r\nonetwo"));
}

TEST_CASE("a hang-up is seen while nothing is written, even before anyone asks") {
  const bool asks_first = GENERATE(true, false);
  std::promise<void> seen;
  Fixture fixture;
  auto client = std::make_unique<Client>(fixture.server);
  client->send(get("/hold"));
  const auto responder = fixture.responder.get();
  if (!asks_first) {
    client.reset();
    std::this_thread::sleep_for(50ms);
  }
  responder->on_hang_up([&] { seen.set_value(); });
  client.reset();
  CHECK(seen.get_future().wait_for(kPatience) == std::future_status::ready);
}

TEST_CASE("a client that stops reading counts as gone") {
  std::promise<void> seen;
  Fixture fixture({.idle_time = 100ms});
  Client client(fixture.server);
  client.send(get("/hold"));
  const auto responder = fixture.responder.get();
  responder->on_hang_up([&] { seen.set_value(); });
  responder->begin_stream({});
  responder->write(std::string(32 << 20, 'x'));
  CHECK(seen.get_future().wait_for(kPatience) == std::future_status::ready);
}

TEST_CASE("a busy handler holds up no other client") {
  Fixture fixture;
  Client blocked(fixture.server);
  blocked.send(get("/block"));
  CHECK(Client(fixture.server).send(get("/early")).until("]").ends_with("[early]"));
  CHECK(Client(fixture.server).send(get("/a")).until("]").ends_with("[/a||]"));
  fixture.echo.unblocked.set_value();
  blocked.until("]");
}

TEST_CASE("a handler that throws or forgets its client leaves nobody waiting") {
  const Fixture fixture;
  CHECK(Client(fixture.server).send(get("/throw")).until_closed().empty());
  CHECK(Client(fixture.server).send(get("/drop")).until_closed().empty());
}

TEST_CASE("a response that is sent just before the server stops arrives") {
  auto fixture = std::make_unique<Fixture>();
  Client client(fixture->server);
  client.send(get("/hold"));
  fixture->responder.get()->send({503, {}, "goodbye"});
  fixture.reset();
  CHECK(client.until_closed().ends_with("goodbye"));
}

TEST_CASE("addresses are told apart without binding to them") {
  CHECK(resolve("localhost").ip == "127.0.0.1");
  for (const char* host : {"127.0.0.1", "127.0.0.2", "::1", "[::1]"}) CHECK(resolve(host).loopback);
  for (const char* host : {"0.0.0.0", "::", "192.0.2.1"}) CHECK_FALSE(resolve(host).loopback);
}

}  // namespace
}  // namespace reprise::http
