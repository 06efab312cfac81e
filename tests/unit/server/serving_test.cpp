// The server's threads together: transport, router, routes and engine, over a fake model.
#include <atomic>
#include <future>
#include <list>
#include <thread>

#include "core/server/body_peek.hpp"
#include "core/server/http/slow_work.hpp"
#include "core/server/openai/replies.hpp"
#include "core/server/router.hpp"
#include "core/server/routes.hpp"
#include "tests/support/fake_service.hpp"
#include "tests/unit/server/client.hpp"

namespace reprise {
namespace {

using http::Client;
using namespace std::chrono_literals;

class Gate {
 public:
  void pass() {
    ++arrivals_;
    opened_.wait_for(http::kPatience * 2);
  }
  void open() { opening_.set_value(); }
  int arrivals() const { return arrivals_; }

  void await_arrivals(int count) const {
    const auto deadline = std::chrono::steady_clock::now() + http::kPatience;
    while (arrivals_ < count && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(1ms);
    }
    REQUIRE(arrivals_ == count);
  }

 private:
  std::atomic<int> arrivals_ = 0;
  std::promise<void> opening_;
  std::shared_future<void> opened_ = opening_.get_future().share();
};

/// It holds a request up while that is still being parsed.
class SlowPictures final : public PictureReader {
 public:
  explicit SlowPictures(Gate& gate) : gate_(gate) {}

  std::shared_ptr<const Picture> read(std::string_view /*base64*/, std::string_view /*where*/,
                                      const Partition& /*partition*/) override {
    gate_.pass();
    throw Error("the model takes only text");
  }

 private:
  Gate& gate_;
};

/// A raw completion that waits before anything has read its body, as it would for room.
std::vector<Route> routes_with_slow_completions(Gate& gate) {
  std::vector<Route> routes = all_routes({});
  Route& route = *std::ranges::find(routes, "/v1/completions", &Route::path);
  route.answer = [&gate, answer = route.answer](const RouteCall& call) {
    gate.pass();
    answer(call);
  };
  return routes;
}

struct Served {
  Served() { router.open(*roster); }
  ~Served() {
    roster->close();
    router.close();
    roster->stop();
  }

  Gate gate;
  std::shared_ptr<Service> service = test::fake_service(
      std::make_unique<SlowPictures>(gate), [](auto& /*fake*/) {}, true);
  std::unique_ptr<Roster> roster = roster_of_one(service);
  Router router{Guards({}), routes_with_slow_completions(gate), openai::error_json};
  http::Server server{http::resolve("127.0.0.1"), 0, {.heartbeat = 10ms}, router};
};

struct Protocol {
  const char* path;
  const char* list;
  const char* picture;
  const char* beat;
  const char* failure;
};

constexpr Protocol kProtocols[] = {
    {"/v1/chat/completions", "messages", R"({"type": "image_url", "image_url": "data:;base64,"})",
     ": heartbeat", "data: {\"error\""},
    {"/v1/responses", "input", R"({"type": "input_image", "image_url": "data:;base64,"})",
     ": heartbeat", "event: response.failed"},
    {"/v1/messages", "messages", R"({"type": "image", "source": {"type": "base64", "data": ""}})",
     "event: ping", "event: error"}};

std::string post(const std::string& path, const std::string& body) {
  return http::post_head(path, body.size()) + body;
}

/// It ends with `stream`, so that all the rest has to be passed over.
std::string streamed(const Protocol& protocol, const std::string& messages) {
  return post(protocol.path, std::string("{\"") + protocol.list + "\": [" + messages +
                                 R"(], "max_tokens": 4, "max_output_tokens": 4, "stream": true})");
}

std::string showing(const std::string& parts) {
  return R"({"role": "user", "content": [)" + parts + "]}";
}

constexpr const char* kQuestion = R"({"role": "user", "content": "Hello"})";
constexpr const char* kStreamEnd = "\r\n0\r\n\r\n";

TEST_CASE("requests that are slow to parse have heartbeats, and hold up no other") {
  constexpr int kSlow = 12;
  Served served;
  std::list<Client> slow;
  for (int index = 0; index < kSlow; ++index) {
    const Protocol& protocol = kProtocols[index % 3];
    // Only a picture in the newest question is refused.
    const std::string rest =
        std::string(R"(, {"role": "assistant", "content": "a"}, )") + kQuestion;
    slow.emplace_back(served.server)
        .send(streamed(protocol, showing(protocol.picture) + (index % 2 == 0 ? rest : "")));
    for (int beat = 0; beat < 2; ++beat) slow.back().until(protocol.beat);
  }
  served.gate.await_arrivals(kSlow);
  Client quick(served.server);
  for (const Protocol& protocol : kProtocols) {
    CHECK_THAT(quick.send(streamed(protocol, kQuestion)).until(kStreamEnd),
               ContainsSubstring("\"reprise\":{"));
  }
  quick.send(http::get("/metrics")).until("reprise_requests_total");
  quick.send(http::get("/health")).until("recent_requests");

  served.gate.open();
  for (int index = 0; Client & client : slow) {
    CHECK_THAT(client.until(kStreamEnd),
               ContainsSubstring(index % 2 == 0 ? "\"reprise\":{" : kProtocols[index % 3].failure));
    ++index;
  }
}

TEST_CASE("a stream begins before its body is parsed, and nothing else does") {
  Served served;
  Client whole(served.server);
  Client stream(served.server);
  whole.send(post("/v1/completions", R"({"prompt": 1, "stream_options": {"stream": true}})"));
  served.gate.await_arrivals(1);
  stream.send(post("/v1/completions", R"({"prompt": "a", "max_tokens": 2, "stream": true})"));
  for (int beat = 0; beat < 5; ++beat) stream.until(": heartbeat");
  served.gate.open();
  stream.until("data: [DONE]");
  CHECK(whole.until("\r\n").starts_with("HTTP/1.1 400"));
}

TEST_CASE("no further picture is read for a client that has left") {
  auto served = std::make_unique<Served>();
  const Protocol& chat = kProtocols[0];
  Client client(served->server);
  client.send(streamed(chat, showing(std::string(chat.picture) + ", " + chat.picture)));
  served->gate.await_arrivals(1);
  client.stop_sending();
  client.until_closed();
  served->gate.open();
  served->router.close();
  CHECK(served->gate.arrivals() == 1);
}

TEST_CASE("a body asks for a stream as the routes read it") {
  for (const char* body : {R"({"stream": true})", R"({"a": [{"stream": false}], "stream": true})",
                           R"({"stream": false, "str\u0065am": true, "b": false})"}) {
    CHECK(asks_for_stream(body));
  }
  for (const char* body : {"", "true", R"({"a": {"stream": true}})", R"({"stream": [true]})",
                           R"({"stream": true, "stream": null})", R"({"stream": 1, "a": true})"}) {
    CHECK_FALSE(asks_for_stream(body));
  }
}

TEST_CASE("a body names its model as the routes read it") {
  for (const char* body :
       {R"({"model":"a\"b"})", R"({"x": "model", "model" : "a\u0022b", "y": {"model": "c"}})",
        R"({"model": "c", "x": "\\", "m\u006fdel": "a\"b"})",
        R"({"x": ["}]"], "model": "a\"b"})"}) {
    CHECK(asked_model(body) == "a\"b");
  }
  for (const char* body :
       {"", R"({"model": 1})", R"({"model": "a", "model": null})", R"({"model": "a)",
        R"({"x": {"model": "a"}})", R"({"models": "a"})", R"({"x": "\"model\": \"a\""})"}) {
    CHECK_FALSE(asked_model(body));
  }
}

TEST_CASE("slow tasks run at once up to the limit, and the others after them") {
  Gate gate;
  std::atomic<int> done = 0;
  {
    SlowWork work(20);
    for (int task = 0; task < 50; ++task) {
      work.run([&] {
        gate.pass();
        work.run([&] { ++done; });
      });
    }
    gate.await_arrivals(20);
    gate.open();
  }
  CHECK(done == 50);
}

}  // namespace
}  // namespace reprise
