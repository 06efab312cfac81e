// A request's body, through the real routes, template and engine to its reply. There is no socket,
// and the model is a fake. The first byte chooses the route.
#include <condition_variable>
#include <deque>
#include <mutex>

#include "core/server/routes.hpp"
#include "tests/fuzz/request_seeds.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/constrained.hpp"
#include "tests/support/fake_runner.hpp"

namespace reprise::test {
namespace {

constexpr const char* kTemplate =
    "{% for m in messages %}<|pad|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
    "{{ m.content }}<|end|>{% endfor %}{% if add_generation_prompt %}<|pad|>assistant\n{% endif %}";

/// A client that hangs up once the reply has gone on for a while.
class Client final : public http::Responder {
 public:
  void send(http::Response /*response*/) override { done_ = true; }
  void begin_stream(http::Headers /*headers*/, std::function<void()> /*on_silence*/) override {}
  void write(std::string /*bytes*/) override {}
  void end_stream() override { done_ = true; }
  void on_hang_up(std::function<void()> callback) override { hang_up_ = std::move(callback); }

  void post(std::function<void()> task) override {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    posted_.notify_one();
  }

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

 private:
  bool done_ = false;
  std::function<void()> hang_up_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> tasks_;
};

class NoPictures final : public PictureReader {
  std::shared_ptr<const Picture> read(std::string_view /*base64*/,
                                      std::string_view /*where*/) override {
    throw Error("the model takes only text");
  }
};

std::unique_ptr<Runner> fake_model(std::uint32_t vocabulary) {
  auto runner = std::make_unique<FakeRunner>(Capacity{.vocabulary = vocabulary,
                                                      .context = 2048,
                                                      .step_tokens = 512,
                                                      .step_outputs = 64,
                                                      .pool_tokens = 8192,
                                                      .token_bytes = 8});
  runner->before_step = [fake = runner.get()] {
    expect(fake->violations.empty(), "the engine keeps the runner's rules");
    fake->steps.clear();
  };
  runner->edit_logits = [](std::span<const Token> /*history*/, std::span<float> logits) {
    logits[kEndToken] = 7;
  };
  return runner;
}

Service fake_service() {
  Service service{"fake", seam_tokenizer(true)};
  service.memory.ledger = std::make_shared<Ledger>(1 << 30);
  service.memory.history_bytes = 1 << 20;
  service.grammars = std::make_unique<Grammars>(service.tokenizer, std::vector{kEndToken});
  service.chat.chat_template = std::make_unique<ChatTemplate>(kTemplate, "the template",
                                                              std::map<std::string, std::string>());
  service.chat.prompter = std::make_unique<Prompter>(
      *service.chat.chat_template, *service.tokenizer, Prompter::Options{.memory = 1 << 20});
  service.pictures = std::make_unique<NoPictures>();
  service.runner = fake_model(service.tokenizer->size());
  service.engine = std::make_unique<Engine>(*service.runner, *service.tokenizer,
                                            Engine::Options{.end_tokens = {kEndToken}});
  return service;
}

const std::vector<Route>& posted_routes() {
  static const std::vector<Route> routes = [] {
    std::vector<Route> all = all_routes();
    std::erase_if(all, [](const Route& route) { return route.method != "POST"; });
    return all;
  }();
  return routes;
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
  static const Service service = fake_service();
  const Route& route = posted_routes()[take_choice(input, posted_routes().size())];
  const http::Request request{
      .method = "POST", .path = std::string(route.path), .body = std::string(input)};
  const auto client = std::make_shared<Client>();
  route.answer({service, request, client, [](const auto& task) { task(service); }});
  client->await_reply();
}

}  // namespace reprise::test
