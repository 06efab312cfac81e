// Exports whose bytes arrive late, or never.
#include "tests/unit/engine/cache/site.hpp"

namespace reprise::test {
namespace {

/// Holds back a site's exports. It must go before the site does, whose store waits for them.
class SlowBus {
 public:
  explicit SlowBus(Site& site) : runner_(site.rig->runner) {
    runner_.defer_export = [this](auto arrive) { waiting_.push_back(std::move(arrive)); };
  }
  SlowBus(const SlowBus&) = delete;
  ~SlowBus() { deliver(); }

  std::size_t waiting() const { return waiting_.size(); }
  /// Ends them all, and the one at `failing` with a fault. Later ones are not held back.
  void deliver(std::size_t failing = SIZE_MAX) {
    for (std::size_t at = 0; at < waiting_.size(); ++at) {
      waiting_[at](at == failing ? "the card was lost" : nullptr);
    }
    if (!waiting_.empty()) runner_.defer_export = nullptr;
    waiting_.clear();
  }

 private:
  FakeRunner& runner_;
  std::vector<std::function<void(const char*)>> waiting_;
};

/// Writes a reply of 200 tokens after 300, and returns the next turn. The reply's end may wait.
Request first_turn(Site& site) {
  const Reply& reply = site.rig->add(raw(prose(300, 1), 200));
  site.rig->step_until([&] { return reply.text.size() == 200; });
  site.rig->step(10);
  return raw(prose(300, 1) + reply.text + "?");
}

TEST_CASE(
    "steps go on while pages are on their way, and the tiers get them only once they are in") {
  Site site(GENERATE(false, true), GENERATE(0, 70));
  site.options.persist_every = 0s;
  site.options.resident_tokens = 0;
  site.start();
  SlowBus bus(site);
  const Request next = first_turn(site);
  CHECK(bus.waiting() >= 4);
  CHECK(site.rig->runner.sequences() == 0);
  CHECK(site.store->status()[0].blobs == 0);
  bus.deliver();
  site.restart();
  CHECK(site.run(next).read() == 2);
}

// The fake runner refuses wrong bytes, so a turn that imported any would fail.
TEST_CASE("whichever copy fails, it is neither stored nor restored, and the reply says so") {
  const bool is_hybrid = GENERATE(false, true);
  const std::uint32_t window = GENERATE(0, 70);
  const bool restarts = GENERATE(false, true);
  std::size_t misses = 0;
  for (std::size_t failing = 0, count = 1; failing < count; ++failing) {
    CAPTURE(is_hybrid, window, restarts, failing);
    Site site(is_hybrid, window);
    site.options.persist_every = 0s;
    site.options.resident_tokens = 0;
    site.start();
    SlowBus bus(site);
    const Request next = first_turn(site);
    count = bus.waiting();
    bus.deliver(failing);
    site.store->flush();
    site.rig->drain();
    const std::vector<std::string> warnings = site.rig->replies[0].end.report.warnings;
    REQUIRE(warnings.size() == 1);
    CHECK_THAT(warnings[0], ContainsSubstring("could not be exported: the card was lost"));
    if (restarts) site.restart();
    misses += site.run(next).read() > 2 ? 1 : 0;
  }
  CHECK(misses >= 3);
}

TEST_CASE("a turn that needs a blob whose copy has failed goes back to what it can use") {
  const bool is_hybrid = GENERATE(false, true);
  Site site(is_hybrid);
  site.options.persist_every = 0s;
  // A hybrid keeps its last point in memory. The other finds its own in the store's queue.
  if (!is_hybrid) site.options.resident_tokens = 0;
  site.start();
  site.disk->hold_writes(true);
  SlowBus bus(site);
  const Request next = first_turn(site);
  bus.deliver(bus.waiting() - 1);
  const Reply& reply = site.rig->add(next);
  site.rig->step_until([&] { return reply.text.size() == 4 || reply.over; });
  site.disk->hold_writes(false);
  site.rig->drain();
  CHECK(reply.text == cold_reply(next));
  CHECK(reply.reused() == (is_hybrid ? 299 : 384));
  CHECK_THAT(reply.detail(), ContainsSubstring("the card was lost"));
}

}  // namespace
}  // namespace reprise::test
