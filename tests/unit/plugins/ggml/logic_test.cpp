// The parts of the GPU plugins that need neither ggml nor a device.
#include <deque>
#include <random>
#include <set>

#include "plugins/backends/ggml/kind.hpp"
#include "plugins/backends/ggml/node_shapes.hpp"
#include "plugins/backends/ggml/page_pool.hpp"
#include "plugins/backends/ggml/step_plan.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

using namespace reprise;
using namespace reprise::ggml;

TEST_CASE("a card is found on the bus by its maker, and that maker's other devices are none") {
  const test::ScratchFolder bus;
  const auto plug = [&](const std::string& slot, const char* vendor, const char* code) {
    bus.write(slot + "/vendor", vendor);
    bus.write(slot + "/class", code);
  };
  plug("0000:00:02.0", "0x8086\n", "0x030000\n");
  plug("0000:01:00.1", "0x10de\n", "0x040300\n");
  CHECK_FALSE(has_display_card(0x10de, bus.path()));
  plug("0000:01:00.0", "0x10de\n", "0x030200\n");
  CHECK(has_display_card(0x10de, bus.path()));
  CHECK_FALSE(has_display_card(0x10de, bus.path() / "absent"));
}

namespace {

/// Sequences in a pool. A page's rows are its own address.
class PooledSequences {
 public:
  explicit PooledSequences(std::size_t most)
      : pool(most, {[this](std::size_t places) { return grow(places); },
                    [this](std::span<const Move> all) { move(all); }}) {}

  void resize(std::size_t sequence, std::size_t count) {
    std::deque<Page>& own = held[sequence];
    for (; own.size() > count; own.pop_back()) pool.release(own.back());
    pool.make_room(count - own.size());
    while (own.size() < count) pool.take(own.emplace_back());
  }

  /// With a launch for each list of sequences. It checks the zones, and all rows.
  std::vector<Zone> step(const std::vector<std::vector<std::size_t>>& sequences,
                         std::size_t loosest = SIZE_MAX) {
    std::vector<Pages> launches;
    for (const std::vector<std::size_t>& some : sequences) {
      Pages pages;
      for (const std::size_t sequence : some) {
        for (Page& page : held[sequence]) pages.push_back(&page);
      }
      if (!pages.empty()) launches.push_back(pages);
    }
    std::vector<Zone> zones = pool.gather(launches, loosest);
    for (std::size_t i = 0; i < zones.size(); ++i) {
      const Zone& zone = zones[i];
      REQUIRE((zone.rows % kGrain == 0 && zone.first + zone.rows <= rows_.size() * kPage));
      if (loosest == 0) REQUIRE(zone.rows <= rows_to_cover(launches[i].size()));
      for (Page* page : launches[i]) {
        REQUIRE(
            (page->place * kPage >= zone.first && page->place * kPage < zone.first + zone.rows));
        if (!std::exchange(page->has_rows, true)) rows_.at(page->place) = page;
      }
    }
    for (const std::deque<Page>& own : held) {
      REQUIRE(std::ranges::all_of(own, [&](const Page& page) {
        return page.place < pool.places() && (!page.has_rows || rows_[page.place] == &page);
      }));
    }
    return zones;
  }

  PagePool pool;
  std::array<std::deque<Page>, 4> held;
  std::size_t moved = 0;
  std::size_t card_places = SIZE_MAX;
  bool tears = false;

 private:
  bool grow(std::size_t places) {
    if (places <= card_places) rows_.resize(places + 1);
    return places <= card_places;
  }
  void move(std::span<const Move> all) {
    REQUIRE(all.size() <= PagePool::kMostMoves);
    if (tears) throw TornMove("torn");
    const std::vector<const Page*> before = rows_;
    for (const Move& each : all) rows_.at(each.to) = before.at(each.from);
    moved += all.size();
  }

  std::vector<const Page*> rows_;
};

}  // namespace

TEST_CASE("pages keep their rows, lie in their zones, and are refused only by a full pool") {
  constexpr std::size_t kMost = 151;
  PooledSequences pages(kMost);
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    const std::size_t which = random() % 4;
    const std::size_t count = random() % 4 == 0 ? random() % 90 : pages.held[which].size() + 1;
    std::size_t total = count - pages.held[which].size();
    for (const auto& own : pages.held) total += own.size();
    if (total > kMost) {
      REQUIRE_THROWS_AS(pages.resize(which, count), sdk::PoolFull);
    } else {
      pages.resize(which, count);
    }
    std::vector<std::vector<std::size_t>> launches(1 + random() % 3);
    for (std::size_t sequence = 0; sequence < 4; ++sequence) {
      if (random() % 2 == 0) launches[random() % launches.size()].push_back(sequence);
    }
    pages.step(launches, random() % 2 * SIZE_MAX);
  }
  CHECK(pages.moved > 1000);
}

TEST_CASE("sequences that grow side by side or take turns never move, until one has ended") {
  PooledSequences pages(1000);
  for (std::size_t count = 1; count <= 100; ++count) {
    for (const std::size_t sequence : {0, 1, 2}) pages.resize(sequence, count);
    for (const std::size_t sequence : {0, 1, 2}) pages.step({{sequence}});
    pages.step({{0, 1, 2}});
  }
  CHECK(pages.moved == 0);
  for (int step = 0; step < 16; ++step) pages.step({{2}});
  CHECK(pages.step({{2}})[0] == Zone{0, rows_to_cover(100)});
  CHECK(pages.moved <= 200);
}

TEST_CASE("a pool grows by a quarter, and takes what is left of a card that is nearly full") {
  PooledSequences pages(1000);
  std::set<std::size_t> sizes;
  pages.card_places = 300;
  for (std::size_t count = 1; count <= 300; ++count) {
    pages.resize(0, count);
    sizes.insert(pages.pool.places());
  }
  CHECK(std::vector(sizes.begin(), sizes.upper_bound(100)) ==
        std::vector<std::size_t>{32, 40, 50, 62, 77, 96});
  CHECK(sizes.size() < 16);
  CHECK_THROWS_AS(pages.resize(0, 301), sdk::PoolFull);
}

TEST_CASE("a move that the device tears marks the pages that it wrote to") {
  PooledSequences pages(100);
  pages.resize(0, 10);
  pages.resize(1, 1);
  pages.step({{0, 1}});
  pages.tears = true;
  CHECK_THROWS_AS(pages.step({{1}}, 0), TornMove);
  CHECK((pages.held[1][0].is_lost && pages.held[0][0].is_lost));
  CHECK(std::ranges::count(pages.held[0], true, &Page::is_lost) == 1);
}

TEST_CASE("decoding shares one launch at any depth, and a long prompt reads only its own rows") {
  sdk::Graph graph;
  graph.nodes.push_back({.op = "gated_delta"});
  sdk::Limits limits{1 << 17, 1024, 32, 1 << 20, 8};
  limits.draft_tokens = 16;
  const StepPlanner planner(graph, limits);
  std::vector<FeedSize> feeds(7, {1, 1, 1, 100'000});
  feeds.push_back({17, 17, 0, 100'000});
  StepShape shape = planner.plan(feeds).shape;
  CHECK((shape.attention.size() == 1 && shape.recurrence.size() == 1 && planner.is_common(shape)));
  feeds.back() = {1000, 1, 1000, 5000};
  shape = planner.plan(feeds).shape;
  CHECK(shape.attention == std::vector<AttentionLaunch>{{7}, {1000}});
  CHECK(shape.recurrence == std::vector<RecurrenceLaunch>{{7, 1}, {1, 1000}});
  // Short prompts are not worth a launch each.
  shape = planner.plan(std::vector<FeedSize>(8, {100, 1, 100, 100})).shape;
  CHECK((shape.attention.size() == 1 && shape.recurrence.size() == 1));
}

TEST_CASE("the best card is a real one, with the most memory of its own") {
  std::vector<Card> cards = {{"llvmpipe (LLVM 15)", 900}, {"Iris", 800, 0, true}};
  CHECK(choose_card("vulkan", cards, -1) == 1);
  cards.insert(cards.end(), {{"small", 4}, {"large", 8}, {"large", 8}});
  CHECK(choose_card("vulkan", cards, -1) == 3);
  CHECK(choose_card("vulkan", cards, 2) == 2);
  CHECK_THROWS_WITH(choose_card("vulkan", cards, 5), ContainsSubstring("1 is Iris"));
  CHECK_THROWS_WITH(choose_card("vulkan", {}, -1), ContainsSubstring("no vulkan device"));
}

TEST_CASE("a part of the card stays free, unless a size is given that is free") {
  constexpr std::uint64_t kGiB = 1 << 30;
  const auto with_free = [](std::uint64_t bytes) { return Card{"card", 24 * kGiB, bytes}; };
  CHECK(usable_bytes(with_free(8 * kGiB), {}) == 7 * kGiB);
  CHECK(usable_bytes(with_free(2 * kGiB), {}) == 3 * kGiB / 2);
  CHECK(usable_bytes(with_free(0), {}) == 0);
  CHECK(usable_bytes(with_free(8 * kGiB), {.memory = 2 * kGiB}) == 2 * kGiB);
  CHECK(usable_bytes(with_free(8 * kGiB), {.memory = 8 * kGiB}) == 8 * kGiB);
  CHECK(usable_bytes(with_free(8 * kGiB), {.memory = 24 * kGiB}) == 7 * kGiB);
}
