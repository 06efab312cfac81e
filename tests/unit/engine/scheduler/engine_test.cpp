// The parts together: under random traffic, and behind the engine's thread.
#include <functional>
#include <future>
#include <limits>
#include <random>

#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/engine/cache/prompt.hpp"
#include "tests/support/tokenizers.hpp"
#include "tests/unit/engine/scheduler/rig.hpp"

namespace reprise::test {
namespace {

/// Clients that append to, edit, repeat and abandon earlier requests.
class Traffic {
 public:
  explicit Traffic(unsigned seed) : random_(seed) {}

  std::uint32_t below(std::size_t bound) { return random_() % bound; }

  Request next(const std::deque<Reply>& replies) {
    Request request{.max_tokens = below(12)};
    if (!sent.empty() && below(8) > 0) {
      const std::size_t earlier = sent.size() - 1 - below(std::min<std::size_t>(sent.size(), 6));
      request.prompt = sent[earlier].prompt;
      if (below(3) == 0) {
        request.prompt.resize(below(request.prompt.size()));
      } else if (below(4) > 0) {
        for (const char byte : replies[earlier].text) request.prompt.push_back(byte);
      }
    }
    if (request.prompt.size() > 180) request.prompt.resize(below(180));
    const std::size_t added = request.prompt.empty() || below(5) > 0 ? 1 + below(60) : 0;
    for (std::size_t count = 0; count < added; ++count) request.prompt.push_back('a' + below(3));
    request.sampling = {.temperature = below(3) * 0.5,
                        .top_k = below(2) * 20,
                        .top_p = below(2) == 0 ? 1 : 0.9,
                        .repetition_penalty = 1 + below(2) * 0.2,
                        .seed = below(3)};
    if (below(12) == 0) {
      request.logprobs = 1;
      request.score_prompt = true;
    }
    return sent.emplace_back(request);
  }

  std::vector<Request> sent;

 private:
  std::mt19937 random_;
};

void check_reply(const Request& request, const Reply& reply) {
  const std::string cold = cold_reply(request);
  if (!reply.failure.empty()) REQUIRE(reply.failure == "injected");
  if (!reply.failure.empty() || reply.end.reason == Reason::cancelled) {
    REQUIRE(cold.starts_with(reply.text));
    return;
  }
  REQUIRE(reply.text == cold);
  // There is no tier, so one that was preempted may have lost tokens. It then says so.
  const bool read_again = std::ranges::any_of(reply.end.report.warnings, [](const auto& warning) {
    return warning.find("were read again") != std::string::npos;
  });
  REQUIRE(reply.reused() + reply.read() >= request.prompt.size());
  REQUIRE((reply.reused() + reply.read() > request.prompt.size()) == read_again);
  REQUIRE(reply.end.report.read > 0);
  REQUIRE(reply.prompt_scores.size() == (request.score_prompt ? request.prompt.size() - 1 : 0));
}

TEST_CASE("under random traffic every reply is what a cold run alone gives") {
  const Layout layout = GENERATE(Layout::shared_pages, Layout::extents);
  std::size_t refusals = 0;
  std::size_t reused = 0;
  for (unsigned seed = 0; seed < 24; ++seed) {
    CAPTURE(seed, layout);
    Traffic traffic(seed);
    const std::uint32_t grain = 1U << traffic.below(6);
    // One draw a statement or a brace, so that every compiler makes the same traffic.
    const Capacity capacity{kRoomy.vocabulary,
                            256,
                            3 + traffic.below(60),
                            1 + traffic.below(8),
                            256 + 128 * traffic.below(6),
                            grain};
    const std::uint32_t slots = 1 + traffic.below(5);
    Rig rig(capacity, layout, slots, {.resident_sequences = 1 + traffic.below(12)});
    const bool faulty = seed % 4 == 0;
    rig.runner.before_step = [&] {
      if (faulty && traffic.below(40) == 0) throw std::runtime_error("injected");
    };
    for (int count = 0; count < 80; ++count) {
      rig.add(traffic.next(rig.replies));
      const std::uint32_t pace = traffic.below(3);
      rig.step(pace * traffic.below(16));
      if (traffic.below(5) == 0) *rig.replies[count - traffic.below(1 + count % 4)].cancel = true;
    }
    rig.drain();

    std::size_t reported = 0;
    for (std::size_t index = 0; index < rig.replies.size(); ++index) {
      CAPTURE(index);
      check_reply(traffic.sent[index], rig.replies[index]);
      const ReplyEnd& end = rig.replies[index].end;
      reported += end.report.read + std::max(end.reply_tokens, 1U) - 1;
      reused += end.report.reused;
    }
    if (!faulty) CHECK(reported == rig.runner.tokens_fed);
    refusals += rig.runner.refusals;
  }
  CHECK(refusals > 100);
  CHECK(reused > 20000);
}

TEST_CASE("with room for all, a request reuses its longest prefix with anything fed before") {
  Capacity capacity = kRoomy;
  capacity.pool_tokens = 1 << 20;
  Rig rig(capacity, GENERATE(Layout::shared_pages, Layout::extents));
  Traffic traffic(7);
  std::vector<std::vector<Token>> fed;
  for (int count = 0; count < 200; ++count) {
    Request request = traffic.next(rig.replies);
    request.sampling.logit_bias = raw("").sampling.logit_bias;
    std::size_t longest = 0;
    for (const auto& tokens : fed)
      longest = std::max(longest, common_prefix(tokens, request.prompt));
    const Reply& reply = rig.run(request);
    REQUIRE(reply.end.report.reused ==
            (request.score_prompt ? 0 : std::min(longest, request.prompt.size() - 1)));
    REQUIRE(reply.miss() != "evicted");
    fed.push_back(request.prompt);
    for (const char byte : reply.text.substr(0, reply.text.size() - 1)) fed.back().push_back(byte);
  }
}

TEST_CASE("the engine serves many threads at once") {
  FakeRunner runner(kRoomy);
  Engine engine(runner, ascii_text(),
                {.slots = 3, .queue = 1, .end_tokens = {kEnd}, .cache = with_explainer()});
  struct Client {
    Traffic traffic;
    std::deque<Reply> replies;
  };
  std::vector<Client> clients;
  std::vector<std::future<void>> threads;
  clients.reserve(4);
  for (unsigned seed = 0; seed < 4; ++seed) clients.push_back({Traffic(seed)});
  log::set_level(log::Level::warning);
  threads.reserve(clients.size());
  for (Client& client : clients) {
    threads.push_back(std::async(std::launch::async, [&engine, &client] {
      for (int count = 0; count < 40; ++count) {
        const Pending pending;
        const CancelFlag cancel =
            engine.submit(client.traffic.next(client.replies), pending.sink());
        if (count % 5 == 0) *cancel = true;
        client.replies.push_back(pending.wait());
      }
    }));
  }
  for (auto& thread : threads) thread.get();
  for (const Client& client : clients) {
    for (std::size_t index = 0; index < client.replies.size(); ++index) {
      check_reply(client.traffic.sent[index], client.replies[index]);
    }
  }
}

TEST_CASE("a tokenizer's control tokens are hidden, and its other added tokens shown") {
  const Tokenizer tokenizer = make_tokenizer(
      Vocabulary{.tokens = {"a", "Ġb"}, .added = {{"<|mark|>", 2, true}, {"<think>", 3, false}}});
  FakeRunner runner(kRoomy);
  runner.edit_logits = [](auto history, auto logits) { logits[history.size() % 4] = 1000; };
  log::set_level(log::Level::warning);
  Engine engine(runner, {tokenizer.size(), std::bind_front(&Tokenizer::shown, &tokenizer)}, {});
  const Pending pending;
  engine.submit({.prompt = {0}, .max_tokens = 4}, pending.sink());
  CHECK(pending.wait().text == " b<think>a");
}

TEST_CASE(
    "a full queue refuses all but admitted work, and stopping the engine ends every request") {
  FakeRunner runner(kRoomy);
  std::promise<void> go;
  runner.before_step = [gate = go.get_future().share()] { gate.wait(); };
  const std::array<Pending, 4> pending;
  log::set_level(log::Level::warning);
  {
    Engine engine(runner, ascii_text(), {.slots = 1, .queue = 2});
    for (std::size_t i = 0; i < 3; ++i) {
      CHECK(engine.has_free_slot() == (i == 0));
      engine.submit(raw("hi", 500), pending[i].sink());
    }
    CHECK_THROWS_AS(engine.submit(raw("hi"), nullptr), QueueFull);
    Request later = raw("hi", 500);
    later.is_admitted = true;
    engine.submit(later, pending[3].sink());
    go.set_value();
  }
  for (const Pending& each : pending) {
    CHECK(each.state->reply.over);
    CHECK(each.state->reply.failure.empty());
  }
  CHECK(runner.sequences() == 0);
}

TEST_CASE("a request that cannot run is refused before any event") {
  FakeRunner runner(kRoomy);
  Engine engine(runner, ascii_text(), {});
  const auto refuses = [&engine](const Request& request, const std::string& message) {
    CHECK_THROWS_WITH(engine.submit(request, nullptr), ContainsSubstring(message));
  };
  CHECK_THROWS_AS(engine.submit(raw(std::string(513, 'a')), nullptr), PromptTooLong);
  refuses(raw(std::string(513, 'a')), "prompt is too long: 513 tokens > 512 maximum");
  refuses({}, "the prompt is empty");
  refuses({.prompt = {1, 139}}, "token id 139");
  refuses({.prompt = {-1}}, "token id -1");
  refuses({.prompt = {1}, .sampling = {.logit_bias = {{139, 1}}}}, "logit_bias has the token id");
  refuses({.prompt = {1}, .sampling = {.temperature = -1}}, "temperature is -1");
  refuses({.prompt = {1}, .sampling = {.top_p = std::numeric_limits<double>::quiet_NaN()}},
          "top_p");
  refuses({.prompt = {1}, .sampling = {.repetition_penalty = 0}}, "repetition_penalty is 0");
  refuses({.prompt = {1}, .stop = {"\xC3"}}, "is not UTF-8");
}

}  // namespace
}  // namespace reprise::test
