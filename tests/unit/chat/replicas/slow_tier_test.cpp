// What goes on while a tier does not answer. A call that waited for it would never return.
#include "tests/unit/chat/replicas/replica.hpp"

namespace reprise::test {
namespace {

constexpr auto kTick = 20ms;

bool warns(const Reply& reply, std::string_view words) {
  return join(reply.end.report.warnings).find(words) != std::string::npos;
}

TEST_CASE("resident turns go on while every slot's request waits for a stalled tier") {
  Replica replica(new_shared_tier(), GENERATE(false, true));
  replica.start();
  Conversation talk = opening(1);
  replica.answer(talk);
  replica.settle();

  std::vector<Replica::Turn> stuck;
  {
    const Stall stall(*replica.link);
    for (unsigned seed = 2; seed < 5; ++seed) {
      stuck.push_back(replica.begin({{{Role::user, prose(300, seed)}}}));
    }
    replica.rig->step_until([&] { return replica.link->blocked() >= 2; });
    for (int turn = 0; turn < 3; ++turn) {
      const Reply& reply = replica.answer(talk, kTick);
      CHECK((reply.miss() == "none" && reply.read() < 80));
      CHECK(warns(reply, "a crash now would lose it"));
    }
    Conversation edited = talk;
    edited.messages[3].content = "Or rather";
    edited.messages.resize(4);
    CHECK(replica.answer(edited, kTick).miss() == "history_edited");
    // Nor does a hang-up wait for the lookup that it leaves behind.
    replica.rig->step();
    for (const Replica::Turn& turn : stuck) CHECK(!turn.reply->over);
    for (const Replica::Turn& turn : std::span(stuck).first(2)) {
      *turn.reply->cancel = true;
      CHECK(replica.finish(turn).end.reason == Reason::cancelled);
    }
  }
  CHECK(replica.finish(stuck.back()).miss() == "new_conversation");
  replica.settle();
  replica.start();
  CHECK(replica.answer(talk).read() < 80);
}

TEST_CASE("a request that needs a slow tier is not passed by resident turns for ever") {
  Replica replica(new_shared_tier(), GENERATE(false, true));
  replica.options.persist_every = 60s;
  replica.start();
  std::vector<Conversation> talks;
  for (unsigned seed = 0; seed < 4; ++seed) replica.answer(talks.emplace_back(opening(seed)));
  replica.settle();

  // A step takes a millisecond on the server's clock, and a search over a hundred.
  replica.link->delay_microseconds = 50'000;
  Rig& rig = *replica.rig;
  rig.runner.before_step = [&] { std::this_thread::sleep_for(1ms); };
  const Replica::Turn patient = replica.begin({{{Role::user, prose(300, 9)}}});
  std::vector<const Reply*> busy(talks.size());
  rig.step_until([&] {
    rig.now += 1ms;
    for (std::size_t index = 0; index < talks.size(); ++index) {
      if (busy[index] != nullptr && busy[index]->text.size() < 12) continue;
      Conversation again = talks[index];
      again.messages.resize(2);
      busy[index] = replica.begin(again).reply;
    }
    return !patient.reply->text.empty();
  });
  replica.link->delay_microseconds = 0;
  replica.settle();
  CHECK(patient.reply->text == cold_reply(patient.request));
}

TEST_CASE("a turn that went on without the tiers says so if they had more") {
  const bool hybrid = GENERATE(false, true);
  const auto tier = new_shared_tier();
  Replica first(tier, hybrid);
  Replica second(tier, hybrid);
  first.start();
  second.start();
  Conversation talk = opening(1);
  first.answer(talk);
  first.settle();
  second.finish(second.begin(talk));
  second.settle();

  Replica::Turn again;
  {
    const Stall stall(*first.link);
    again = first.begin(talk);
    first.rig->step_until([&] {
      first.rig->now += kTick;
      return !again.reply->text.empty();
    });
  }
  // The answer comes while the reply is written.
  first.rig->runner.before_step = [] { std::this_thread::sleep_for(100ms); };
  const Reply& reply = first.finish(again);
  CHECK(reply.miss() == "served_elsewhere");
  CHECK_THAT(reply.detail(), ContainsSubstring("too slow"));
}

TEST_CASE("a stop gives the faster tier all that is unsaved, though the queue is small") {
  const bool hybrid = GENERATE(false, true);
  Replica replica(new_shared_tier(), hybrid);
  replica.local = new_shared_tier();
  replica.options.persist_every = 1h;
  replica.store_options.queue_bytes = kPageBytes;
  replica.start();
  std::vector<Conversation> talks;
  for (unsigned seed = 0; seed < 6; ++seed) replica.answer(talks.emplace_back(opening(seed)));
  replica.settle();

  const auto points_in = [](const MemoryTier& tier) {
    return std::ranges::count_if(tier.snapshot(), [](const auto& blob) {
      constexpr std::size_t kKindAt = 104;
      return blob.second.bytes[kKindAt] == std::byte{1};
    });
  };
  std::future<void> stopped;
  {
    const Stall stall(*replica.link);
    stopped = std::async(std::launch::async, [&] { replica.rig->cache.close(); });
    const auto deadline = std::chrono::steady_clock::now() + 1min;
    while (points_in(*replica.local) < 12) {
      REQUIRE(std::chrono::steady_clock::now() < deadline);
      std::this_thread::sleep_for(1ms);
    }
  }
  stopped.get();
  CHECK(points_in(*replica.shared) == points_in(*replica.local));
}

TEST_CASE("a stalled tier keeps nothing from the one before it, and catches up from it") {
  const bool hybrid = GENERATE(false, true);
  const bool is_durable = GENERATE(false, true);
  Replica replica(new_shared_tier(), hybrid);
  replica.local = std::make_shared<MemoryTier>("local", 1 << 24, is_durable);
  replica.store_options.queue_bytes = 3 * kPageBytes;
  replica.start();
  std::vector<Conversation> talks;
  for (unsigned seed = 0; seed < 4; ++seed) replica.answer(talks.emplace_back(opening(seed)));
  replica.settle();

  MemoryTier::Blobs after_a_kill;
  {
    const Stall stall(*replica.link);
    for (Conversation& talk : talks) {
      talk.messages.back().content = prose(2000, 7);
      CHECK(warns(replica.answer(talk, 1ms), "a crash now would lose it") == !is_durable);
      replica.store->await(replica.store->mark());
    }
    after_a_kill = replica.local->snapshot();
  }
  replica.settle();

  const auto is_warm_from = [&](const std::shared_ptr<MemoryTier>& tier) {
    Replica next(tier, hybrid);
    next.start();
    return std::ranges::all_of(talks,
                               [&](Conversation talk) { return next.answer(talk).read() < 80; });
  };
  CHECK(is_warm_from(replica.shared));
  const auto disk = new_shared_tier();
  disk->restore(after_a_kill);
  CHECK(is_warm_from(disk));
}

}  // namespace
}  // namespace reprise::test
