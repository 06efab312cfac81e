// What a feed may carry beside tokens: drafts, taps, rows of floats and positions.
#include <utility>

#include "tests/support/catch.hpp"
#include "tests/unit/plugins/cpu/harness.hpp"

using namespace reprise;
using namespace reprise::test;

namespace {

/// A sequence that follows one text, with guesses that go wrong at a random place.
struct Guesser {
  sdk::Feed guess(Tokens text, std::mt19937& random) {
    const std::uint32_t firm = random() % 8 == 0 ? random() % 40 : random() % 2;
    const std::uint32_t drafts = random() % 32;
    kept = random() % (drafts + 1);
    right = firm + kept;
    tokens.assign(&text[length], &text[length] + firm + drafts);
    for (std::size_t i = right; i < tokens.size(); ++i) tokens[i] = (tokens[i] + 1) % kVocabulary;
    logits.assign(tokens.size() * kVocabulary, 0);
    sequence->reserve(tokens.size());
    return {sequence.get(), tokens, firm + drafts, logits.data(), drafts};
  }

  std::unique_ptr<sdk::Sequence> sequence;
  std::size_t length = 0;
  std::uint32_t kept = 0;
  std::uint32_t right = 0;
  std::vector<std::int32_t> tokens;
  Logits logits;
};

void step_one(sdk::Model& model, sdk::Feed one) {
  const auto sequence = model.create();
  sequence->reserve(one.tokens.size());
  one.sequence = sequence.get();
  model.step({&one, 1});
}

}  // namespace

TEST_CASE("kept tentative tokens leave the bits of a sequence that was fed only those") {
  for (const std::uint32_t delta_layers : {0, 2}) {
    CAPTURE(delta_layers);
    RandomModel weights({.type = REPRISE_Q8_0,
                         .delta_layers = delta_layers,
                         .experts = 6,
                         .window = 5,
                         .blocks = delta_layers});
    const auto text = weights.tokens(600);
    const Logits cold = run_cold(weights.graph, with_threads(1), text);
    const sdk::Limits limits{1024, 600, 600, 4 * 640, 4, nullptr, 31};
    cpu::Model model(weights.graph, limits, with_threads(3));
    const auto state_of = [&](const sdk::Sequence& sequence) {
      std::vector<std::byte> bytes(
          cpu::Model::plan(weights.graph, limits, with_threads(1)).state_bytes);
      sequence.export_state(bytes.data());
      return bytes;
    };
    std::mt19937 random(delta_layers);
    std::vector<Guesser> crowd(3);
    for (Guesser& each : crowd) each.sequence = model.create();
    while (std::ranges::all_of(crowd, [](const Guesser& each) { return each.length < 520; })) {
      const sdk::Feed feeds[] = {crowd[0].guess(text, random), crowd[1].guess(text, random),
                                 crowd[2].guess(text, random)};
      // Some wait for their verdict while others are stepped.
      const std::size_t together = random() % 4;
      model.step(std::span(feeds).first(together));
      model.step(std::span(feeds).subspan(together));
      for (Guesser& each : crowd) {
        const std::size_t floats = each.right * kVocabulary;
        REQUIRE(same_bits(std::span(each.logits).first(floats),
                          std::span(cold).subspan(each.length * kVocabulary, floats)));
        each.sequence->keep(each.kept);
        each.length += each.right;
      }
    }
    for (const Guesser& each : crowd) {
      const auto plain = model.create();
      feed(model, *plain, kVocabulary, Tokens(text).first(each.length));
      CHECK((state_of(*each.sequence) == state_of(*plain)));
    }
  }
}

TEST_CASE("tentative tokens are bounded, planned for, and must be settled") {
  RandomModel weights({.delta_layers = 1});
  const auto tokens = weights.tokens(9);
  sdk::Limits limits = kLimits;
  limits.draft_tokens = 4;
  CHECK(cpu::Model::plan(weights.graph, limits, with_threads(1)).scratch_bytes >
        cpu::Model::plan(weights.graph, kLimits, with_threads(1)).scratch_bytes);
  cpu::Model model(weights.graph, limits, with_threads(1));
  const auto sequence = model.create();
  sequence->reserve(20);
  sdk::Feed one{sequence.get(), tokens, 0, nullptr, 5};
  CHECK_THROWS_WITH(model.step({&one, 1}), ContainsSubstring("tentative"));
  one.draft_count = 4;
  model.step({&one, 1});
  CHECK_THROWS_WITH(model.step({&one, 1}), ContainsSubstring("keep must come first"));
  CHECK_THROWS_WITH(sequence->export_state(nullptr), ContainsSubstring("keep must come first"));
  CHECK_THROWS_WITH(sequence->keep(5), ContainsSubstring("4 tentative"));
  sequence->keep(1);
  CHECK_THROWS_WITH(sequence->fork(7), ContainsSubstring("6 tokens"));
}

TEST_CASE("a tap gives its node's rows for every token, and changes no logit") {
  RandomModel weights({.delta_layers = 1});
  const auto tokens = weights.tokens(40);
  const Logits cold = run_cold(weights.graph, with_threads(1), tokens);
  for (sdk::Value node = 0; node < weights.graph.nodes.size(); node += 3) {
    CAPTURE(node);
    sdk::Graph head = weights.graph;
    head.nodes.resize(node + 1);
    const Logits wanted = run_cold(head, with_threads(1), tokens);
    sdk::Limits limits = kLimits;
    limits.taps = {0, node};
    Logits tapped(wanted.size());
    Logits logits(kVocabulary);
    float* const taps[] = {nullptr, tapped.data()};
    cpu::Model model(weights.graph, limits, with_threads(2));
    step_one(model, {.tokens = tokens, .output_count = 1, .logits = logits.data(), .taps = taps});
    CHECK(same_bits(tapped, wanted));
    CHECK(same_bits(logits, std::span(cold).last(kVocabulary)));

    limits.step_outputs = 0;
    std::ranges::fill(tapped, 0);
    cpu::Model without_logits(head, limits, with_threads(2));
    step_one(without_logits, {.tokens = tokens, .taps = taps});
    CHECK(same_bits(tapped, wanted));
  }
}

TEST_CASE("given embeddings and positions stand in for those of the tokens") {
  RandomModel weights({});
  for (sdk::Node& node : weights.graph.nodes) {
    if (node.op != "rope") continue;
    for (std::size_t i = 0; i < node.numbers("frequencies").size(); ++i)
      node.attributes["axes"].push_back(i % 3);
  }
  auto tokens = weights.tokens(3);
  const auto table = weights.graph.nodes[0].weights[0].floats();
  cpu::Model model(weights.graph, kLimits, with_threads(1));
  const auto run = [&](sdk::Feed one) {
    Logits logits(kVocabulary);
    one.tokens = tokens;
    one.output_count = 1;
    one.logits = logits.data();
    step_one(model, one);
    return logits;
  };
  std::int32_t positions[] = {-2, -2, -2, -1, -1, -1, 0, 0, 0};
  const Logits moved = run({.position_offset = -2});
  CHECK(same_bits(moved, run({.positions = positions})));
  CHECK_FALSE(same_bits(moved, run({})));
  const float* const embeddings[] = {
      nullptr, &table[std::exchange(tokens[1], -1) * ModelShape{}.width], nullptr};
  CHECK(same_bits(moved, run({.embeddings = embeddings, .positions = positions})));
  positions[5] = 4;
  CHECK(worst_error(moved, run({.embeddings = embeddings, .positions = positions}), kVocabulary) >
        1e-3);
}

TEST_CASE("a route takes the lowest ids of equal scores, and valid ids of any") {
  sdk::Graph graph;
  sdk::append(graph, {"route",
                      {sdk::append(graph, {.op = "input", .width = 5})},
                      {},
                      {{"count", {2}}, {"normalize", {1}}}});
  cpu::Model model(graph, kLimits, with_threads(1));
  const float scores[] = {1, 3, 1, 3, 3, 7, 7, 7, 7, 7, NAN, NAN, NAN, NAN, NAN};
  const std::int32_t tokens[3] = {};
  Logits got(12);
  sdk::Feed one{.tokens = tokens, .output_count = 3, .logits = got.data()};
  CHECK_THROWS_WITH(step_one(model, one), ContainsSubstring("lacks the inputs"));
  one.inputs = scores;
  step_one(model, one);
  got.resize(10);
  CHECK(got == Logits{1, 3, 0.5, 0.5, 0, 1, 0.5, 0.5, 0, 1});
}

TEST_CASE("a model holds no second copy of its lender's matrices") {
  std::mt19937 random(1);
  MemoryTensor table(REPRISE_Q8_0, {77, 64}, "table");
  MemoryTensor unread(REPRISE_Q8_0, {77, 64}, "table");
  MemoryTensor other(REPRISE_Q8_0, {77, 64}, "other");
  table.randomize(random, 1);
  const auto graph_of = [](const MemoryTensor& matrix) {
    sdk::Graph graph;
    sdk::append(
        graph,
        {"matmul", {sdk::append(graph, {"embed", {}, {matrix.tensor()}})}, {matrix.tensor()}});
    return graph;
  };
  const cpu::Model lender(graph_of(table), kLimits, with_threads(2));
  sdk::Limits limits = kLimits;
  limits.lender_graph = graph_of(table);
  limits.lender = &lender;
  CHECK(cpu::Model::plan(graph_of(unread), limits, with_threads(2)).weight_bytes == 0);
  CHECK(cpu::Model::plan(graph_of(other), limits, with_threads(2)).weight_bytes > 0);
  cpu::Model borrower(graph_of(unread), limits, with_threads(2));
  const std::int32_t tokens[] = {5, 76};
  CHECK(same_bits(feed(borrower, *borrower.create(), 77, tokens),
                  run_cold(graph_of(table), with_threads(1), tokens)));
}
