// The ledger and a pool that it borrows from.
#include <atomic>
#include <future>
#include <list>
#include <random>

#include "core/engine/memory/ledger.hpp"
#include "core/engine/model/pool_loans.hpp"
#include "tests/support/catch.hpp"

namespace reprise {
namespace {

using Span = Ledger::Span;

constexpr std::uint64_t kToken = 1 << 10;
constexpr std::uint64_t kShare = 300 * kToken;
constexpr std::uint64_t kContext = 1000;
constexpr std::uint64_t kPool = 3000;
constexpr std::uint64_t kFixed = (64 << 20) + 100 * kToken;
constexpr std::uint64_t kCeiling = kFixed + kShare + kPool * kToken;

/// A plan that leaves nothing over.
struct Bank {
  explicit Bank(const std::string& device = "") {
    MemoryNeeds needs{
        .limit = kCeiling,
        .scratch_bytes = [](std::uint32_t) { return 0; },
        .token_bytes = kToken,
        .trained_context = kContext,
        .live = kContext * kToken,
        .cache = (kPool - kContext) * kToken,
        .consumers = {{.name = "requests", .fixed_bytes = kShare, .payer = "requests"},
                      {.name = "scorer", .fixed_bytes = 100 * kToken, .payer = "scorer"}},
        .device = device};
    if (!device.empty()) needs.devices = {{device, 1 << 30, true}};
    ledger->adopt(needs, plan_memory(needs));
    const auto tokens = [](std::uint64_t bytes) { return (bytes + kToken - 1) / kToken; };
    ledger->set_credit(Credit{"requests", kContext * kToken,
                              [=, this](std::uint64_t bytes) { return loans.lend(tokens(bytes)); },
                              [=, this](std::uint64_t bytes) { loans.want(tokens(bytes)); }});
  }

  Ledger::Charge charge(std::uint64_t bytes, Span span = Span::brief) const {
    return ledger->charge("requests", "", bytes, span);
  }

  std::atomic<std::uint64_t> used = 0;  ///< Tokens that sequences have.
  PoolLoans loans{[this](std::uint64_t tokens) { return used + tokens <= kPool; }};
  std::shared_ptr<Ledger> ledger = std::make_shared<Ledger>(kCeiling);
};

TEST_CASE(
    "a charge is given exactly when its bytes are unused, and no more is lent than it needs") {
  struct Held {
    Ledger::Charge charge;
    std::uint64_t bytes;
    bool lasting;
  };
  Bank bank;
  std::mt19937 random(1);
  std::list<Held> held;
  std::uint64_t all = 0;
  std::uint64_t lasting = 0;
  int loans = 0;
  for (int round = 0; round < 5000; ++round) {
    CAPTURE(round);
    if (random() % 4 == 0) bank.used = random() % (kPool - bank.loans.withheld() + 1);
    if (random() % 3 == 0 && !held.empty()) {
      const auto one = std::next(held.begin(), random() % held.size());
      all -= one->bytes;
      lasting -= one->lasting ? one->bytes : 0;
      held.erase(one);
    } else {
      Held one{nullptr, random() % (1000 * kToken), random() % 3 > 0};
      const Span span = one.lasting ? Span::lasting : Span::brief;
      if (all + one.bytes > kShare + (kPool - bank.used) * kToken ||
          (one.lasting && lasting + one.bytes > kShare + (kPool - kContext) * kToken)) {
        REQUIRE_THROWS_AS(bank.charge(one.bytes, span), OverLimit);
      } else {
        one.charge = bank.charge(one.bytes, span);
        all += one.bytes;
        lasting += one.lasting ? one.bytes : 0;
        held.push_back(std::move(one));
      }
    }
    loans += all > kShare ? 1 : 0;
    REQUIRE(bank.loans.withheld() == (all - std::min(all, kShare) + kToken - 1) / kToken);
    REQUIRE(bank.ledger->accounts()[0].total() == kCeiling);
    REQUIRE(bank.ledger->most_for("requests") == kShare + kPool * kToken);
    // Another payer keeps its share, and cannot borrow.
    REQUIRE_NOTHROW(bank.ledger->charge("scorer", "", 100 * kToken));
    REQUIRE_THROWS_AS(bank.ledger->charge("scorer", "", 100 * kToken + 1), OverLimit);
  }
  CHECK(loans > 1000);
}

TEST_CASE("a charge that waits asks for what it lacks, and takes its wish back when it ends") {
  Bank bank;
  bank.used = kPool;
  CHECK_THROWS_AS(bank.ledger->await("requests", kShare + 1, Ledger::Timeout(20)), OverLimit);
  CHECK(bank.loans.unmet_want() == 0);

  auto waiting = std::async(std::launch::async, [&] {
    return bank.ledger->await("requests", kShare + 50 * kToken, std::chrono::minutes(1));
  });
  while (bank.loans.unmet_want() == 0) std::this_thread::yield();
  CHECK(bank.loans.unmet_want() == 50);
  bank.used = kPool - 50;
  waiting.get().reset();
  CHECK(bank.loans.withheld() == 0);
}

TEST_CASE("a charge does not wait for room that only lasting ones, or its caller, could give") {
  const Bank bank("gpu");
  const auto forever = std::chrono::hours(1);
  const Ledger::Charge lasting = bank.charge(kShare / 2, Span::lasting);
  const Ledger::Charge own = bank.charge(kShare / 2);
  CHECK_THROWS_AS(bank.ledger->await("requests", kShare, forever), OverLimit);
  CHECK_THROWS_AS(bank.ledger->await("requests", kShare, forever, Span::lasting), OverLimit);
  CHECK_THROWS_AS(bank.ledger->await("requests", 1, forever, Span::brief, kShare / 2), OverLimit);
}

TEST_CASE("a pool on a device is not lent, even if the device shares the host's memory") {
  const Bank bank("gpu");
  CHECK(bank.ledger->most_for("requests") == kShare);
  CHECK_THROWS_AS(bank.charge(kShare + 1), OverLimit);
}

TEST_CASE("room that is used in turns is charged once, until its last holder has gone") {
  const Bank bank;
  SharedCharge shared;
  const auto hold = [&](std::uint64_t tokens) {
    const std::uint64_t bytes = kShare + tokens * kToken;
    return shared.at_least(bytes, [&] { return bank.charge(bytes); });
  };
  Ledger::Charge first = hold(20);
  Ledger::Charge second = hold(10);
  first.reset();
  CHECK(bank.loans.withheld() == 20);
  first = hold(30);
  CHECK(bank.loans.withheld() == 300 + 20 + 30);
  first.reset();
  second.reset();
  CHECK(bank.loans.withheld() == 0);
}

}  // namespace
}  // namespace reprise
