#include "core/engine/memory/plan.hpp"

#include <random>

#include "core/lib/base/error.hpp"
#include "tests/support/catch.hpp"

namespace reprise {
namespace {

constexpr std::uint64_t kKiB = 1 << 10;
constexpr std::uint64_t kMiB = 1 << 20;
constexpr std::uint64_t kGiB = 1 << 30;

/// A model of 8 billion weights at eight bits.
MemoryNeeds dense(std::uint64_t limit) {
  return {.limit = limit,
          .weight_bytes = 8 * kGiB,
          .scratch_bytes = [](std::uint32_t context) { return 50 * kMiB + context * kKiB; },
          .token_bytes = 144 * kKiB,
          .token_grain = 64,
          .trained_context = 40960,
          .slots = 4,
          .largest_blob = 36 * kMiB};
}

/// One of 27 billion at four bits.
MemoryNeeds hybrid(std::uint64_t limit) {
  MemoryNeeds needs = dense(limit);
  needs.weight_bytes = 16 * kGiB;
  needs.token_bytes = 64 * kKiB;
  needs.state_bytes = 150 * kMiB;
  needs.point_bytes = 158 * kMiB;
  needs.trained_context = 262144;
  needs.largest_blob = 166 * kMiB;
  return needs;
}

/// From the contracts of the backend, the cache and the store, and not from the plan's own sum.
std::uint64_t allocated(const MemoryNeeds& needs, const MemoryPlan& plan) {
  const std::uint64_t records_past_queue = 4 * kMiB;
  const std::uint64_t restoring = needs.slots * (plan.read_ahead_bytes + needs.point_bytes);
  return needs.weight_bytes + needs.scratch_bytes(plan.context) + plan.summary_bytes +
         (needs.largest_blob > 0 ? records_past_queue + restoring : 0) +
         plan.pool_tokens() * needs.token_bytes + needs.slots * needs.state_bytes +
         plan.window_tokens() * needs.window_token_bytes + plan.cache_states * needs.point_bytes +
         plan.margin + std::max(plan.queue_bytes, needs.largest_blob) +
         needs.tier_bytes.value_or(plan.tier_bytes);
}

TEST_CASE("with memory to spare, each part is a full context a slot and no more") {
  const MemoryPlan plan = plan_memory(dense(512 * kGiB));
  CHECK(plan.context == 40960);
  CHECK(plan.live_tokens == 4 * 40960);
  CHECK(plan.cache_tokens == 4 * 40960);
  CHECK(plan.resident_tokens == 8 * 40960);
  CHECK(plan.cache_states == 0);
  CHECK(plan.conversation_bytes == 40960 * 144 * kKiB);
}

TEST_CASE("an automatic context is the longest that fits, and stays resident") {
  MemoryNeeds needs = dense(11 * kGiB);
  const MemoryPlan plan = plan_memory(needs);
  CHECK(plan.context < needs.trained_context);
  CHECK(plan.resident_tokens >= plan.context);
  needs.context = plan.context + 1;
  CHECK_THROWS_WITH(
      plan_memory(needs),
      ContainsSubstring("set model.context to " + std::to_string(plan.context) + " or less"));
}

TEST_CASE("scratch for a trained length that will not fit does not stop a shorter one") {
  MemoryNeeds needs = dense(12 * kGiB);
  needs.trained_context = 10'000'000;
  REQUIRE(needs.scratch_bytes(needs.trained_context) > needs.limit - needs.weight_bytes);
  CHECK(plan_memory(needs).context > 20000);
}

TEST_CASE("a model of 35 MB fits in 200 MiB, with a write queue") {
  MemoryNeeds needs = dense(200 * kMiB);
  needs.weight_bytes = 35'000'000;
  needs.token_bytes = 8 * kKiB;
  needs.largest_blob = 2 * kMiB;
  needs.trained_context = 4096;
  CHECK(plan_memory(needs).context == 4096);
}

TEST_CASE("a hybrid model gets its resume points before its longest context") {
  const MemoryPlan tight = plan_memory(hybrid(28 * kGiB));
  CHECK(tight.context < 262144);
  CHECK(tight.cache_states >= 12);
  CHECK(plan_memory(hybrid(19 * kGiB)).cache_states >= 2);
  const MemoryPlan roomy = plan_memory(hybrid(128 * kGiB));
  CHECK(roomy.context == 262144);
  CHECK(roomy.cache_states >= 8 + 262144 / 2048);
}

TEST_CASE("a given memory.cache is divided between tokens and states, and is all that stays") {
  MemoryNeeds needs = hybrid(64 * kGiB);
  needs.cache = 3 * kGiB;
  const MemoryPlan plan = plan_memory(needs);
  CHECK(plan.cache_states >= 10);
  CHECK(plan.cache_tokens >= 16384);
  CHECK(plan.resident_tokens == plan.cache_tokens);
  needs.cache = 0;
  CHECK(plan_memory(needs).resident_tokens + plan_memory(needs).cache_states == 0);
}

TEST_CASE("sizes that do not fit are refused with the sum and the ways out") {
  MemoryNeeds needs = dense(16 * kGiB);
  needs.live = 4 * kGiB;
  needs.cache = 3 * kGiB;
  needs.tier_bytes = 2 * kGiB;
  for (const char* part :
       {"weights 8.0 GiB + scratch", "write queue", "tiers in memory 2.0 GiB",
        "memory.live 4.0 GiB", "memory.cache 3.0 GiB = 17.8 GiB, over memory.limit of 16.0 GiB",
        "lower memory.live", "lower memory.cache", "the size of the tiers", "raise the limit"}) {
    CHECK_THROWS_WITH(plan_memory(needs), ContainsSubstring(part));
  }
  CHECK_THROWS_WITH(plan_memory(dense(8 * kGiB)),
                    ContainsSubstring("model.weights") && !ContainsSubstring("model.context"));
  needs.live = needs.cache = needs.tier_bytes = INT64_MAX;
  CHECK_THROWS_AS(plan_memory(needs), Error);
}

TEST_CASE("memory.live bounds an automatic context, and must hold a given one") {
  MemoryNeeds needs = dense(64 * kGiB);
  needs.live = 4096 * needs.token_bytes;
  CHECK(plan_memory(needs).context == 4096);
  needs.context = 8192;
  CHECK_THROWS_WITH(plan_memory(needs), ContainsSubstring("raise memory.live") &&
                                            ContainsSubstring("model.context to 4096"));
}

TEST_CASE(
    "with 50 GiB of 60 in use and a margin of 2, the cache gets 8, and 16 need a limit of 80") {
  MemoryNeeds needs{.limit = 60 * kGiB,
                    .weight_bytes = 40 * kGiB,
                    .scratch_bytes = [](std::uint32_t) { return 2 * kGiB; },
                    .token_bytes = 128 * kKiB,
                    .trained_context = 65536,
                    .slots = 4,
                    .live = 8 * kGiB};
  const auto cache_bytes = [&] { return plan_memory(needs).cache_tokens * needs.token_bytes; };
  CHECK(plan_memory(needs).margin == 2 * kGiB);
  CHECK(cache_bytes() == 8 * kGiB);
  needs.cache = 16 * kGiB;
  for (const char* part : {"= 68.0 GiB, over memory.limit of 60.0 GiB", "lower memory.cache",
                           "server.slots", "use.kv", "raise the limit"}) {
    CHECK_THROWS_WITH(plan_memory(needs), ContainsSubstring(part));
  }
  needs.limit = 80 * kGiB;
  CHECK(cache_bytes() == 16 * kGiB);
  needs.limit = 60 * kGiB;
  needs.allow_over_limit = true;
  CHECK(cache_bytes() == 16 * kGiB);
  CHECK(plan_memory(needs).context == 65536);
}

TEST_CASE("allow_over_limit passes only what was given, and never a device's memory") {
  MemoryNeeds needs = dense(11 * kGiB);
  const MemoryPlan within = plan_memory(needs);
  needs.allow_over_limit = true;
  CHECK(plan_memory(needs).pool_tokens() == within.pool_tokens());
  needs.cache = 20 * kGiB;
  CHECK(plan_memory(needs).context == within.context);
  CHECK(plan_memory(needs).live_tokens < within.context + needs.token_grain);
  needs.devices = {{"gpu", 24 * kGiB, true}};
  needs.device = "gpu";
  CHECK_THROWS_WITH(plan_memory(needs), ContainsSubstring("over the 24.0 GiB of device gpu") &&
                                            !ContainsSubstring("allow_over_limit"));
}

TEST_CASE("consumers show by name, and gain a dense model resume points if they keep any") {
  MemoryNeeds needs = dense(64 * kGiB);
  needs.consumers = {{.name = "drafter", .fixed_bytes = kGiB, .point_bytes = kMiB}};
  CHECK(plan_memory(needs).cache_states >= 12);
  needs.limit = 9 * kGiB;
  CHECK_THROWS_WITH(plan_memory(needs), ContainsSubstring(" + drafter 1.0 GiB + "));
  needs.limit = 64 * kGiB;
  needs.consumers[0].slot_bytes = UINT64_MAX / 4 + 1;
  CHECK_THROWS_AS(plan_memory(needs), Error);
}

MemoryNeeds random_needs(std::mt19937_64& random) {
  const auto up_to = [&](std::uint64_t most) { return random() % (most >> random() % 8); };
  const auto perhaps = [&](std::uint64_t most) {
    return random() % 3 == 0 ? std::optional(up_to(most)) : std::nullopt;
  };
  MemoryNeeds needs{up_to(256 * kGiB), up_to(16 * kGiB)};
  // It need not grow with the context.
  needs.scratch_bytes = [rate = up_to(16 * kKiB)](std::uint32_t context) {
    return rate * (context + context * 7919 % 5000);
  };
  needs.token_bytes = up_to(256 * kKiB);
  needs.token_grain = 1U << random() % 9;
  needs.state_bytes = perhaps(256 * kMiB).value_or(0);
  if (needs.state_bytes > 0) needs.point_bytes = needs.state_bytes + 128 * needs.token_bytes;
  needs.trained_context = 2 + up_to(1 << 20);
  if (const auto context = perhaps(1 << 18)) needs.context = 2 + *context;
  needs.slots = 1 + random() % 8;
  needs.live = perhaps(32 * kGiB);
  needs.cache = perhaps(32 * kGiB);
  needs.largest_blob = 256 * needs.token_bytes + needs.state_bytes;
  needs.page_bytes = 128 * needs.token_bytes;
  needs.summary_bytes = up_to(32 * kMiB);
  needs.tier_bytes = perhaps(8 * kGiB);
  if (const auto window = perhaps(4096)) {
    needs.window = 1 + *window;
    needs.window_token_bytes = 1 + up_to(256 * kKiB);
    needs.window_room = (needs.window / needs.token_grain + 4) * std::uint64_t{needs.token_grain};
    needs.step_tokens = 256;
  }
  return needs;
}

void check_rules(const MemoryNeeds& needs, const MemoryPlan& plan) {
  REQUIRE(allocated(needs, plan) <= needs.limit);
  REQUIRE(allocated(needs, plan) == plan_accounts(needs, plan)[0].total());
  REQUIRE(plan.context == needs.context.value_or(std::min(plan.context, needs.trained_context)));
  REQUIRE(plan.live_tokens >= plan.context);
  REQUIRE(plan.read_ahead_bytes >= 2 * needs.page_bytes);
  REQUIRE(plan.summary_bytes == needs.summary_bytes);
  REQUIRE(plan.pool_tokens() % needs.token_grain == 0);
  const std::uint64_t grain_bytes = needs.token_grain * needs.token_bytes;
  const std::uint64_t cache = plan.cache_tokens * needs.token_bytes +
                              plan.cache_states * needs.point_bytes +
                              plan.cache_window_tokens * needs.window_token_bytes;
  REQUIRE(plan.live_window_tokens >=
          needs.slots * std::min<std::uint64_t>(needs.window_room, plan.context) +
              needs.step_tokens);
  if (needs.live) REQUIRE(*needs.live - plan.live_tokens * needs.token_bytes < grain_bytes);
  if (needs.cache) REQUIRE(*needs.cache - cache < grain_bytes);
}

TEST_CASE("layers with a window cost a request its window, and not its context") {
  MemoryNeeds needs = dense(24 * kGiB);
  needs.trained_context = 131072;
  needs.token_bytes = 220 * kKiB;
  CHECK(plan_memory(needs).context < needs.trained_context);

  needs.token_bytes = 20 * kKiB;
  needs.window = 1024;
  needs.window_token_bytes = 200 * kKiB;
  needs.window_room = 1408;
  needs.step_tokens = 256;
  const MemoryPlan plan = plan_memory(needs);
  CHECK(plan.context == 131072);
  CHECK(plan.full_conversations() >= 3);
  CHECK(plan.live_window_tokens == 4 * 1408 + 256);
  CHECK(plan.cache_window_tokens >= 8 * needs.window_room);
  CHECK(plan.stored_bytes == 220 * kKiB * 131072);
  check_rules(needs, plan);

  // A soft limit bounds what is kept of both kinds, and nothing that running requests need.
  needs.limit = 512 * kGiB;
  needs.soft_pool_bytes = 1024 * needs.window_token_bytes;
  const MemoryPlan modest = plan_memory(needs);
  CHECK(modest.cache_window_tokens == 1024);
  CHECK(modest.cache_tokens == 0);
  CHECK(modest.live_tokens == 4 * 131072);
}

TEST_CASE("with consumers and a device, every plan is within both limits") {
  std::mt19937_64 random(2);
  int planned = 0;
  for (int round = 0; round < 600; ++round) {
    CAPTURE(round);
    MemoryNeeds needs = random_needs(random);
    const Device device{"gpu", random() % (96 * kGiB), random() % 2 == 0};
    const Consumer it{
        "drafter",       random() % kGiB, random() % (8 * kKiB),         random() % kMiB,
        random() % kMiB, random() % kKiB, random() % 2 == 0 ? "gpu" : ""};
    needs.devices = {device};
    needs.device = device.name;
    needs.consumers = {it};
    MemoryPlan plan;
    try {
      plan = plan_memory(needs);
    } catch (const Error&) {
      continue;
    }
    ++planned;
    const std::uint64_t drafter = it.fixed_bytes + it.token_bytes * plan.pool_tokens() +
                                  it.slot_bytes * needs.slots + it.context_bytes * plan.context;
    const std::uint64_t all = allocated(needs, plan) + drafter + it.point_bytes * plan.cache_states;
    const std::uint64_t on_device =
        needs.weight_bytes + needs.scratch_bytes(plan.context) +
        plan.pool_tokens() * needs.token_bytes + plan.window_tokens() * needs.window_token_bytes +
        needs.slots * needs.state_bytes + (it.device.empty() ? 0 : drafter);
    REQUIRE(on_device <= device.limit);
    REQUIRE(all - (device.shares_host ? 0 : on_device) == plan_accounts(needs, plan)[0].total());
    REQUIRE(!plan_accounts(needs, plan)[0].is_over());
    REQUIRE(plan.live_tokens >= plan.context);
  }
  CHECK(planned > 200);
}

TEST_CASE("every plan is within the limit, and tiers may take what they were offered") {
  std::mt19937_64 random(1);
  int planned = 0;
  for (int round = 0; round < 3000; ++round) {
    CAPTURE(round);
    MemoryNeeds needs = random_needs(random);
    MemoryPlan plan;
    try {
      plan = plan_memory(needs);
    } catch (const Error&) {
      continue;
    }
    ++planned;
    check_rules(needs, plan);
    needs.tier_bytes = plan.tier_bytes;
    check_rules(needs, plan_memory(needs));
  }
  CHECK(planned > 1000);
}

}  // namespace
}  // namespace reprise
