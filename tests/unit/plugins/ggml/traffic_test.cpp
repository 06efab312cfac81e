// Many sequences at once: what their steps cost in graphs, launches and bytes, and that none sees
// another's pages or state.
#include "tests/unit/plugins/ggml/rig.hpp"

using namespace reprise;
using namespace reprise::test;

namespace {

constexpr ModelShape kBothKinds{.heads = 2, .head_size = 64, .layers = 1, .delta_layers = 2};
constexpr std::array kShapes = {kBothKinds, ModelShape{.heads = 2, .head_size = 64, .window = 20},
                                ModelShape{.heads = 2, .head_size = 64, .latent = true},
                                ModelShape{.heads = 2, .head_size = 64, .blocks = 5}};
constexpr std::uint32_t kMostDrafts = 5;

sdk::Limits traffic_limits() {
  sdk::Limits limits{8192, 256, 32, 16384, 4};
  limits.draft_tokens = kMostDrafts;
  limits.window_tokens = 4096;
  return limits;
}

/// Requests that each read a text of their own. Every kept row of logits is held to the cpu's.
class Traffic {
 public:
  /// So many tokens of a request's text, and then drafts, of which `kept` are right.
  struct Turn {
    std::size_t request;
    std::uint32_t firm = 1;
    std::uint32_t drafts = 0;
    std::uint32_t kept = 0;
  };

  Traffic(const ModelShape& shape, std::size_t length, const ggml::Kind& kind = fast_kind())
      : weights_(shape), model(on_gpu(weights_.graph, traffic_limits(), gpu_options(), kind)) {
    for (Request& each : requests_) {
      each.text = weights_.tokens(length);
      each.wanted = run_cold(weights_.graph, with_threads(1), each.text);
    }
  }

  void end(std::size_t request) {
    requests_[request].sequence.reset();
    requests_[request].length = 0;
  }
  std::size_t length(std::size_t request) const { return requests_[request].length; }

  void step(const std::vector<Turn>& turns) {
    std::vector<sdk::Feed> feeds;
    feeds.reserve(turns.size());
    for (const Turn& turn : turns) feeds.push_back(requests_[turn.request].feed(model, turn));
    model.step(feeds);
    for (std::size_t i = 0; i < turns.size(); ++i) {
      const Turn& turn = turns[i];
      Request& own = requests_[turn.request];
      own.sequence->keep(turn.kept);
      const std::size_t right = feeds[i].output_count - (turn.drafts - turn.kept);
      own.length += turn.firm + turn.kept;
      own.logits.resize(right * kVocabulary);
      ++checked;
      if (right == 0) continue;
      wrong += error_at(own.logits, own.wanted, own.length - right) < kWholeModel ? 0 : 1;
    }
  }

 private:
  RandomModel weights_;

 public:
  ggml::Model model;
  std::size_t checked = 0;
  std::size_t wrong = 0;

 private:
  struct Request {
    sdk::Feed feed(sdk::Model& on, const Turn& turn) {
      if (!sequence) sequence = on.create();
      tokens.assign(&text.at(length), &text.at(length + turn.firm + turn.kept));
      tokens.resize(turn.firm + turn.drafts, 7);
      const std::uint32_t outputs = std::min(turn.firm, 1U) + turn.drafts;
      logits.resize(outputs * kVocabulary);
      sequence->reserve(tokens.size());
      sequence->reserve_window(tokens.size());
      return {sequence.get(), tokens, outputs, logits.data(), turn.drafts};
    }

    std::vector<std::int32_t> text;
    Logits wanted;
    std::unique_ptr<sdk::Sequence> sequence;
    std::size_t length = 0;
    std::vector<std::int32_t> tokens;
    Logits logits;
  };
  std::array<Request, 4> requests_;
};

/// Requests start, sit steps out, draft and end at random.
void run_at_random(Traffic& traffic, unsigned seed, int steps, std::size_t length,
                   std::uint32_t longest_prompt) {
  std::mt19937 random(seed);
  const auto below = [&](std::uint32_t end) { return static_cast<std::uint32_t>(random() % end); };
  for (int step = 0; step < steps; ++step) {
    std::vector<Traffic::Turn> turns;
    std::uint32_t prompt = longest_prompt;
    for (std::size_t request = 0; request < 4; ++request) {
      if (below(12) == 0 || traffic.length(request) + longest_prompt + 8 > length) {
        traffic.end(request);
      }
      if (below(4) == 0) continue;
      const bool reads = traffic.length(request) == 0 || below(4) == 0;
      const std::uint32_t firm = reads ? 1 + below(prompt + 1) : 1;
      prompt -= firm - 1;
      const std::uint32_t drafts = below(2) * below(kMostDrafts + 1);
      turns.push_back({request, firm, drafts, below(drafts + 1)});
    }
    traffic.step(turns);
  }
}

/// So many tokens whose keys and values are zeros, and a state of zeros.
std::unique_ptr<sdk::Sequence> blank(sdk::Model& model, const sdk::Footprint& sizes,
                                     std::uint32_t length) {
  auto sequence = model.create();
  sequence->reserve(length);
  sequence->import_tokens(length, std::vector<std::byte>(length * sizes.token_bytes).data());
  sequence->import_state(std::vector<std::byte>(sizes.state_bytes).data());
  return sequence;
}

}  // namespace

TEST_CASE("steady decoding builds no graph, with any drafts and requests that come and go") {
  Traffic traffic(kBothKinds, 200, tested_kind());
  std::mt19937 random(2);
  const auto graphs_built_in = [&](int steps) {
    const Watch watch(false);
    for (int step = 0; step < steps; ++step) {
      std::vector<Traffic::Turn> turns;
      for (std::size_t request = 0; request < 4; ++request) {
        if (random() % 50 == 0 || traffic.length(request) > 190) traffic.end(request);
        if (random() % 4 == 0) continue;
        const auto drafts = static_cast<std::uint32_t>(random() % (kMostDrafts + 1));
        turns.push_back({request, 1, drafts, static_cast<std::uint32_t>(random() % (drafts + 1))});
      }
      traffic.step(turns);
    }
    return Watch::counts.graphs_built;
  };
  CHECK(graphs_built_in(3000) > 0);
  CHECK(graphs_built_in(1000) == 0);
  CHECK(traffic.model.programs_built() < 50);
}

TEST_CASE("attention and recurrence are launched once a layer, however many sequences decode") {
  Traffic traffic(kBothKinds, 60, tested_kind());
  const Watch watch(false);
  traffic.step({{0, 9}, {1, 20}, {2, 3}, {3, 12}});
  const auto launches = [&](const std::vector<Traffic::Turn>& turns) {
    Watch::counts = {};
    traffic.step(turns);
    std::map<ggml_op, std::size_t>& all = Watch::counts.launches;
    return std::array{all[GGML_OP_FLASH_ATTN_EXT], all[GGML_OP_GATED_DELTA_NET]};
  };
  using Launches = std::array<std::size_t, 2>;
  CHECK(launches({{0}}) == Launches{1, 2});
  CHECK(launches({{0}, {1}, {2}, {3}}) == Launches{1, 2});
  CHECK(launches({{0, 1, 5, 5}, {1}, {2, 1, 2, 2}, {3, 10}}) == Launches{1, 2});
  CHECK(launches({{0, 1, 5, 2}, {1, 1, 3, 0}, {2, 1, 2, 1}}) == Launches{1, 2});
  // Before it, one more for the kept tokens of all three.
  CHECK(launches({{0}, {1}, {2}, {3}}) == Launches{1, 4});
}

TEST_CASE("a step sends the card a few bytes for each token and page, in one copy") {
  RandomModel weights({.heads = 1, .head_size = 64, .layers = 1});
  const sdk::Limits limits = traffic_limits();
  ggml::Model model = on_gpu(weights.graph, limits);
  constexpr std::uint32_t kDepth = 4000;
  const auto deep = blank(model, footprint(weights.graph, limits), kDepth);
  const auto text = weights.tokens(32);
  deep->reserve(32);
  const Watch watch(false);
  feed(model, *deep, kVocabulary, text);
  CHECK(Watch::counts.most_keys >= kDepth);
  CHECK(Watch::counts.uploads == 1);
  // Its mask has 256,000 bytes.
  CHECK(Watch::counts.bytes_uploaded < 2048);
}

TEST_CASE("attention reads the pages of running sequences, and not those of idle ones") {
  RandomModel weights({.heads = 1, .head_size = 64, .layers = 1});
  sdk::Limits limits = traffic_limits();
  limits.kv = &kQ8;
  ggml::Model model = on_gpu(weights.graph, limits);
  const sdk::Footprint sizes = footprint(weights.graph, limits);
  const auto text = weights.tokens(20);
  const Logits wanted = run_cold(weights.graph, with_threads(1), text, SIZE_MAX, &kQ8);
  // Pages move as floats, and any bits must survive that. Only the blocks' scales are tamed.
  std::vector<std::byte> before(3000 * sizes.token_bytes);
  std::mt19937 random(1);
  for (std::byte& each : before) each = static_cast<std::byte>(random());
  for (std::size_t at = 1; at < before.size(); at += kQ8.block_bytes) before[at] &= std::byte{0x3b};
  const auto idle = model.create();
  idle->reserve(3000);
  idle->import_tokens(3000, before.data());
  const auto running = model.create();
  const Watch watch;
  CHECK(error_at(feed(model, *running, kVocabulary, text, 19), wanted, 0) < kWholeModel);
  CHECK(Watch::counts.most_keys == 256);
  std::vector<std::byte> after(before.size());
  idle->export_tokens(0, 3000, after.data());
  CHECK(after == before);
}

TEST_CASE("the pool starts empty and grows, and a card that refuses loses nothing") {
  Traffic traffic(kBothKinds, 40, tested_kind());
  ggml::Model& model = traffic.model;
  CHECK(model.pool_tokens(ggml::kTokenPool) == 0);
  traffic.step({{0, 20}});
  CHECK(model.pool_tokens(ggml::kTokenPool) == 4096);
  const auto large = model.create();
  for (const int buffers : {0, 1}) {
    const FullCard card(buffers);
    CHECK_THROWS_AS(large->reserve(5000), sdk::PoolFull);
    traffic.step({{0}});
  }
  large->reserve(5000);
  CHECK(model.pool_tokens(ggml::kTokenPool) == std::uint64_t{41} * ggml::kPage);
  traffic.step({{0}});
  CHECK_THROWS_AS(large->reserve(16384), sdk::PoolFull);
  CHECK(traffic.wrong == 0);
}

TEST_CASE("no pool is planned or grown past the largest tensor that the card addresses") {
  const ModelShape shape = GENERATE(from_range(kShapes));
  CAPTURE(shape.window, shape.latent, shape.blocks);
  const ggml::Device loads_ggml(fast_kind(), gpu_options());
  static decltype(ggml::ggml_backend_dev_supports_op) real = nullptr;
  const Replaced narrow(
      ggml::ggml_backend_dev_supports_op,
      [](ggml_backend_dev_t device, const ggml_tensor* op) {
        return (op->op != GGML_OP_SET_ROWS || op->ne[1] <= 10'000) && real(device, op);
      },
      real);
  Traffic traffic(shape, 40);
  traffic.step({{0, 20}});
  const auto first = traffic.model.create();
  const auto second = traffic.model.create();
  first->reserve(8000);
  CHECK_THROWS_AS(second->reserve(3000), sdk::PoolFull);
  second->reserve(1000);
  traffic.step({{0}});
  CHECK(traffic.wrong == 0);
}

TEST_CASE("prompts, drafts and decoding of unequal lengths side by side agree with cpu") {
  const ModelShape shape = GENERATE(from_range(kShapes));
  CAPTURE(shape.window, shape.latent, shape.blocks);
  Traffic traffic(shape, 1500);
  const Watch watch;
  run_at_random(traffic, 3, 100, 1500, 220);
  CHECK(Watch::counts.most_keys > 1024);
  // A near tie may select another block.
  CHECK(traffic.wrong <= (shape.blocks > 0 ? traffic.checked / 50 : 0));
}

TEST_CASE("short ones do so on the GPU's own kernels", "[.full]") {
  const ModelShape shape = GENERATE(from_range(kShapes));
  CAPTURE(shape.window, shape.latent, shape.blocks);
  Traffic traffic(shape, 60, tested_kind());
  run_at_random(traffic, 3, 6, 60, 10);
  CHECK(traffic.wrong == 0);
}
