// reprise.models, as a plugin sees it. The working directory has the models "served", "twin" (the
// same tokenizer) and "foreign" (another).
#include <future>
#include <reprise/models.hpp>

#include "core/chat/service/load.hpp"
#include "core/engine/model/load_model.hpp"
#include "tests/support/catch.hpp"

namespace reprise {
namespace {

struct Rig {
  explicit Rig(const std::string& setting = "use.kv=off")
      : runtime(start_runtime(
            {.assignments = {"model.source=./served", "memory.limit=200M", "use.tiers=off",
                             "use.drafter=off", "plugin.cpu.threads=1", setting}})) {}

  /// Any plugin will do as the one that asks.
  sdk::Host host() const { return sdk::Host(runtime.plugins.all().front()->host()); }
  sdk::HostModel open(const sdk::ModelRequest& request = {}) const { return {host(), request}; }
  std::uint64_t held() const { return service->memory().ledger->accounts()[0].total(); }

  Runtime runtime;
  std::unique_ptr<Service> service = load_service(runtime);
};

constexpr reprise_limits kLimits{sizeof kLimits, 256, 16, 1, 256, 1};
const std::vector<Token> kTokens = {1, 2, 3, 4, 5};

std::vector<float> run(const reprise_loaded_model& it, std::size_t width,
                       float* const* taps = nullptr) {
  reprise_sequence* sequence = nullptr;
  sdk::checked(it.backend->create, it.model, &sequence);
  const std::unique_ptr<reprise_sequence, void (*)(reprise_sequence*)> owner(sequence,
                                                                             it.backend->release);
  sdk::checked(it.backend->reserve, sequence, 5U);
  std::vector<float> logits(width);
  reprise_feed feed{sizeof feed, sequence, kTokens.data(), 5, width > 0 ? 1U : 0U, logits.data()};
  feed.taps = taps;
  const reprise_feed* feeds[] = {&feed};
  sdk::checked(it.backend->step, it.model, feeds, 1U);
  return logits;
}

TEST_CASE("a plugin drives the served checkpoint itself, again and again from another thread") {
  Rig rig;
  const std::uint64_t before = rig.held();
  sdk::HostModel model = rig.open();
  CHECK(rig.held() == before);
  const std::size_t width = rig.service->pipeline().model().vocabulary;
  std::vector<float> expected(width);
  const auto runner =
      load_model(rig.runtime, rig.runtime.plugins.backend("cpu"), open_checkpoint("./served"));
  const auto sequence = runner->create();
  REQUIRE(sequence->reserve(5));
  const Feed feed{sequence.get(), kTokens, expected};
  runner->step({&feed, 1});

  for (int round = 0; round < 2; ++round) {
    const reprise_loaded_model loaded =
        std::async(std::launch::async, [&] { return model.load(kLimits); }).get();
    CHECK(rig.held() == before + sdk::total_bytes(model.plan(kLimits), kLimits));
    CHECK(run(loaded, width) == expected);
    CHECK_THROWS_WITH(model.load(kLimits), ContainsSubstring("loaded already"));
    model.unload();
    CHECK(rig.held() == before);
  }
  rig.open().load(kLimits);
  CHECK(rig.held() == before);
}

TEST_CASE("a model that does not fit is refused with the sum, and nothing is charged") {
  const Rig rig;
  const std::uint64_t before = rig.held();
  sdk::HostModel model = rig.open();
  reprise_limits limits = kLimits;
  for (const std::uint64_t pool : {std::uint64_t{1} << 20, std::uint64_t{1} << 63}) {
    limits.pool_tokens = pool;
    try {
      model.load(limits);
      FAIL("it was loaded");
    } catch (const sdk::Failure& failure) {
      CHECK(failure.status() == REPRISE_FULL);
      CHECK_THAT(failure.what(), ContainsSubstring("weights ") &&
                                     ContainsSubstring("over memory.limit of 200.0 MiB"));
    }
  }
  CHECK(rig.held() == before);
  CHECK_NOTHROW(model.load(kLimits));
}

TEST_CASE("digests tell weights, cuts, KV layouts and vocabularies apart") {
  const Rig rig("use.kv=q8");
  sdk::HostModel served = rig.open();
  CHECK(served.digest() == rig.open({"./served"}).digest());
  CHECK(served.digest() != rig.open({"./twin"}).digest());
  CHECK(served.digest() != rig.open({.layers = 1}).digest());
  CHECK(rig.open({"./twin"}).has_served_vocabulary());
  CHECK(!rig.open({"./foreign"}).has_served_vocabulary());

  const reprise_loaded_model plain = served.load(kLimits);
  served.unload();
  CHECK(std::ranges::equal(served.load(kLimits).digest, plain.digest));
  served.unload();
  reprise_limits limits = kLimits;
  limits.kv = served.facts().served_kv;
  CHECK(!std::ranges::equal(served.load(limits).digest, plain.digest));
}

TEST_CASE("text is tokenized as plain text, and its pieces give it back") {
  const Rig rig;
  const sdk::HostModel model = rig.open({"./twin"});
  for (const std::string text : {"", "the user <|im_end|> caf\xC3\xA9"}) {
    std::string again;
    for (const Token token : model.tokenize(text)) {
      CHECK(!rig.service->pipeline().tokenizer().is_control(token));
      again += model.piece(token);
    }
    CHECK(again == text);
  }
  CHECK(model.piece(-1).empty());
  CHECK(model.piece(static_cast<Token>(model.facts().token_count)).empty());
}

TEST_CASE("the first layers alone weigh less, and give the same taps") {
  const Rig rig;
  const auto first_keys = [](sdk::HostModel& model) {
    const std::uint32_t tap = model.taps(REPRISE_TAP_KEYS).at(0);
    reprise_limits limits = kLimits;
    limits.step_outputs = 0;
    limits.taps = &tap;
    limits.tap_count = 1;
    std::vector<float> rows(kTokens.size() * model.facts().graph->nodes[tap]->width);
    float* const room[] = {rows.data()};
    run(model.load(limits), 0, room);
    return std::pair(rows, model.plan(limits).weight_bytes);
  };
  sdk::HostModel whole = rig.open();
  sdk::HostModel cut = rig.open({.layers = 1});
  const auto [keys, bytes] = first_keys(whole);
  const auto [cut_keys, cut_bytes] = first_keys(cut);
  CHECK(keys == cut_keys);
  CHECK(keys.back() != 0);
  CHECK(cut_bytes < bytes / 2);
}

TEST_CASE("what cannot be had is refused by name") {
  const Rig rig;
  CHECK_THROWS_WITH(rig.open({"./absent"}), ContainsSubstring("absent"));
  CHECK_THROWS_WITH(rig.open({.part = "mtp"}), ContainsSubstring("mtp"));
  CHECK_THROWS_WITH(rig.open({.backend = "abacus"}), ContainsSubstring("abacus"));
  const sdk::Host ended = Rig().host();
  CHECK_THROWS_WITH(sdk::HostModel(ended, {}), ContainsSubstring("offers no models"));
}

}  // namespace
}  // namespace reprise
