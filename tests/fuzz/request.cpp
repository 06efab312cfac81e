// A request's body, through the real routes, template and engine to its reply. There is no socket,
// and the model is a fake. The first byte chooses the route.
#include <condition_variable>
#include <deque>
#include <mutex>
#include <nlohmann/json.hpp>

#include "core/lib/base/json.hpp"
#include "core/server/body_peek.hpp"
#include "core/server/routes.hpp"
#include "tests/fuzz/request_seeds.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/fake_service.hpp"

namespace reprise::test {
namespace {

/// A client that hangs up once the reply has gone on for a while.
class Client final : public http::Responder {
 public:
  void send(http::Response /*response*/) override { done_ = true; }
  void begin_stream(http::Headers /*headers*/) override { has_stream = true; }
  void on_silence(std::function<void()> /*callback*/) override {}
  void write(std::string /*bytes*/) override {}
  void end_stream() override { done_ = true; }
  void on_hang_up(std::function<void()> callback) override { hang_up_ = std::move(callback); }

  void post(std::function<void()> task) override {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    posted_.notify_one();
  }

  void post_slow(std::function<void()> task) override { post(std::move(task)); }

  void await_reply() {
    for (int patience = 48; !done_; --patience) {
      if (patience == 0) hang_up_();
      std::unique_lock lock(mutex_);
      posted_.wait(lock, [this] { return !tasks_.empty(); });
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
    }
  }

  bool has_stream = false;

 private:
  bool done_ = false;
  std::function<void()> hang_up_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> tasks_;
};

class NoPictures final : public PictureReader {
  std::shared_ptr<const Picture> read(std::string_view /*base64*/, std::string_view /*where*/,
                                      const Partition& /*partition*/) override {
    throw Error("the model takes only text");
  }
};

void make_brief(FakeRunner& fake) {
  fake.before_step = [&fake] {
    expect(fake.violations.empty(), "the engine keeps the runner's rules");
    fake.steps.clear();
  };
  fake.edit_logits = [](std::span<const Token> /*history*/, std::span<float> logits) {
    logits[kEndToken] = 7;
  };
}

const std::vector<Route>& posted_routes() {
  static const std::vector<Route> routes = [] {
    std::vector<Route> all = all_routes({});
    std::erase_if(all, [](const Route& route) { return !route.answer; });
    return all;
  }();
  return routes;
}

void check_peeks(std::string_view body) {
  const std::optional<std::string> model = asked_model(body);
  Json parsed;
  try {
    parsed = parse_json(body, "it");
  } catch (const Error&) {
    return;
  }
  if (!parsed.is_object()) return;
  expect(asks_for_stream(body) == (parsed.value("stream", Json()) == true),
         "the peek finds `stream`");
  const Json name = parsed.value("model", Json());
  const bool is_cut = model && model->size() > kLongestModelName;
  expect(is_cut || (name.is_string() ? model == name.get<std::string>() : !model),
         "the peek finds `model`");
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> inputs;
  for (const auto& [path, body] : sample_requests()) {
    const auto route = std::ranges::find(posted_routes(), path, &Route::path);
    expect(route != posted_routes().end(), "each seed has a route");
    inputs.push_back(with_choice(route - posted_routes().begin(), body));
  }
  return inputs;
}

void fuzz(std::string_view input) {
  static const auto owned = fake_service(std::make_unique<NoPictures>(), make_brief);
  const Service& service = *owned;
  const Route& route = posted_routes()[take_choice(input, posted_routes().size())];
  const http::Request request{
      .method = "POST", .path = std::string(route.path), .body = std::string(input)};
  const auto client = std::make_shared<Client>();
  const bool is_stream = asks_for_stream(input);
  check_peeks(input);
  std::shared_ptr<EarlyStream> early_stream;
  if (route.stream_shape != nullptr) {
    early_stream =
        std::make_shared<EarlyStream>(client, route.stream_shape(service.pipeline().model()));
  }
  route.answer({service.pipeline(),
                service.engine(),
                service.memory(),
                request,
                client,
                {},
                nullptr,
                early_stream,
                [&service](const auto& task) { task(service.engine()); },
                [&service](const auto& task) {
                  task(service.engine());
                  return true;
                }});
  expect(!is_stream || !early_stream || client->has_stream, "what is taken for a stream is one");
  client->await_reply();
}

}  // namespace reprise::test
