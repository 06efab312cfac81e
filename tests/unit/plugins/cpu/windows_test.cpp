// Windows that are kept apart give the bits of a model that keeps every token.
#include <set>

#include "tests/support/catch.hpp"
#include "tests/support/random_model.hpp"
#include "tests/unit/plugins/cpu/harness.hpp"

namespace reprise::test {
namespace {

constexpr std::uint32_t kPage = REPRISE_WINDOW_PAGE;
constexpr std::uint32_t kTextLength = 900;
constexpr std::uint32_t kMostFed = 150;

/// Two sequences along one text, in a pool that holds no more than their windows.
class Pair {
 public:
  Pair(const sdk::Graph& graph, Tokens text, const reprise_kv_quantizer* kv, unsigned seed)
      : text_(text),
        cold_(run_cold(graph, with_threads(1), text, 300, kv)),
        limits_{.context = 1024,
                .step_tokens = 600,
                .step_outputs = 600,
                .pool_tokens = 4096,
                .kv = kv,
                .draft_tokens = 4,
                .window_tokens = 1},
        sizes_(cpu::Model::plan(graph, limits_, with_threads(1))),
        random_(seed) {
    limits_.window_tokens = 1024;
    cpu::Model whole(graph, limits_, with_threads(1));
    const auto source = whole.create();
    source->reserve_window(text.size());
    feed(whole, *source, kVocabulary, text, 300);
    // Every length of every page, since a sequence may end anywhere.
    for (std::uint32_t end = 1; end <= text.size(); ++end) {
      const std::uint32_t first = (end - 1) / kPage * kPage;
      exports_.emplace_back((end - first) * sizes_.window_token_bytes);
      source->export_window(first, end - first, exports_.back().data());
    }
    limits_.window_tokens = 2 * cpu::round_up(sizes_.window + kPage + kMostFed + 64, 64);
    model_ = std::make_unique<cpu::Model>(graph, limits_, with_threads(3));
    for (Member& member : members_) member.sequence = model_->create();
  }

  /// Steps both, with wrong drafts after their tokens.
  void step() {
    std::vector<sdk::Feed> feeds;
    std::vector<std::int32_t> tokens[2];
    Logits logits[2];
    for (Member& member : members_) slide(member);
    for (int i = 0; i < 2; ++i) {
      Member& member = members_[i];
      fill_window(member);
      const std::uint32_t count = 1 + random_() % (random_() % 2 == 0 ? 3 : kMostFed - 4);
      const Tokens own = text_.subspan(member.length, count);
      tokens[i].assign(own.begin(), own.end());
      const std::uint32_t drafts = random_() % 5;
      tokens[i].resize(count + drafts, 1);
      logits[i].resize(tokens[i].size() * kVocabulary);
      member.sequence->reserve(tokens[i].size());
      member.sequence->reserve_window(tokens[i].size());
      feeds.push_back({member.sequence.get(), tokens[i], count + drafts, logits[i].data(), drafts});
    }
    model_->step(feeds);
    for (int i = 0; i < 2; ++i) {
      Member& member = members_[i];
      if (feeds[i].draft_count > 0) member.sequence->keep(0);
      const std::size_t count = tokens[i].size() - feeds[i].draft_count;
      REQUIRE(
          same_bits(std::span(logits[i]).first(count * kVocabulary),
                    std::span(cold_).subspan(member.length * kVocabulary, count * kVocabulary)));
      const std::uint32_t before = std::exchange(member.length, member.length + count);
      for (std::uint32_t at = before / kPage * kPage; at < member.length; at += kPage)
        member.held.insert(at);
    }
  }

  /// Forks, truncates or copies one, and cuts back any that is near the text's end.
  void change() {
    Member& member = members_[random_() % 2];
    const Member& source = members_[random_() % 2];
    const std::uint32_t length =
        source.length - random_() % (random_() % 4 == 0 ? source.length : 1);
    if (&member == &source) {
      member.sequence->truncate(length);
    } else if (random_() % 2 == 0) {
      member.sequence = source.sequence->fork(length);
      member.held = source.held;
    } else {
      std::vector<std::byte> bytes(length * sizes_.token_bytes + 1);
      source.sequence->export_tokens(0, length, bytes.data());
      member = {model_->create()};
      member.sequence->reserve(length);
      member.sequence->import_tokens(length, bytes.data());
    }
    note_length(member, length);
    for (Member& each : members_) {
      if (each.length + kMostFed <= text_.size()) continue;
      note_length(each, 1 + random_() % 300);
      each.sequence->truncate(each.length);
    }
  }

  void require_no_page_lost() {
    for (Member& member : members_) member.sequence.reset();
    const auto all = model_->create();
    REQUIRE_THROWS_AS(all->reserve_window(limits_.window_tokens + 1), sdk::PoolFull);
    REQUIRE_NOTHROW(all->reserve_window(limits_.window_tokens));
  }

 private:
  struct Member {
    std::unique_ptr<sdk::Sequence> sequence;
    std::uint32_t length = 0;
    std::set<std::uint32_t> held;  ///< The first token of each window page.
  };

  static void note_length(Member& member, std::uint32_t length) {
    member.length = length;
    member.held.erase(member.held.lower_bound(length), member.held.end());
  }
  std::uint32_t window_start(const Member& member) const {
    return (std::max(member.length + 1, sizes_.window) - sizes_.window) / kPage * kPage;
  }
  void slide(Member& member) const {
    while (!member.held.empty() && *member.held.begin() < window_start(member))
      member.sequence->drop_window(member.held.extract(member.held.begin()).value());
  }
  void fill_window(Member& member) const {
    for (std::uint32_t at = window_start(member); at < member.length; at += kPage) {
      // Every other time the export goes on past the sequence's end.
      const std::uint32_t end =
          std::min(at + kPage, member.length % 2 == 0 ? member.length : kTextLength);
      if (member.held.insert(at).second)
        member.sequence->import_window(at, end - at, exports_[end - 1].data());
    }
  }

  Tokens text_;
  Logits cold_;
  sdk::Limits limits_;
  sdk::Footprint sizes_;
  std::mt19937 random_;
  std::vector<std::vector<std::byte>> exports_;
  std::unique_ptr<cpu::Model> model_;
  Member members_[2];
};

TEST_CASE("windows that slide, fork, truncate, import and take drafts keep every bit") {
  const std::pair<ModelShape, const reprise_kv_quantizer*> cases[] = {
      {{.window = 1}, nullptr},   {{.window = 70}, &kQ8},       {{.window = 128}, &kForeignQ4},
      {{.window = 129}, nullptr}, {{.window = 100}, kMixed[2]}, {{.window = 300}, &kQ4}};
  for (const auto& item : cases) {
    CAPTURE(item.first.window);
    RandomModel weights(item.first);
    const auto text = weights.tokens(kTextLength);
    Pair pair(weights.graph, text, item.second, item.first.window);
    for (int round = 0; round < 60; ++round) {
      pair.step();
      pair.change();
    }
    pair.require_no_page_lost();
  }
}

TEST_CASE("keys are apart only if all their readers have a window, and the longest counts") {
  RandomModel weights({.window = 70});
  sdk::Limits limits = kLimits;
  const auto plan = [&] { return cpu::Model::plan(weights.graph, limits, with_threads(1)); };
  const std::uint64_t all = plan().token_bytes;
  CHECK(plan().window == 0);
  limits.window_tokens = 1;
  CHECK(plan().window == 70);
  CHECK(plan().token_bytes == all / 2);
  CHECK(plan().window_token_bytes == all / 2);

  std::vector<sdk::Node*> layers;
  for (sdk::Node& node : weights.graph.nodes) {
    if (node.op == "attention") layers.push_back(&node);
  }
  layers.at(1)->attributes["window"] = {90};
  CHECK(plan().window == 70);
  layers.at(3)->attributes["window"] = {200};
  CHECK(plan().window == 200);
  CHECK(plan().token_bytes == 0);
  const auto text = weights.tokens(kTextLength);
  Pair pair(weights.graph, text, nullptr, 1);
  for (int round = 0; round < 20; ++round) {
    pair.step();
    pair.change();
  }
}

TEST_CASE("a step or an export that needs a dropped page is refused") {
  RandomModel weights({.window = 70});
  const auto text = weights.tokens(151);
  sdk::Limits limits = kLimits;
  limits.window_tokens = 1024;
  cpu::Model model(weights.graph, limits, with_threads(1));
  const auto sequence = model.create();
  const auto feed_range = [&](std::size_t first, std::size_t count) {
    feed(model, *sequence, kVocabulary, Tokens(text).subspan(first, count));
  };
  CHECK_THROWS_WITH(feed_range(0, 150), ContainsSubstring("window has no room"));
  sequence->reserve_window(151);
  feed_range(0, 150);
  CHECK_THROWS_WITH(sequence->drop_window(64), ContainsSubstring("no page"));
  sequence->drop_window(0);
  CHECK_THROWS_WITH(feed_range(150, 1), ContainsSubstring("lacks a part of its window"));
  CHECK_THROWS_WITH(sequence->export_window(0, 1, nullptr), ContainsSubstring("does not hold"));
  CHECK_THROWS_WITH(sequence->import_window(0, 100, nullptr),
                    ContainsSubstring("a part of a page"));
}

}  // namespace
}  // namespace reprise::test
