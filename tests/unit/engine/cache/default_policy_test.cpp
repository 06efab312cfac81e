// The default policy beside `lru`, through the cache and the store, over days.
#include "tests/unit/engine/cache/default_policy.hpp"

#include <atomic>

#include "tests/unit/engine/cache/site.hpp"

namespace reprise::test {
namespace {

/// Returns the tokens that are read for two conversations a day, on a disk that holds several days.
std::size_t read_for_one_person(const sdk::Rules& policy, bool hybrid, std::uint32_t window,
                                unsigned seed) {
  std::mt19937 random(seed);
  std::atomic<std::int64_t> seconds = 1'800'000'000;
  Site site(hybrid, window);
  site.policy = &policy;
  site.options.resident_tokens = 1500 * (random() % 2);
  site.options.resident_state_bytes = 3 * kStateBytes * (random() % 2);
  site.store_options.clock = [&] { return static_cast<double>(seconds); };
  site.disk = std::make_shared<MemoryTier>("disk", 400 * kPageBytes);
  site.start();
  std::size_t read = 0;
  for (int day = 0; day < 10; ++day, seconds += 70'000) {
    std::array talks{opening(random()), opening(random())};
    for (int turn = 0; turn < 16; ++turn) {
      const std::chrono::seconds pause(random() % 3 == 0 ? 3600 : 10);
      seconds += pause.count();
      site.wait(pause);
      if (random() % 12 == 0) site.restart();
      Conversation& talk = talks[random() % 2];
      Conversation aside = talk;
      const bool is_edit = random() % 4 == 0;
      if (is_edit) {
        aside.messages.resize(2 + 2 * (random() % (talk.messages.size() / 2)));
        aside.messages.back().content = prose(200, random());
      }
      read += site.turn(aside, 100 + random() % 400).read();
      if (!is_edit || random() % 2 == 0) talk = aside;
      site.store->flush();
    }
  }
  CHECK(site.store->status().back().bytes > 390 * kPageBytes);
  return read;
}

TEST_CASE("on a disk full of old conversations, the default policy keeps all that lru does") {
  const bool hybrid = GENERATE(false, true);
  const std::uint32_t window = GENERATE(0, 200);
  const DefaultPolicy density;
  for (unsigned seed = 0; seed < 3; ++seed) {
    CAPTURE(hybrid, window, seed);
    CHECK(read_for_one_person(*density.rules, hybrid, window, seed) <=
          read_for_one_person(Site::lru, hybrid, window, seed));
  }
}

struct Tally {
  std::size_t reused = 0;
  int declined = 0;
};

/// Six conversations take turns, on a disk that holds half of them.
Tally take_turns(const sdk::Rules& policy, bool hybrid, std::uint32_t window) {
  std::atomic<std::int64_t> seconds = 1'800'000'000;
  Site site(hybrid, window);
  site.policy = &policy;
  site.options.resident_tokens = site.options.resident_state_bytes = 0;
  site.options.persist_every = 0s;
  site.store_options.clock = [&] { return static_cast<double>(seconds); };
  site.disk = std::make_shared<MemoryTier>("disk", 120 * kPageBytes);
  site.start();
  std::array<Conversation, 6> talks;
  for (unsigned seed = 0; seed < talks.size(); ++seed) talks[seed] = opening(seed, 3000);
  Tally tally;
  for (std::size_t turn = 0; turn < 72; ++turn, seconds += 30) {
    const Reply reply = site.turn(talks[turn % talks.size()]);
    site.store->flush();
    tally.reused += reply.reused();
    std::vector<std::string> texts = reply.end.report.warnings;
    texts.emplace_back(reply.detail());
    for (const std::string& text : texts) {
      if (text.find("use.policy") == std::string::npos) continue;
      REQUIRE_THAT(text, ContainsSubstring("raise plugin.disk.size"));
      ++tally.declined;
    }
  }
  return tally;
}

TEST_CASE("of more conversations than fit it keeps some, and tells the others what to raise") {
  const bool hybrid = GENERATE(false, true);
  const std::uint32_t window = GENERATE(0, 200);
  CAPTURE(hybrid, window);
  const Tally tally = take_turns(*DefaultPolicy().rules, hybrid, window);
  CHECK(tally.declined > 0);
  CHECK(tally.reused > 2 * take_turns(Site::lru, hybrid, window).reused);
}

}  // namespace
}  // namespace reprise::test
