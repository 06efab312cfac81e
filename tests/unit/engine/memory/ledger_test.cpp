#include "core/engine/memory/ledger.hpp"

#include <atomic>
#include <thread>

#include "tests/support/catch.hpp"

namespace reprise {
namespace {

constexpr std::uint64_t kUnit = 1 << 20;

/// With the margin, 164 units before any consumer.
MemoryNeeds small_model(std::uint64_t limit) {
  return {.limit = limit,
          .weight_bytes = 99 * kUnit,
          .scratch_bytes = [](std::uint32_t) { return 0; },
          .token_bytes = 1024,
          .trained_context = 1024,
          .cache = 0};
}

void adopt_plan(Ledger& ledger, MemoryNeeds needs) {
  ledger.add_to(needs);
  ledger.adopt(needs, plan_memory(needs));
}

TEST_CASE("a payer draws on its own share and on what is left, but never on another's") {
  const auto ledger = std::make_shared<Ledger>(200 * kUnit);
  MemoryNeeds needs = small_model(200 * kUnit);
  needs.consumers = {{.name = "scorer", .fixed_bytes = 30 * kUnit, .payer = "plugin"}};
  adopt_plan(*ledger, needs);
  CHECK(ledger->most_for("plugin") == 36 * kUnit);
  CHECK_THROWS_WITH(ledger->charge("other", "", 7 * kUnit),
                    ContainsSubstring("scorer 30.0 MiB") &&
                        ContainsSubstring("other 7.0 MiB = 201.0 MiB, over memory.limit"));
  const Ledger::Charge other = ledger->charge("other", "", 6 * kUnit);
  Ledger::Charge scorer = ledger->charge("plugin", "", 30 * kUnit);
  CHECK_THROWS_AS(ledger->charge("plugin", "", 1), OverLimit);
  CHECK_THROWS_AS(ledger->charge("plugin", "", UINT64_MAX), OverLimit);
  scorer.reset();
  CHECK_THROWS_AS(ledger->charge("other", "", 1), OverLimit);
  CHECK_NOTHROW(scorer = ledger->charge("plugin", "", 30 * kUnit));
}

TEST_CASE("what was charged before the plan is planned around, once") {
  const auto ledger = std::make_shared<Ledger>(200 * kUnit);
  const Ledger::Charge declared = ledger->charge("one", "", 10 * kUnit);
  const Ledger::Charge undeclared = ledger->charge("two", "", 20 * kUnit);
  MemoryNeeds needs = small_model(200 * kUnit);
  needs.consumers = {{.name = "drafter", .fixed_bytes = 10 * kUnit, .payer = "one"}};
  adopt_plan(*ledger, needs);
  CHECK(ledger->accounts()[0].total() == 194 * kUnit);
  needs.cache = 7 * kUnit;
  CHECK_THROWS_WITH(adopt_plan(*ledger, needs), ContainsSubstring("two 20.0 MiB"));
}

TEST_CASE("a charge on a device counts against the host only if they share their memory") {
  const auto ledger = std::make_shared<Ledger>(200 * kUnit);
  ledger->add_device({"card", 1000 * kUnit});
  ledger->add_device({"shared", 1000 * kUnit, true});
  adopt_plan(*ledger, small_model(200 * kUnit));
  CHECK_NOTHROW(ledger->charge("plugin", "card", 1000 * kUnit));
  CHECK_THROWS_WITH(ledger->charge("plugin", "card", 1000 * kUnit + 1),
                    ContainsSubstring("device card"));
  CHECK_THROWS_WITH(ledger->charge("plugin", "shared", 900 * kUnit),
                    ContainsSubstring("over memory.limit"));
}

TEST_CASE("a plan that was allowed over the limit keeps its shares, and allows no more") {
  const auto ledger = std::make_shared<Ledger>(100 * kUnit, true);
  MemoryNeeds needs = small_model(100 * kUnit);
  needs.allow_over_limit = true;
  needs.consumers = {{.name = "scorer", .fixed_bytes = 30 * kUnit, .payer = "plugin"}};
  adopt_plan(*ledger, needs);
  CHECK_NOTHROW(ledger->charge("plugin", "", 30 * kUnit));
  CHECK_THROWS_AS(ledger->charge("plugin", "", 31 * kUnit), OverLimit);
}

TEST_CASE("threads that charge at once never pass the limit, and leave nothing behind") {
  const auto ledger = std::make_shared<Ledger>(5);
  std::atomic<int> holding = 0;
  std::atomic<bool> passed = false;
  const auto work = [&] {
    for (int round = 0; round < 300; ++round) {
      try {
        const Ledger::Charge charge = ledger->charge("requests", "", 2);
        if (++holding > 2) passed = true;
        std::this_thread::yield();
        --holding;
      } catch (const OverLimit&) {
        std::this_thread::yield();
      }
    }
  };
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) thread = std::thread(work);
  for (std::thread& thread : threads) thread.join();
  CHECK(!passed);
  CHECK(ledger->accounts()[0].total() == 0);
}

}  // namespace
}  // namespace reprise
