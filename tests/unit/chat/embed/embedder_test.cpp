#include "core/chat/embed/embedder.hpp"

#include <future>
#include <random>
#include <semaphore>

#include "tests/support/catch.hpp"
#include "tests/support/fake_runner.hpp"

namespace reprise::test {
namespace {

using Outcome = Embeddings::Outcome;
using Texts = std::vector<Embedder::Text>;

constexpr std::uint32_t kWidth = 4;
constexpr std::uint32_t kStep = 16;

/// An embedder whose steps wait to be let through. A text's embedding is its last row.
struct Desk {
  Desk() {
    auto owned = std::make_unique<FakeRunner>(Capacity{.vocabulary = kWidth,
                                                       .context = kStep,
                                                       .step_tokens = kStep,
                                                       .step_outputs = kStep,
                                                       .pool_tokens = kStep,
                                                       .state_slots = 6});
    runner = owned.get();
    runner->before_step = [this] {
      started.release();
      allowed.acquire();
      if (fails) throw Error("the device is gone");
    };
    const sdk::Graph graph{
        {{.op = "input", .width = kWidth}}, kStep, {{REPRISE_GRAPH_POOLING, {REPRISE_POOL_LAST}}}};
    embedder =
        std::make_unique<Embedder>(std::move(owned), Pooler(graph, "fake"),
                                   ModelInfo{"fake", kStep, kWidth}, nullptr, ServiceMemory());
  }
  ~Desk() { allowed.release(10'000); }

  /// The sink notes how many steps have been run.
  std::future<std::pair<Embeddings, std::size_t>> submit(Texts texts,
                                                         CancelFlag hung_up = nullptr) const {
    const auto answer = std::make_shared<std::promise<std::pair<Embeddings, std::size_t>>>();
    embedder->submit(std::move(texts), std::move(hung_up),
                     [answer, fake = runner](Embeddings result) {
                       answer->set_value({std::move(result), fake->steps.size()});
                     });
    return answer->get_future();
  }

  std::counting_semaphore<> started{0};
  std::counting_semaphore<> allowed{0};
  std::atomic<bool> fails = false;
  FakeRunner* runner;
  std::unique_ptr<Embedder> embedder;
};

TEST_CASE("batches that run together each get their own embeddings, in order") {
  Desk desk;
  std::mt19937 random(1);
  std::vector<std::vector<float>> wanted(30);
  std::vector<decltype(desk.submit({}))> answers;
  for (std::vector<float>& values : wanted) {
    Texts texts(1 + random() % 12);
    for (Embedder::Text& text : texts) {
      text.resize(1 + random() % (random() % 2 == 0 ? 2 : kStep));
      for (Token& token : text) token = static_cast<Token>(random() % kWidth);
      for (const float value : FakeRunner::logits_after(text, kWidth)) values.push_back(value);
    }
    answers.push_back(desk.submit(texts));
  }
  desk.allowed.release(1000);
  for (std::size_t i = 0; i < wanted.size(); ++i) CHECK(answers[i].get().first.values == wanted[i]);
  CHECK(desk.runner->violations.empty());
}

TEST_CASE("a request passes a long batch, and shares its steps") {
  const std::size_t length = GENERATE(1, kStep);
  Desk desk;
  auto batch = desk.submit(Texts(100, {1, 2, 3, 0}));
  desk.started.acquire();
  auto single = desk.submit({Embedder::Text(length, 1)});
  desk.allowed.release(1000);
  CHECK(single.get().second == (length == 1 ? 2 : 3));
  CHECK(batch.get().second <= 27);
}

TEST_CASE("a batch ends after the step under way if its client leaves") {
  Desk desk;
  const auto hung_up = std::make_shared<std::atomic<bool>>(false);
  auto batch = desk.submit(Texts(100, {1, 2}), hung_up);
  desk.started.acquire();
  *hung_up = true;
  desk.allowed.release(1000);
  const auto answer = batch.get();
  CHECK(answer.first.outcome == Outcome::abandoned);
  CHECK(answer.second == 1);
}

TEST_CASE("a step that fails takes only its own batches with it") {
  Desk desk;
  desk.fails = true;
  auto batch = desk.submit(Texts(100, {1, 2}));
  desk.started.acquire();
  auto later = desk.submit({{1}});
  desk.allowed.release();
  CHECK(batch.get().first.failure == "the device is gone");
  desk.fails = false;
  desk.allowed.release();
  CHECK(later.get().first.values == FakeRunner::logits_after(std::vector<Token>{1}, kWidth));
}

TEST_CASE("texts that the model cannot take are refused at once") {
  const Desk desk;
  for (const Texts& texts :
       {Texts(), Texts(1), Texts{Embedder::Text(kStep + 1)}, Texts{{0}, {kWidth}}, Texts{{-1}}}) {
    CHECK_THROWS_AS(desk.submit(texts), Error);
  }
}

}  // namespace
}  // namespace reprise::test
