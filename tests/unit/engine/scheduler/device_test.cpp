// A pool that grows on demand, into a device's memory that may run out first.
#include <random>
#include <reprise/error.hpp>

#include "tests/unit/engine/cache/site.hpp"

namespace reprise::test {
namespace {

enum class Kind { dense, hybrid, windowed };

Site site_of(Kind kind) { return Site(kind == Kind::hybrid, kind == Kind::windowed ? 200 : 0); }

void check_answered(const Reply& reply, const Request& request) {
  CHECK(reply.failure.empty());
  CHECK(reply.text == cold_reply(request));
}

TEST_CASE("however memory runs out, just the requests that cannot fit alone fail") {
  const Kind kind = GENERATE(Kind::dense, Kind::hybrid, Kind::windowed);
  const unsigned seed = GENERATE(range(0U, 6U));
  CAPTURE(kind, seed);
  std::minstd_rand random(seed + 1);
  constexpr std::size_t kMemory = 640;
  PoolLoans never_lent(nullptr);
  Site site = site_of(kind);
  if (seed % 3 == 2) site.disk.reset();
  if (seed % 2 == 0) site.layout = Layout::extents;
  if (seed % 3 == 1) site.capacity.loans = &never_lent;
  site.start();
  Rig& rig = *site.rig;
  if (seed < 3) {
    rig.runner.granted_tokens = kMemory;
  } else {
    rig.runner.before_step = [&rig] {
      if (rig.runner.pool_tokens() > kMemory) throw sdk::Failure("no memory", REPRISE_FULL);
    };
  }

  std::vector<Request> sent;
  for (unsigned index = 0; index < 12; ++index) {
    // Some are too long from the start, and some only by their replies.
    const std::size_t length =
        index % 4 == 1 ? kMemory - 10 + index / 4 * 100 : 150 + random() % 400;
    const std::string shared = prose(140, random() % 2);
    sent.push_back(raw(shared + prose(length - shared.size(), 2 + index), 20 + random() % 20));
    rig.add(sent.back());
    rig.step(random() % 8);
  }
  rig.drain();
  for (std::size_t index = 0; index < sent.size(); ++index) {
    CAPTURE(index);
    const Reply& reply = rig.replies[index];
    if (sent[index].prompt.size() + *sent[index].max_tokens > kMemory) {
      CHECK_THAT(reply.failure, ContainsSubstring("out of memory") && ContainsSubstring("use.kv"));
      continue;
    }
    check_answered(reply, sent[index]);
    // The tiers do not keep the part of a page that it shared with another prompt.
    if (site.disk)
      CHECK(cache::page_start(reply.reused()) + reply.read() <= sent[index].prompt.size());
  }
  CHECK(rig.scheduler.status().failed == 3);
  CHECK(rig.scheduler.status().preemptions > 0);
  CHECK(rig.scheduler.status().preemptions <= sent.size() + site.slots);

  // With the memory back, so are the slots, and what was too long fits.
  rig.runner.granted_tokens = UINT64_MAX;
  rig.runner.before_step = nullptr;
  for (const std::size_t index : {1, 5}) check_answered(rig.run(sent[index]), sent[index]);
  for (const char* prompt : {"a", "b", "c"}) rig.add(raw(prompt, 50));
  rig.step();
  CHECK(rig.scheduler.status().running == site.slots);
  rig.drain();
}

TEST_CASE("requests take turns if the device has memory for one window, and fail with none") {
  Site site = site_of(Kind::windowed);
  site.start();
  Rig& rig = *site.rig;
  rig.runner.granted_window_tokens = cache::window_room(site.window, 16) + 256;
  std::vector<Request> sent;
  for (unsigned index = 0; index < 4; ++index)
    rig.add(sent.emplace_back(raw(prose(900, index), 40)));
  rig.drain();
  for (std::size_t index = 0; index < 4; ++index) check_answered(rig.replies[index], sent[index]);
  CHECK(rig.scheduler.status().preemptions > 0);

  rig.runner.granted_window_tokens = 64;
  CHECK_THAT(rig.run(raw(prose(900, 9))).failure, ContainsSubstring("out of memory"));
  site.run(raw("short"));
}

TEST_CASE("finished conversations do not grow the pool, and are not read twice") {
  const Kind kind = GENERATE(Kind::dense, Kind::hybrid, Kind::windowed);
  CAPTURE(kind);
  constexpr std::size_t kSoft = 2048;
  Site site = site_of(kind);
  site.layout = Layout::extents;
  site.options.soft_pool_tokens = kSoft;
  site.options.persist_every = 0s;
  site.start();
  const FakeRunner& runner = site.rig->runner;
  std::size_t peak = 0;
  site.rig->runner.before_step = [&] { peak = std::max(peak, runner.pool_tokens()); };
  std::vector<Conversation> talks;
  for (unsigned index = 1; index <= 8; ++index)
    site.turn(talks.emplace_back(test::opening(index, 700)));
  for (Conversation& talk : talks) site.append(talk);
  constexpr std::size_t kSlack = 16;  // A step's tokens round up to a grain.
  CHECK(peak > kSoft - 256);
  CHECK(peak <= kSoft + kSlack);

  // A running request may grow it, and what has grown is then used.
  Conversation large = test::opening(9, 5000);
  site.turn(large);
  CHECK(site.append(large).end.report.source == "resident");
  const std::size_t grown = peak;
  CHECK(grown < 5300);
  // A branch takes no second copy of it, and the other conversations copy only the system prompt.
  Conversation branch = large;
  branch.messages.resize(2);
  branch.messages.back().content += "?";
  CHECK(site.turn(branch).reused() > (kind == Kind::hybrid ? 0 : 5000));
  site.append(large);
  for (Conversation& talk : talks) site.append(talk);
  CHECK(site.rig->cache.status().tokens > 2 * kSoft);
  CHECK(peak <= grown + 256 + kSlack);
}

TEST_CASE("what no tier has taken stays, beyond the soft limit too") {
  Site site(false);
  site.options.soft_pool_tokens = 1024;
  site.store_options.write_budget = 1;
  site.start();
  std::vector<Conversation> talks;
  for (unsigned index = 1; index <= 5; ++index)
    site.turn(talks.emplace_back(test::opening(index, 700)));
  for (Conversation& talk : talks) CHECK(site.append(talk).end.report.source == "resident");
}

}  // namespace
}  // namespace reprise::test
