// Whole models: sequences, drafts, taps, placement and memory.
#include <reprise/kv_rows.hpp>

#include "tests/unit/plugins/ggml/rig.hpp"

using namespace reprise;
using namespace reprise::test;

namespace {

constexpr ModelShape kHybrid{.heads = 2, .head_size = 64, .layers = 1, .delta_layers = 2};
const sdk::Limits kSmall{768, 64, 64, 1024, 3};

}  // namespace

TEST_CASE("a hybrid model agrees with the reference, and decodes on one graph") {
  RandomModel weights(kHybrid);
  const auto text = weights.tokens(30);
  const Logits wanted = reference_logits(weights.graph, text);
  ggml::Model model = on_gpu(weights.graph, kSmall);
  const auto sequence = model.create();
  CHECK(error_at(feed(model, *sequence, kVocabulary, Tokens(text).first(24)), wanted, 0) <
        kWholeModel);
  CHECK(error_at(feed(model, *sequence, kVocabulary, Tokens(text).last(6), 1), wanted, 24) <
        kWholeModel);
  CHECK(model.programs_built() == 2);
  CHECK(model.scratch_bytes(ggml::kDevice) <= footprint(weights.graph, kSmall).scratch_bytes);
  const std::int32_t beyond[] = {kVocabulary};
  CHECK_THROWS_WITH(feed(model, *sequence, kVocabulary, beyond), ContainsSubstring("vocabulary"));
}

TEST_CASE("plain steps and longer ones do not displace each other's graph") {
  RandomModel weights(kHybrid);
  const auto text = weights.tokens(28);
  const Logits wanted = run_cold(weights.graph, with_threads(1), text);
  ggml::Model model = on_gpu(weights.graph, kSmall);
  const auto sequence = model.create();
  // CUDA records a graph at its second run, and replays it from the third on.
  for (std::size_t first = 0, count = 6; first < text.size(); first += count, count = 7 - count) {
    const Logits got = feed(model, *sequence, kVocabulary, Tokens(text).subspan(first, count));
    CHECK(error_at(got, wanted, first) < kWholeModel);
  }
  CHECK(model.programs_built() == 2);
}

TEST_CASE("a sequence goes on after a fork, a move, an export and an import") {
  RandomModel weights(kHybrid);
  const auto text = weights.tokens(270);
  sdk::Limits limits = kSmall;
  limits.kv = &kQ8;
  const Logits wanted = run_cold(weights.graph, with_threads(1), text, SIZE_MAX, limits.kv);
  const sdk::Footprint sizes = footprint(weights.graph, limits);
  ggml::Model model = on_gpu(weights.graph, limits);
  auto source = model.create();
  feed(model, *source, kVocabulary, Tokens(text).first(250), 50);
  std::vector<std::byte> state(sizes.state_bytes);
  std::vector<std::byte> page(50 * sizes.token_bytes);
  source->export_state(state.data());
  source->export_tokens(200, 50, page.data());

  const auto fork = source->fork(200);
  auto crowd = source->fork(1);
  crowd->reserve(300);
  CHECK_THROWS_WITH(feed(model, *fork, kVocabulary, Tokens(text).first(1)),
                    ContainsSubstring("import_state"));
  fork->import_tokens(50, page.data());
  fork->import_state(state.data());
  CHECK(error_at(feed(model, *fork, kVocabulary, Tokens(text).last(20)), wanted, 250) <
        kWholeModel);
  CHECK_THROWS_AS(source->reserve(20), sdk::PoolFull);
  crowd.reset();
  CHECK(error_at(feed(model, *source, kVocabulary, Tokens(text).last(20)), wanted, 250) <
        kWholeModel);
}

TEST_CASE("four bits cost about as much as on cpu, whose encoder searches for a scale", "[.full]") {
  RandomModel weights({.heads = 2, .head_size = 64, .layers = 1});
  const auto text = weights.tokens(128);
  const Logits exact = run_cold(weights.graph, with_threads(1), text);
  sdk::Limits limits = kSmall;
  limits.kv = &kQ4;
  ggml::Model model = on_gpu(weights.graph, limits);
  const Logits on_card = feed(model, *model.create(), kVocabulary, text, 64);
  const Logits on_cpu = run_cold(weights.graph, with_threads(1), text, SIZE_MAX, &kQ4);
  CHECK(worst_error(on_card, exact, exact.size()) <
        1.25 * worst_error(on_cpu, exact, exact.size()));
}

TEST_CASE("keys and values are each held as their own quantizer says", "[.full]") {
  RandomModel weights({.heads = 2, .head_size = 64, .layers = 1});
  const auto text = weights.tokens(70);
  const Logits exact = run_cold(weights.graph, with_threads(1), text);
  using Parts = sdk::KvQuantizers;
  const auto [parts, bytes] = GENERATE(std::pair(Parts{&kQ8, &kQ4}, 2U * (34 + 18)),
                                       std::pair(Parts{nullptr, &kQ4}, 2U * (64 + 18)),
                                       std::pair(Parts{&kQ4, &kQ8}, 2U * (18 + 34)));
  const sdk::KvPair pair(parts, "pair");
  sdk::Limits limits = kSmall;
  limits.kv = pair.table();
  CHECK(footprint(weights.graph, limits).token_bytes == bytes);
  ggml::Model model = on_gpu(weights.graph, limits);
  const auto sequence = model.create();
  Logits on_card = feed(model, *sequence, kVocabulary, Tokens(text).first(40), 40);
  std::ranges::copy(feed(model, *sequence, kVocabulary, Tokens(text).last(30), 1),
                    std::back_inserter(on_card));
  const Logits on_cpu = run_cold(weights.graph, with_threads(1), text, SIZE_MAX, limits.kv);
  CHECK(worst_error(on_card, exact, exact.size()) <
        1.25 * worst_error(on_cpu, exact, exact.size()));
}

TEST_CASE("tentative tokens that are not kept leave no trace") {
  RandomModel weights(kHybrid);
  const auto text = weights.tokens(60);
  const Logits wanted = run_cold(weights.graph, with_threads(1), text);
  sdk::Limits limits = kSmall;
  limits.draft_tokens = 5;
  ggml::Model model = on_gpu(weights.graph, limits);
  const std::unique_ptr<sdk::Sequence> sequences[] = {model.create(), model.create()};
  std::size_t lengths[2] = {};
  struct Guess {
    std::uint32_t firm, drafts, kept;
  };
  const Guess guesses[] = {{9, 5, 2}, {1, 5, 0}, {1, 5, 5}, {0, 4, 0},
                           {8, 2, 0}, {0, 4, 3}, {4, 0, 0}};
  for (std::size_t round = 0; round < 8; ++round) {
    std::vector<std::int32_t> tokens[2];
    Logits logits[2];
    std::vector<sdk::Feed> feeds;
    for (const std::size_t i : {0, 1}) {
      const auto [firm, drafts, kept] = guesses[(round + 3 * i) % 7];
      tokens[i].assign(&text[lengths[i]], &text[lengths[i] + firm + kept]);
      tokens[i].resize(firm + drafts, 7);
      logits[i].resize(tokens[i].size() * kVocabulary);
      sequences[i]->reserve(firm + drafts);
      feeds.push_back({sequences[i].get(), tokens[i], firm + drafts, logits[i].data(), drafts});
    }
    model.step(feeds);
    for (const std::size_t i : {0, 1}) {
      const auto [firm, drafts, kept] = guesses[(round + 3 * i) % 7];
      CAPTURE(round, i);
      logits[i].resize((firm + kept) * kVocabulary);
      CHECK(error_at(logits[i], wanted, lengths[i]) < kWholeModel);
      sequences[i]->keep(kept);
      lengths[i] += firm + kept;
    }
  }
  CHECK(model.scratch_bytes(ggml::kDevice) <= footprint(weights.graph, limits).scratch_bytes);
}

TEST_CASE("after a step that the device fails, the sequences are as before") {
  RandomModel weights(kHybrid);
  const auto text = weights.tokens(30);
  const Logits wanted = run_cold(weights.graph, with_threads(1), text);
  sdk::Limits limits = kSmall;
  limits.draft_tokens = 5;
  ggml::Model model = on_gpu(weights.graph, limits);
  const auto [old, fresh] = std::pair(model.create(), model.create());
  feed(model, *old, kVocabulary, Tokens(text).first(24));
  std::vector<std::byte> before(footprint(weights.graph, limits).state_bytes);
  std::vector<std::byte> after(before.size());
  old->export_state(before.data());
  old->reserve(6);
  fresh->reserve(6);
  for (const std::uint32_t drafts : {0, 5}) {
    const FailingDevice device;
    const sdk::Feed feeds[] = {{old.get(), Tokens(text).last(6), 0, nullptr, drafts},
                               {fresh.get(), Tokens(text).first(6), 0, nullptr}};
    CHECK_THROWS_WITH(model.step(feeds), ContainsSubstring("failed a step"));
    old->export_state(after.data());
    CHECK(after == before);
  }
  CHECK(error_at(feed(model, *old, kVocabulary, Tokens(text).last(6)), wanted, 24) < kWholeModel);
  CHECK(error_at(feed(model, *fresh, kVocabulary, Tokens(text).first(6)), wanted, 0) < kWholeModel);
}

TEST_CASE("taps give every token's row, with or without logits") {
  RandomModel weights(kHybrid);
  const auto text = weights.tokens(12);
  sdk::Limits limits = kSmall;
  limits.taps = {1, static_cast<sdk::Value>(weights.graph.nodes.size() - 2)};
  const std::uint32_t outputs = GENERATE(0, 1, 12);
  const auto run = [&](sdk::Model&& model) {
    Logits rows(2 * 12 * 64);
    Logits logits(12 * kVocabulary);
    float* const taps[] = {rows.data(), &rows[12 * 64]};
    // The first step has the same ops, but may write over their results.
    for (float* const* wanted : {static_cast<float* const*>(nullptr), +taps}) {
      const auto sequence = model.create();
      sequence->reserve(12);
      const sdk::Feed one{sequence.get(), text, outputs, logits.data(), 0, 0, nullptr, wanted};
      model.step({&one, 1});
    }
    rows.insert(rows.end(), logits.begin(), logits.begin() + 64 * outputs);
    return rows;
  };
  CHECK(worst_error(run(on_gpu(weights.graph, limits)),
                    run(cpu::Model(weights.graph, limits, with_threads(1))), 64) < kWholeModel);
}

TEST_CASE("a borrower holds no second copy of its lender's matrices") {
  std::mt19937 random(1);
  MemoryTensor table(REPRISE_F32, {kVocabulary, 64}, "table");
  const MemoryTensor unread(REPRISE_F32, {kVocabulary, 64}, "table");
  table.randomize(random, 1);
  const auto graph_of = [](const sdk::Tensor& matrix) {
    sdk::Graph graph;
    sdk::append(graph, {"matmul", {sdk::append(graph, {"embed", {}, {matrix}})}, {matrix}});
    return graph;
  };
  sdk::Limits limits = kSmall;
  CHECK(footprint(graph_of(table.tensor()), limits).weight_bytes < 1.1 * table.bytes.size());
  const ggml::Model lender = on_gpu(graph_of(table.tensor()), limits);
  limits.lender_graph = graph_of(table.tensor());
  CHECK(footprint(graph_of(unread.tensor()), limits).weight_bytes == 0);
  limits.lender = &lender;
  ggml::Model borrower = on_gpu(graph_of(unread.tensor()), limits);
  const std::int32_t text[] = {5};
  CHECK(error_at(feed(borrower, *borrower.create(), kVocabulary, text),
                 run_cold(*limits.lender_graph, with_threads(1), text), 0) < kOneOp);
}

TEST_CASE("a card that is too small loses experts first, and then layers") {
  RandomModel weights({.heads = 2, .head_size = 64, .layers = 3, .experts = 4});
  std::int32_t layer = -1;
  for (sdk::Node& node : std::span(weights.graph.nodes).first(weights.graph.nodes.size() - 2)) {
    if (node.op == "attention") ++layer;
    node.layer = layer;
  }
  const auto text = weights.tokens(36);
  const Logits wanted = run_cold(weights.graph, with_threads(1), text);
  const sdk::Footprint whole = footprint(weights.graph, kSmall);
  ggml::Options options = gpu_options();
  const bool tiny = GENERATE(false, true);
  options.attention_on_cpu = tiny && GENERATE(false, true);
  sdk::Limits room = kSmall;
  room.context = options.kv_room;
  options.memory = tiny ? 0
                        : whole.weight_bytes - 1000 + 256 * whole.token_bytes +
                              footprint(weights.graph, room).scratch_bytes;
  const sdk::Footprint split = footprint(weights.graph, kSmall, options);
  CHECK(split.weight_bytes < whole.weight_bytes);
  CHECK(split.host_bytes > whole.weight_bytes - split.weight_bytes);
  CHECK(split.host_token_bytes == (options.attention_on_cpu ? whole.token_bytes : 0));

  ggml::Model model = on_gpu(weights.graph, kSmall, options);
  if (&tested_kind() != &metal::kKind) {  // It has no kernel for three experts.
    CHECK_THAT(model.traits().device, ContainsSubstring(tiny ? "CPU: the experts of layers 0 to 2, "
                                                             : "CPU: the experts of layer 0"));
    CHECK((model.traits().device.find(", the weights of layers 0 to 2") != std::string::npos) ==
          (tiny && !options.attention_on_cpu));
  }
  // A near tie may choose another expert, so a few rows may differ.
  const Logits got = feed(model, *model.create(), kVocabulary, text, 34);
  int close = 0;
  for (std::size_t row = 0; row < text.size(); ++row) {
    const auto at = got.begin() + row * kVocabulary;
    close += error_at({at, at + kVocabulary}, wanted, row) < kWholeModel ? 1 : 0;
  }
  CHECK(close >= 34);
  CHECK(model.scratch_bytes(ggml::kDevice) <= split.scratch_bytes);
}

TEST_CASE("recurrence without a kernel runs on the CPU only when that is asked for") {
  RandomModel weights(kHybrid);
  const auto text = weights.tokens(12);
  ggml::Kind lesser = tested_kind();
  lesser.limits.delta_head_size = 64;
  ggml::Options options = gpu_options();
  options.attention_on_cpu = false;
  CHECK_THROWS_WITH(on_gpu(weights.graph, kSmall, options, lesser),
                    ContainsSubstring("attention_on_cpu is true"));
  options.attention_on_cpu = true;
  CHECK(ggml::plan_model(lesser, options, weights.graph, kSmall).host_state_bytes > 0);
  ggml::Model model = on_gpu(weights.graph, kSmall, options, lesser);
  CHECK_THAT(model.traits().device, ContainsSubstring("2 gated_delta ops"));
  CHECK(error_at(feed(model, *model.create(), kVocabulary, text, 11),
                 run_cold(weights.graph, with_threads(1), text), 0) < kWholeModel);
}

TEST_CASE("another quantizer is refused by name") {
  RandomModel weights(kHybrid);
  sdk::Limits limits = kSmall;
  limits.kv = &kForeignQ8;
  CHECK_THROWS_WITH(footprint(weights.graph, limits), ContainsSubstring("layout foreign"));
}
