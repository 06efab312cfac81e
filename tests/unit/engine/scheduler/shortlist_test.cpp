// Shortlists change nothing but how many whole rows of logits are read.
#include <cmath>
#include <random>

#include "core/lib/base/logits.hpp"
#include "tests/unit/engine/scheduler/rig.hpp"

namespace reprise::test {
namespace {

constexpr std::uint32_t kListed = 16;

Capacity with_shortlists(std::uint32_t length = kListed) {
  Capacity capacity = kRoomy;
  capacity.step_outputs = 16;
  capacity.draft_tokens = 3;
  capacity.shortlist = length;
  return capacity;
}

/// One step whose row is `logits`.
struct Stepped {
  Stepped(const std::vector<float>& logits, double temperature) {
    runner.known_tokens = kKnown;
    runner.edit_logits = [&](auto, auto row) { std::ranges::copy(logits, row.begin()); };
    lists.temperature = temperature > 0 ? temperature : 1;
    REQUIRE(sequence->reserve(1));
    runner.step({&feed, 1});
  }
  LogitRow row() const { return {feed, 0, kRoomy.vocabulary, kKnown}; }

  FakeRunner runner{with_shortlists()};
  std::unique_ptr<Sequence> sequence = runner.create();
  std::vector<Token> tokens{1};
  std::vector<float> room = std::vector<float>(kRoomy.vocabulary);
  Shortlists lists;
  Feed feed{.sequence = sequence.get(), .tokens = tokens, .logits = room, .shortlists = &lists};
};

/// From a few likely tokens to none, with many ties or none.
std::vector<float> random_row(std::mt19937& random) {
  const unsigned levels = random() % 3 == 0 ? 12 : 1 << 20;
  const double spread = std::array{0.1, 1.0, 2.0, 5.0}.at(random() % 4);
  std::vector<float> logits(kRoomy.vocabulary);
  for (float& logit : logits) logit = -3 - spread * std::log((1.0 + random() % levels) / levels);
  return logits;
}

TEST_CASE("a shortlist gives the token that the whole row gives, under any settings") {
  std::mt19937 random(1);
  const auto one_of = [&random](std::initializer_list<double> values) {
    return values.begin()[random() % values.size()];
  };
  Sampler sampler;
  std::size_t rows_read = 0;
  constexpr std::size_t kTrials = 3000;
  for (std::size_t trial = 0; trial < kTrials; ++trial) {
    CAPTURE(trial);
    const std::vector<float> logits = random_row(random);
    std::vector<Token> history;
    for (const Logprob& it : likeliest(std::span(logits).first(kKnown), 2 * kListed)) {
      if (random() % 3 == 0) history.insert(history.end(), 1 + random() % 2, it.token);
    }
    Sampling sampling{.temperature = one_of({0, 1e-9, 0.3, 0.7, 1, 1, 2}),
                      .top_k = static_cast<std::uint32_t>(one_of({0, 0, 0, 1, 5, 15, 16, 40, 999})),
                      .top_p = one_of({1, 0, 0.3137, 0.7, 0.9513}),
                      .min_p = one_of({0, 0, 0, 0.003, 0.05, 1}),
                      .seed = random()};
    if (random() % 8 == 0) sampling.presence_penalty = one_of({1.5, 9, -3});
    if (random() % 8 == 0) sampling.frequency_penalty = one_of({0.5, -2});
    if (random() % 8 == 0) sampling.repetition_penalty = one_of({1.3, 5, 0.3});
    if (random() % 8 == 0) sampling.logit_bias = {{random() % kKnown, one_of({-1, -100, 9})}};
    std::vector<std::uint64_t> allowed(random() % 4 == 0 ? 3 : 0);
    for (std::uint64_t& word : allowed) word = (std::uint64_t{random()} << 32 | random()) | 3;

    const Stepped step(logits, sampling.temperature);
    LogitRow row = step.row();
    REQUIRE(sampler.draw(row, sampling, history, 0, allowed) ==
            Sampler().draw(std::span(logits).first(kKnown), sampling, history, 0, allowed));
    rows_read += step.runner.rows_read;
  }
  CHECK(rows_read > kTrials / 10);
  CHECK(rows_read < kTrials / 2);
}

TEST_CASE("a whole row is read only if what the shortlist lacks could matter") {
  // The listed tokens have 80% of this row, and the first ten of them 68%.
  std::vector<float> logits(kRoomy.vocabulary, -4.3F);
  for (std::size_t id = 0; id < kListed; ++id) logits[id] = -0.12F * id;
  const std::vector<Token> history{0, 3};
  const auto rows_read = [&](const Sampling& sampling, std::vector<std::uint64_t> allowed = {}) {
    const Stepped step(logits, sampling.temperature);
    LogitRow row = step.row();
    for (int draw = 0; draw < 2; ++draw) Sampler().draw(row, sampling, history, 0, allowed);
    return step.runner.rows_read;
  };
  CHECK(rows_read({.temperature = 0}) == 0);
  CHECK(rows_read({.top_k = 10, .top_p = 0.95}) == 0);
  CHECK(rows_read({.top_p = 0.7}) == 0);
  CHECK(rows_read({.temperature = 0.5, .top_p = 0.92}) == 0);
  CHECK(rows_read({.min_p = 0.2}) == 0);
  CHECK(rows_read({.top_k = 10, .presence_penalty = 9, .logit_bias = {{1, -100}}}) == 0);
  CHECK(rows_read({.top_k = 5}, {0xF0F0}) == 0);

  CHECK(rows_read({}) == 1);
  CHECK(rows_read({.top_p = 0.9}) == 1);
  CHECK(rows_read({.top_k = 20}) == 1);
  CHECK(rows_read({.temperature = 0, .logit_bias = {{99, 1}}}) == 1);
  CHECK(rows_read({.temperature = 0}, {0, 1}) == 1);
}

TEST_CASE("scores from a shortlist are those of the whole row") {
  std::mt19937 random(2);
  std::size_t rows_read = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const std::vector<float> logits = random_row(random);
    const Token chosen = likeliest(std::span(logits).first(kKnown), 1 + random() % 20).back().token;
    const std::size_t top = random() % 20;
    const Stepped step(logits, 0.5);
    const ScoredToken got = step.row().score(chosen, top);
    const ScoredToken wanted = score(logits, chosen, top, kKnown);
    const auto is_same = [](const Logprob& a, const Logprob& b) {
      return a.token == b.token && std::abs(a.value - b.value) < 1e-5;
    };
    REQUIRE(is_same(got.chosen, wanted.chosen));
    REQUIRE(std::ranges::equal(got.top, wanted.top, is_same));
    rows_read += step.runner.rows_read;
  }
  CHECK(rows_read > 50);
  CHECK(rows_read < 200);
}

TEST_CASE("a logit that is not finite fails a request, even if it is not on the shortlist") {
  Rig rig(with_shortlists());
  rig.runner.known_tokens = kKnown;
  const float bad = GENERATE(NAN, INFINITY);
  rig.runner.edit_logits = [bad](auto, auto logits) { logits[0] = bad; };
  Request request = raw("hello");
  request.sampling.temperature = 0;
  CHECK_THAT(rig.run(request).failure, ContainsSubstring("NaN or infinite"));
}

/// Drafts what a greedy model says.
struct GreedyDrafter : Drafter {
  void propose(std::span<Draft> drafts) override {
    for (Draft& draft : drafts) {
      std::vector<Token> history(draft.history.begin(), draft.history.end());
      while (draft.tokens.size() < draft.most) {
        const std::vector<float> logits = FakeRunner::logits_after(history, kEnd);
        history.push_back(std::ranges::max_element(logits) - logits.begin());
        draft.tokens.push_back(history.back());
        draft.probabilities.push_back(1);
      }
    }
  }
  bool fixed_depth() const override { return true; }
};

TEST_CASE("replies are the same from shortlists, with drafts and side by side") {
  const bool is_cut_off = GENERATE(true, false);
  GreedyDrafter drafter;
  Rig whole(with_shortlists(0));
  Rig listed(with_shortlists(), Layout::shared_pages, 4, {}, &drafter);
  listed.runner.known_tokens = kKnown;
  for (Rig* rig : {&whole, &listed}) {
    for (std::uint32_t index = 0; index < 6; ++index) {
      Request request = raw(repeated(20 + index, static_cast<char>('a' + index)), 60);
      request.sampling.temperature = index % 3 * 0.2;
      request.sampling.top_k = is_cut_off ? 4 : 0;
      request.logprobs = 2;
      request.score_prompt = !is_cut_off && index % 2 == 0;
      rig->add(request);
    }
    rig->drain();
  }
  CHECK(listed.scheduler.status().accepted > 60);
  CHECK((listed.runner.rows_read == 0) == is_cut_off);
  const auto is_same = [](const ScoredToken& a, const ScoredToken& b) {
    return a.chosen.token == b.chosen.token && std::abs(a.chosen.value - b.chosen.value) < 1e-5;
  };
  for (std::size_t index = 0; index < whole.replies.size(); ++index) {
    const Reply& reply = listed.replies[index];
    CHECK(reply.end.tokens.size() == 60);
    CHECK(std::ranges::equal(reply.scores, whole.replies[index].scores, is_same));
    CHECK(std::ranges::equal(reply.prompt_scores, whole.replies[index].prompt_scores, is_same));
  }
}

}  // namespace
}  // namespace reprise::test
