// From logits to text: the sampler, scores, and the reply writer.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <random>

#include "core/engine/scheduler/detokenizer.hpp"
#include "core/engine/scheduler/sampler.hpp"
#include "core/lib/base/logits.hpp"
#include "tests/support/catch.hpp"

namespace reprise {
namespace {

/// Each token's probability, the slow and obvious way.
std::vector<double> naive_distribution(std::vector<float> logits, const Sampling& sampling,
                                       const std::vector<Token>& history, std::size_t prompt) {
  for (const auto& [token, bias] : sampling.logit_bias) logits[token] += bias;
  std::map<Token, int> in_reply;
  for (std::size_t at = 0; at < history.size(); ++at) in_reply[history[at]] += at >= prompt ? 1 : 0;
  for (const auto& [token, count] : in_reply) {
    float& logit = logits[token];
    logit = logit > 0 ? logit / sampling.repetition_penalty : logit * sampling.repetition_penalty;
    if (count > 0) logit = logit - sampling.presence_penalty - sampling.frequency_penalty * count;
  }
  std::vector<Token> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](Token a, Token b) { return logits[a] > logits[b]; });
  if (sampling.top_k > 0 && sampling.top_k < order.size()) order.resize(sampling.top_k);

  std::vector<double> shares(logits.size());
  shares[order[0]] = 1;
  if (sampling.temperature == 0) return shares;
  const auto weight = [&](Token token) {
    return std::exp((double{logits[token]} - logits[order[0]]) / sampling.temperature);
  };
  double total = 0;
  for (const Token token : order) total += weight(token);
  double kept = 0;
  for (const Token token : order) {
    if (weight(token) < sampling.min_p || (kept > 0 && kept >= sampling.top_p * total)) break;
    kept += shares[token] = weight(token);
  }
  for (double& share : shares) share /= kept;
  return shares;
}

TEST_CASE("the sampler draws what a sorted reference does") {
  std::mt19937 random(1);
  const auto one_of = [&random](std::initializer_list<double> values) {
    return values.begin()[random() % values.size()];
  };
  Sampler sampler;
  for (int trial = 0; trial < 1500; ++trial) {
    CAPTURE(trial);
    std::vector<float> logits(static_cast<std::size_t>(one_of({1, 2, 7, 256, 257, 1503})));
    const auto levels = static_cast<unsigned>(one_of({1, 5, 1 << 20}));  // Few levels make ties.
    const double range = one_of({0.01, 8, 200});
    for (float& logit : logits)
      logit = range * (static_cast<double>(random() % levels) / levels - 0.5);
    std::vector<Token> history(12);
    for (Token& token : history) token = random() % std::min<std::size_t>(logits.size(), 9);
    const Sampling sampling{.temperature = one_of({0, 0.3, 1, 1, 5}),
                            .top_k = static_cast<std::uint32_t>(one_of({0, 0, 1, 3, 40, 1000})),
                            .top_p = one_of({1, 1, 0, 0.3137, 0.9513}),
                            .min_p = one_of({0, 0, 0.05, 1}),
                            .presence_penalty = one_of({0, 1.5}),
                            .frequency_penalty = one_of({0, -0.25}),
                            .repetition_penalty = one_of({1, 1.3}),
                            .logit_bias = {{history[0], one_of({0, 3, -100})}},
                            .seed = random()};
    const auto shares = naive_distribution(logits, sampling, history, 5);
    const Token token = sampler.draw(logits, sampling, history, 5);
    const double before = std::accumulate(shares.begin(), shares.begin() + token, 0.0);
    const double uniform = uniform_at(sampling.seed, history.size());
    REQUIRE(shares[token] > 0);
    REQUIRE(uniform > before - 1e-6);
    REQUIRE(uniform < before + shares[token] + 1e-6);
  }
}

TEST_CASE("draws follow the distribution, over seeds and over positions") {
  const std::vector<float> logits{0.5F, -1, 2, 0, 1, -3, 1.5F, 1};
  const bool by_seed = GENERATE(true, false);
  Sampling sampling{.temperature = 1.3, .top_p = 0.9};
  const auto shares = naive_distribution(logits, sampling, {}, 0);
  REQUIRE(std::ranges::count(shares, 0.0) == 2);
  constexpr std::size_t kDraws = 40000;
  const std::vector<Token> history(kDraws);
  std::vector<double> counts(logits.size());
  Sampler sampler;
  for (std::size_t draw = 0; draw < kDraws; ++draw) {
    if (by_seed) sampling.seed = draw;
    ++counts[sampler.draw(logits, sampling, std::span(history).first(by_seed ? 0 : draw), 0)];
  }
  double chi_squared = 0;
  for (std::size_t token = 0; token < logits.size(); ++token) {
    const double expected = shares[token] * kDraws;
    if (expected == 0) CHECK(counts[token] == 0);
    if (expected > 0) chi_squared += std::pow(counts[token] - expected, 2) / expected;
  }
  CHECK(chi_squared < 20.5);  // 5 degrees of freedom, p = 0.001
}

TEST_CASE("extreme settings still give a token that is allowed") {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const std::vector<float> logits{3e38F, 1, -3e38F, 2, 0};
  const std::vector<Token> history{1, 2, 3};
  Sampling sampling{.temperature = GENERATE(0.0, 1e-320, 1e300),
                    .top_k = GENERATE(0U, 4U),
                    .top_p = GENERATE(0.5, 1.0),
                    .repetition_penalty = GENERATE(1e-300, 1e300),
                    .logit_bias = {{0, -kInfinity}, {1, -kInfinity}, {2, -kInfinity}}};
  CHECK(Sampler().draw(logits, sampling, history, 1) >= 3);
  CHECK_THROWS_WITH(Sampler().draw(std::span(logits).first(3), sampling, history, 1),
                    ContainsSubstring("rule out every token"));
}

TEST_CASE("weights and scores agree with double precision") {
  std::vector<float> logits(10003);
  for (std::size_t id = 0; id < logits.size(); ++id) logits[id] = (id * 37 % 10003) * -0.0085F;
  std::vector<float> weights(logits.size());
  exponentiate(logits, 0, 1, weights);
  double worst = 0;
  double total = 0;
  for (std::size_t id = 0; id < logits.size(); ++id) {
    total += std::exp(double{logits[id]});
    worst = std::max(worst, std::abs(weights[id] / std::exp(double{logits[id]}) - 1));
  }
  CHECK(worst < 4e-7);

  logits[9] = logits[5] = -0.001F;
  total += 2 * std::exp(-0.001) - weights[9] - weights[5];
  const ScoredToken scored = score(logits, 77, 3, logits.size());
  CHECK(scored.chosen.value == Approx(logits[77] - std::log(total)).epsilon(1e-6));
  REQUIRE(scored.top.size() == 3);
  CHECK(scored.top[0].value == Approx(-std::log(total)).epsilon(1e-6));
  CHECK(scored.top[1].token == 5);
  CHECK(scored.top[2].token == 9);
}

/// Checks every way to cut `bytes` into three tokens, and one token for each byte.
void check_every_split(const std::string& bytes, const std::vector<std::string>& stops,
                       const std::string& expected) {
  std::vector<std::vector<std::string>> splits(1);
  for (const char byte : bytes) splits[0].emplace_back(1, byte);
  for (std::size_t a = 0; a <= bytes.size(); ++a) {
    for (std::size_t b = a; b <= bytes.size(); ++b) {
      splits.push_back({bytes.substr(0, a), bytes.substr(a, b - a), bytes.substr(b)});
    }
  }
  for (const auto& tokens : splits) {
    Detokenizer writer(stops);
    std::string text;
    bool whole_characters = true;
    for (const std::string& token : tokens) {
      text += writer.write(0, token);
      whole_characters =
          whole_characters && (expected[std::min(text.size(), expected.size())] & 0xC0) != 0x80;
    }
    text += writer.finish();
    if (text != expected || !whole_characters)
      FAIL("wrong text for " << Catch::Detail::stringify(tokens));
  }
  SUCCEED();
}

TEST_CASE("a token comes with the text in which it starts") {
  Detokenizer detokenizer({"<a>!"});
  std::string all;
  for (const auto& [token, bytes] : std::vector<std::pair<Token, std::string>>{
           {1, "x\xC3"}, {2, "\xA9"}, {3, ""}, {4, "\xE2"}, {5, "<a>"}, {6, "y"}}) {
    all += "|" + detokenizer.write(token, bytes);
    for (const TokenInText& each : detokenizer.take_tokens()) {
      all += " " + std::to_string(each.token) + "@" + std::to_string(each.at);
    }
  }
  CHECK(all == "|x 1@0|é 2@0|||\uFFFD 4@0|<a>y 5@0 6@3");
}

TEST_CASE("text comes in whole characters, and broken ones as Python decodes them") {
  const auto replaced = [](const std::string& pattern) {
    std::string text;
    for (const char letter : pattern) text += letter == '?' ? "\uFFFD" : std::string(1, letter);
    return text;
  };
  check_every_split("aé€😀\uD7FF\U0010FFFFz", {}, "aé€😀\uD7FF\U0010FFFFz");
  check_every_split("x\xF1\x80\x80\xE1\x80\xC2y\x80z\x80\xBF", {}, replaced("x???y?z??"));
  check_every_split("\xC0\xAF\xE0\x80\xBF\xF0\x81\x82z", {}, replaced("????????z"));
  check_every_split("\xED\xA0\x80\xF4\x91\x92\x93\xFFz", {}, replaced("????????z"));
  check_every_split("cut \xF0\x9F\x98", {}, replaced("cut ?"));
  check_every_split("é€è€!after", {"è€", ""}, "é€");
  check_every_split("a\xE2\x82", {"\uFFFD"}, "a");
}

TEST_CASE("the text ends before the stop string that is completed first") {
  std::mt19937 random(2);
  const auto word = [&random](std::size_t length) {
    std::string letters;
    while (letters.size() < length) letters += static_cast<char>('a' + random() % 2);
    return letters;
  };
  for (int trial = 0; trial < 300; ++trial) {
    const std::string text = word(14);
    const std::vector<std::string> stops{word(2 + random() % 5), word(4 + random() % 3)};
    std::pair<std::size_t, std::size_t> first{text.size(), text.size()};  // its end, its start
    for (const std::string& stop : stops) {
      const std::size_t at = text.find(stop);
      if (at != std::string::npos) first = std::min(first, {at + stop.size(), at});
    }
    CAPTURE(text, stops);
    check_every_split(text, stops, text.substr(0, first.second));
  }
}

}  // namespace
}  // namespace reprise
