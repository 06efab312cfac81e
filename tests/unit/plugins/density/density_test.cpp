// The default policy's evictor, with events that a simulation never gives it.
#include <map>
#include <random>

#include "core/engine/store/open.hpp"
#include "core/lib/base/platform.hpp"
#include "tests/support/catch.hpp"

namespace reprise::test {
namespace {

struct Host {
  void insert(const reprise_cache_item& item) {
    evictor->inserted(item);
    held[item.key] = item;
  }
  void end(std::uint64_t conversation, std::uint64_t turn, double now, std::int32_t ending) const {
    evictor->ended({sizeof(reprise_turn_end), conversation, turn, "", 0, now, 0, ending});
  }
  /// Returns the victim, which is then gone.
  std::uint64_t evict(double now, const reprise_cache_item* incoming = nullptr) {
    const auto is_free = [](const reprise_shortage*, std::uint64_t) { return 1; };
    const std::uint64_t key =
        evictor->victim({sizeof(reprise_shortage), incoming, 0, 0, now, is_free, nullptr});
    if (const auto gone = held.extract(key)) {
      evictor->evicted(gone.mapped());
    } else {
      REQUIRE((incoming != nullptr ? key == 0 || key == incoming->key : held.empty()));
    }
    return key;
  }

  PluginRegistry plugins{{install_folder() / "lib/reprise/plugins"}, {}};
  std::unique_ptr<sdk::Rules> rules = open_policy(plugins, "density");
  std::unique_ptr<sdk::Evictor> evictor = rules->evictor(sdk::sized<reprise_policy_tier>());
  std::map<std::uint64_t, reprise_cache_item> held;
};

reprise_cache_item page(std::uint64_t key, double now, std::uint64_t conversation = 0,
                        std::uint64_t turn = 0) {
  return {.size = sizeof(reprise_cache_item),
          .tokens = 128,
          .end = 128,
          .last_used = now,
          .key = key,
          .conversation = conversation,
          .turn = turn};
}

TEST_CASE("what was found goes in the order of its last use, and before a new conversation") {
  Host host;
  const double start = 1.8e9;
  for (std::uint64_t key = 1; key <= 5000; ++key) {
    host.insert(page(key, start + 0.4 * static_cast<double>(key * key)));
  }
  const double now = start + 1.1e7;
  for (std::uint64_t key = 1; key <= 5000; ++key) {
    const reprise_cache_item incoming = page(10000 + key, now, 1, 1);
    REQUIRE(host.evict(now, &incoming) == key);
    host.insert(incoming);
  }
}

TEST_CASE("a conversation whose resume point is yet to be written keeps its window pages") {
  Host host;
  host.insert(page(1, 0, 1, 1));
  host.end(1, 1, 0, REPRISE_ENDED_TURN);
  reprise_cache_item window = page(3, 100, 2, 2);
  window.flags = REPRISE_ITEM_WINDOW;
  host.insert(page(2, 100, 2, 2));
  host.insert(window);
  host.end(2, 2, 100, REPRISE_ENDED_TURN);
  const bool is_written = GENERATE(false, true);
  if (is_written) {
    reprise_cache_item point = page(4, 160, 2, 2);
    point.kind = REPRISE_ITEM_RESUME_POINT;
    host.insert(point);
  }
  CHECK(host.evict(160) == (is_written ? 3 : 1));
}

TEST_CASE("a use by another server keeps what was served here") {
  Host host;
  for (std::uint64_t key : {1, 2}) {
    host.insert(page(key, 10.0 * static_cast<double>(key), key, key));
    host.end(key, key, 10.0 * static_cast<double>(key), REPRISE_ENDED_TURN);
  }
  host.evictor->hit(page(1, 1000));
  CHECK(host.evict(2000) == 2);
}

TEST_CASE("only a model that needs its resume points loses its pages with them") {
  const bool is_hybrid = GENERATE(false, true);
  Host host;
  const auto serve = [&](std::uint64_t turn, bool saves_all) {
    const auto now = static_cast<double>(turn);
    host.insert(page(turn, now, turn, turn));
    reprise_cache_item point = page(100 + turn, now, turn, turn);
    point.kind = REPRISE_ITEM_RESUME_POINT;
    point.parent = turn;
    point.end = 150;
    point.tokens = saves_all ? 150 : 22;
    host.insert(point);
    host.end(turn, turn, now, REPRISE_ENDED_TURN);
  };
  serve(1, true);
  serve(2, is_hybrid);
  host.evictor->evicted(host.held.extract(102).mapped());
  CHECK(host.evict(3) == (is_hybrid ? 2 : 101));
}

TEST_CASE("in any order of events it names what it holds, until that is nothing") {
  std::mt19937 random(GENERATE(1, 2, 3));
  const std::uint64_t conversations = GENERATE(3, 20000);
  Host host;
  double now = 0;
  for (std::uint64_t step = 0; step < 40000; ++step) {
    now += random() % 1000 == 0 ? 1e8 : static_cast<double>(random() % 100) / 10 - 1;
    const std::uint64_t turn = random() % 16 == 0 ? 0 : 1 + step / 2 + random() % 8;
    const std::uint64_t conversation = turn == 0 ? 0 : 1 + turn * 7919 % conversations;
    reprise_cache_item item = page(100000 + random() % 400, now, conversation, turn);
    item.kind = item.key % 4 == 0 ? REPRISE_ITEM_RESUME_POINT : REPRISE_ITEM_PAGE;
    const int spare = item.key % 4 == 0 ? REPRISE_ITEM_OPTIONAL : REPRISE_ITEM_WINDOW;
    item.flags = item.key % 3 == 0 ? spare : 0;
    item.end = 128 * (item.key % 10);
    if (random() % 4 == 0) {
      host.end(conversation, turn, now, static_cast<std::int32_t>(random() % 6));
    } else if (!host.held.contains(item.key)) {
      if (host.held.size() < 100 || host.evict(now, &item) != item.key) host.insert(item);
    } else if (random() % 4 == 0) {
      host.evictor->removed(host.held.extract(item.key).mapped());
    } else {
      host.evictor->hit(item);
    }
  }
  while (!host.held.empty()) host.evict(now);
  CHECK(host.evict(now) == 0);
}

}  // namespace
}  // namespace reprise::test
