// The same tokens give the same bits, however they reach the backend.
#include "tests/support/catch.hpp"
#include "tests/support/random_model.hpp"
#include "tests/unit/plugins/cpu/harness.hpp"

using namespace reprise;
using namespace reprise::test;

namespace {

/// Sequences that grow along two texts, which share their start, by random operations.
class Crowd {
 public:
  Crowd(unsigned seed, const reprise_kv_quantizer* kv)
      : weights_({.type = REPRISE_Q8_0, .heads = 4, .key_heads = 2, .latent = seed >= 4}, seed),
        limits_{1024, 600, 600, kPoolTokens, 0, kv},
        model_(weights_.graph, limits_, with_threads(3)),
        random_(seed) {
    texts_[0] = texts_[1] = weights_.tokens(600);
    std::reverse(texts_[1].begin() + kShared, texts_[1].end());
    for (int i = 0; i < 2; ++i)
      cold_[i] = run_cold(weights_.graph, with_threads(1), texts_[i], SIZE_MAX, kv);
    for (Member& member : members_) member.sequence = model_.create();
  }

  void change_one() {
    Member& member = members_[random_() % 4];
    const Member& source = members_[random_() % 4];
    const std::uint32_t length = source.length - random_() % (source.length / 2 + 1);
    const int text = length <= kShared ? static_cast<int>(random_() % 2) : source.text;
    if (&member == &source) {
      member.sequence->truncate(length);
    } else if (random_() % 2 == 0) {
      member.sequence = source.sequence->fork(length);
    } else {
      copy_through_bytes(*source.sequence, length, member);
    }
    member.length = length;
    member.text = text;
  }

  /// One step for all, each with its own number of tokens and of logits.
  void step() {
    std::vector<sdk::Feed> feeds;
    Logits logits[4];
    const std::uint32_t most = random_() % 2 == 0 ? 4 : 150;
    for (int i = 0; i < 4; ++i) {
      Member& member = members_[i];
      const std::uint32_t count = std::min<std::uint32_t>(random_() % most, 600 - member.length);
      if (count == 0) continue;
      const std::uint32_t outputs = random_() % (count + 1);
      logits[i].resize(outputs * kVocabulary);
      member.sequence->reserve(count);
      feeds.push_back({member.sequence.get(),
                       Tokens(texts_[member.text]).subspan(member.length, count), outputs,
                       logits[i].data()});
      member.length += count;
    }
    model_.step(feeds);
    for (int i = 0; i < 4; ++i) {
      const auto cold = std::span(cold_[members_[i].text]).first(members_[i].length * kVocabulary);
      REQUIRE(same_bits(logits[i], cold.last(logits[i].size())));
    }
  }

  void require_no_page_lost() {
    for (Member& member : members_) member.sequence.reset();
    const auto all = model_.create();
    REQUIRE_THROWS_AS(all->reserve(kPoolTokens + 1), sdk::PoolFull);
    REQUIRE_NOTHROW(all->reserve(kPoolTokens));
  }

 private:
  static constexpr std::uint32_t kShared = 100;
  /// Just what the contract promises will do: each sequence's room, rounded up to the grain.
  static constexpr std::uint32_t kPoolTokens = 4 * 640;

  struct Member {
    std::unique_ptr<sdk::Sequence> sequence;
    std::uint32_t length = 0;
    int text = 0;
  };

  void copy_through_bytes(const sdk::Sequence& source, std::uint32_t length, Member& member) {
    member.sequence = model_.create();
    for (std::uint32_t done = 0; done < length;) {
      const std::uint32_t count = std::min<std::uint32_t>(1 + random_() % 200, length - done);
      std::vector<std::byte> bytes(
          count * cpu::Model::plan(weights_.graph, limits_, with_threads(1)).token_bytes);
      source.export_tokens(done, count, bytes.data());
      member.sequence->reserve(count);
      member.sequence->import_tokens(count, bytes.data());
      done += count;
    }
  }

  RandomModel weights_;
  sdk::Limits limits_;
  cpu::Model model_;
  std::mt19937 random_;
  std::vector<std::int32_t> texts_[2];
  Logits cold_[2];
  Member members_[4];
};

}  // namespace

TEST_CASE("logits do not depend on chunk sizes or threads") {
  for (const reprise_type type : {REPRISE_F16, REPRISE_Q8_0, REPRISE_Q4_K, REPRISE_Q6_K}) {
    RandomModel model({.type = type,
                       .width = 256,
                       .heads = 4,
                       .key_heads = 2,
                       .head_size = 64,
                       .delta_layers = type == REPRISE_Q8_0 ? 2U : 0U,
                       .experts = type == REPRISE_Q8_0 || type == REPRISE_Q4_K ? 7U : 0U});
    auto tokens = model.tokens(540);
    const Logits whole = run_cold(model.graph, with_threads(1), tokens);
    const std::pair<std::size_t, std::size_t> ways[] = {{1, 2},  {7, 3},    {16, 1},
                                                        {17, 2}, {100, 16}, {540, 5}};
    for (const auto& [chunk, threads] : ways) {
      CAPTURE(type, chunk, threads);
      CHECK(same_bits(run_cold(model.graph, with_threads(threads), tokens, chunk), whole));
    }

    // The control: one other token, 539 places back, must show in the last row.
    tokens[0] = (tokens[0] + 1) % kVocabulary;
    const Logits other = run_cold(model.graph, with_threads(1), tokens);
    CHECK_FALSE(same_bits(std::span(other).last(kVocabulary), std::span(whole).last(kVocabulary)));
  }
}

TEST_CASE("windows, shared keys, latents and selected blocks are exact too, in every KV format") {
  const ModelShape shapes[] = {{.window = 1},
                               {.window = 70},
                               {.window = 300},
                               {.heads = 5, .head_size = 96, .latent = true},
                               {.heads = 6, .key_heads = 2, .blocks = 3},
                               {.heads = 7, .blocks = 70}};
  for (const ModelShape& shape : shapes) {
    RandomModel model(shape);
    const auto tokens = model.tokens(600);
    const Logits wanted = reference_logits(model.graph, tokens);
    for (const reprise_kv_quantizer* kv :
         {static_cast<const reprise_kv_quantizer*>(nullptr), &kQ8, &kQ4, &kForeignQ8}) {
      CAPTURE(shape.window, shape.latent, shape.blocks, kv == &kQ8, kv == &kQ4, kv == &kForeignQ8);
      const Logits whole = run_cold(model.graph, with_threads(1), tokens, SIZE_MAX, kv);
      // Rounding may select another block for a few tokens, so this is the error of all together.
      CHECK(worst_error(whole, wanted, wanted.size()) < (kv == &kQ4 ? 0.3 : 0.03));
      for (const auto& [chunk, threads] : {std::pair(1, 2), {3, 1}, {17, 3}, {101, 5}}) {
        CAPTURE(chunk);
        CHECK(same_bits(run_cold(model.graph, with_threads(threads), tokens, chunk, kv), whole));
      }
    }
  }
}

TEST_CASE("batched, forked, truncated and imported sequences give the bits of a cold one") {
  const reprise_kv_quantizer* formats[] = {nullptr, &kQ8, &kQ4, &kForeignQ4};
  for (unsigned seed = 0; seed < 8; ++seed) {
    CAPTURE(seed);
    Crowd crowd(seed, formats[seed % 4]);
    for (int round = 0; round < 100; ++round) {
      crowd.step();
      crowd.change_one();
    }
    crowd.require_no_page_lost();
  }
}

TEST_CASE("keys and values of different formats keep every bit too") {
  for (const reprise_kv_quantizer* kv : kMixed) {
    CAPTURE(kv->layout);
    for (const ModelShape& shape :
         {ModelShape{.window = 70}, {.heads = 6, .key_heads = 2, .blocks = 3}}) {
      RandomModel model(shape);
      const auto tokens = model.tokens(300);
      const Logits whole = run_cold(model.graph, with_threads(1), tokens, SIZE_MAX, kv);
      CHECK(same_bits(run_cold(model.graph, with_threads(2), tokens, 1, kv), whole));
      CHECK(same_bits(run_cold(model.graph, with_threads(3), tokens, 17, kv), whole));
    }
    Crowd crowd(1, kv);
    for (int round = 0; round < 50; ++round) {
      crowd.step();
      crowd.change_one();
    }
  }
}

TEST_CASE("a hybrid resumes from its exported state, in any batch, with the bits of a cold one") {
  RandomModel weights({.delta_layers = 2});
  const auto tokens = weights.tokens(300);
  const Logits cold = run_cold(weights.graph, with_threads(1), tokens);
  const sdk::Limits limits{1024, 600, 600, 8192, 2};
  cpu::Model model(weights.graph, limits, with_threads(3));
  std::vector<std::byte> state(
      cpu::Model::plan(weights.graph, limits, with_threads(1)).state_bytes);
  const auto first = model.create();
  const auto second = model.create();
  feed(model, *first, kVocabulary, Tokens(tokens).first(2));
  for (std::uint32_t at = 2; at < 190; at += 1 + at / 2) {
    CAPTURE(at);
    first->export_state(state.data());
    const auto twin = first->fork(at);
    CHECK_THROWS_WITH(feed(model, *twin, kVocabulary, Tokens(tokens).first(1)),
                      ContainsSubstring("no recurrent state"));
    twin->import_state(state.data());
    CHECK_THROWS_WITH(second->import_state(state.data()), ContainsSubstring("more sequences"));

    // The twin runs on, while the first takes another path, comes back, and follows it.
    Logits logits(10 * kVocabulary);
    twin->reserve(10);
    first->reserve(3);
    const sdk::Feed feeds[] = {{first.get(), Tokens(tokens).last(3), 0, nullptr},
                               {twin.get(), Tokens(tokens).subspan(at, 10), 10, logits.data()}};
    model.step(feeds);
    CHECK(same_bits(logits, std::span(cold).subspan(at * kVocabulary, logits.size())));
    first->truncate(at);
    first->import_state(state.data());
    feed(model, *first, kVocabulary, Tokens(tokens).subspan(at, 1 + at / 2));
  }
}

TEST_CASE("a refused step leaves its sequence as it was") {
  RandomModel weights({});
  const auto tokens = weights.tokens(20);
  cpu::Model model(weights.graph, kLimits, with_threads(2));
  const auto sequence = model.create();
  Logits got = feed(model, *sequence, kVocabulary, Tokens(tokens).first(10));

  for (const std::int32_t bad : {-1, 77}) {
    std::vector<std::int32_t> spoiled(30, 5);
    spoiled.back() = bad;
    CHECK_THROWS_WITH(feed(model, *sequence, kVocabulary, spoiled),
                      ContainsSubstring("vocabulary"));
  }
  CHECK_THROWS_WITH(feed(model, *sequence, kVocabulary, weights.tokens(601)),
                    ContainsSubstring("limits"));
  CHECK_THROWS_WITH(sequence->fork(11), ContainsSubstring("10 tokens"));
  const auto twin = sequence->fork(10);
  const sdk::Feed unreserved{twin.get(), Tokens(tokens).first(1), 0, nullptr};
  CHECK_THROWS_WITH(model.step({&unreserved, 1}), ContainsSubstring("no room"));

  const Logits rest = feed(model, *sequence, kVocabulary, Tokens(tokens).last(10));
  got.insert(got.end(), rest.begin(), rest.end());
  CHECK(same_bits(got, run_cold(weights.graph, with_threads(1), tokens)));
}
