// The scheduler and the cache, while a part of their pool is lent.
#include <random>

#include "tests/unit/engine/scheduler/rig.hpp"

namespace reprise::test {
namespace {

Capacity lendable_pool(std::uint64_t tokens) {
  static PoolLoans any(nullptr);
  Capacity capacity = kRoomy;
  capacity.pool_tokens = tokens;
  capacity.loans = &any;
  return capacity;
}

TEST_CASE("whatever is lent and wanted, every request ends with the right reply") {
  const unsigned seed = GENERATE(range(0U, 12U));
  CAPTURE(seed);
  std::mt19937 random(seed);
  const std::uint64_t pool = seed % 2 == 0 ? 512 : 1024;
  Rig rig(lendable_pool(pool), seed % 3 == 0 ? Layout::extents : Layout::shared_pages);
  PoolLoans& loans = rig.runner.loans();
  std::vector<Request> sent;
  for (int round = 0; round < 600; ++round) {
    if (random() % 30 == 0) {
      sent.push_back(raw(repeated(1 + random() % 440, 'a' + random() % 3), 1 + random() % 70));
      rig.add(sent.back());
    }
    if (random() % 8 == 0) loans.lend(random() % (pool / 16 + 1) * 16);
    if (random() % 8 == 0) loans.want(random() % 2 * (random() % (pool / 16 + 1)) * 16);
    rig.step();
  }
  // The brief loans end. A lasting one stays until all have been answered.
  loans.want(pool - kRoomy.context);
  rig.step_until([&] { return loans.lend(pool - kRoomy.context); });
  loans.want(0);
  rig.drain();
  REQUIRE(sent.size() > 5);
  for (std::size_t index = 0; index < sent.size(); ++index) {
    CHECK(rig.replies[index].failure.empty());
    CHECK(rig.replies[index].text == cold_reply(sent[index]));
  }
}

TEST_CASE("a loan evicts only what it must, the stalest first, and nothing if it cannot be had") {
  Rig rig(lendable_pool(1024));
  PoolLoans& loans = rig.runner.loans();
  for (const char letter : {'a', 'b', 'c'}) {
    rig.run(raw(repeated(256, letter), 1));
    rig.now += std::chrono::seconds(1);
  }
  const auto evictions_for = [&](std::uint64_t tokens) {
    loans.want(tokens);
    rig.step();
    return rig.cache.status().evictions;
  };
  CHECK(evictions_for(256) == 0);
  CHECK(evictions_for(272) == 1);
  CHECK(loans.withheld() == 272);
  CHECK_THAT(rig.cache.status().recent_evictions.at(0).cause, ContainsSubstring("borrowed"));
  loans.want(0);

  const Reply& running = rig.add(raw(repeated(100, 'd'), 50));
  rig.step(5);
  CHECK(evictions_for(1008) == 1);
  loans.want(0);
  rig.drain();
  CHECK(running.text.size() == 50);
  for (const char letter : {'b', 'c'}) CHECK(rig.run(raw(repeated(257, letter), 1)).read() == 1);
}

}  // namespace
}  // namespace reprise::test
