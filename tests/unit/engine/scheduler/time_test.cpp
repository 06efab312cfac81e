// How requests share the time, on machines whose steps cost what a formula says.
#include <map>
#include <random>

#include "tests/support/tier_link.hpp"
#include "tests/unit/engine/cache/site.hpp"

namespace reprise::test {
namespace {

/// A step costs a fixed part for the weights, and for each token a part that grows with its depth.
struct Machine {
  double fixed;
  double token;
  double depth;
  std::uint32_t step_tokens;
  std::uint32_t step_grain;

  Capacity capacity(bool hybrid = false) const {
    Capacity capacity = kRoomy;
    capacity.context = 1 << 16;
    capacity.pool_tokens = 1 << 20;
    capacity.step_tokens = step_tokens;
    capacity.step_grain = step_grain;
    capacity.step_outputs = 16;
    capacity.state_bytes = hybrid ? 8 : 0;
    capacity.state_slots = 8;
    return capacity;
  }
  double full_step() const { return fixed + step_tokens * token; }
};

constexpr Machine kProcessor{25e-3, 4.5e-3, 1.4e-6, 128, 64};
constexpr Machine kCard{8e-3, 1e-4, 4e-9, 1024, 128};

/// Moves a rig's clock by what its steps cost. Each is off by up to `noise` of that.
struct Stopwatch {
  Stopwatch(Rig& timed, const Machine& machine, double noise = 0) : rig(timed) {
    rig.runner.before_step = [this, machine, noise] {
      factor = 1 + noise * std::uniform_real_distribution<>(-1, 1)(random);
      steps.push_back(0);
      spend(machine.fixed);
    };
    rig.runner.before_feed = [this, machine](std::span<const Token> history, std::size_t count) {
      const double cost = count * (machine.token + machine.depth * (history.size() + count / 2.0));
      spend(cost);
      if (history.empty()) return;
      length[history[0]] = history.size() + count;
      used[history[0]] += cost + machine.fixed;
    };
  }

  void spend(double seconds) {
    steps.back() += factor * seconds;
    rig.now += std::chrono::round<std::chrono::nanoseconds>(
        std::chrono::duration<double>(factor * seconds));
  }
  double now() const { return std::chrono::duration<double>(rig.now.time_since_epoch()).count(); }
  /// Returns how long it is from now until the reply is over.
  double until_over(const Reply& reply) const {
    const double start = now();
    rig.step_until([&] { return reply.over; });
    return now() - start;
  }
  /// Steps until the read of this letter has passed `depth`.
  void read_to(char letter, std::size_t depth) {
    rig.step_until([&] { return length[letter] >= depth; });
  }

  Rig& rig;
  std::minstd_rand random;
  double factor = 1;
  std::vector<double> steps;
  // By a sequence's first token.
  std::map<Token, std::size_t> length;
  std::map<Token, double> used;
};

double time_alone(const Machine& machine, bool hybrid, const Request& request) {
  Rig rig(machine.capacity(hybrid));
  const Stopwatch watch(rig, machine);
  return watch.until_over(rig.add(request));
}

TEST_CASE("a short request in a long read takes at most four times as long, and costs it no more") {
  const Machine machine = GENERATE(kProcessor, kCard);
  const unsigned seed = GENERATE(range(0U, 4U));
  CAPTURE(machine.step_tokens, seed);
  std::minstd_rand random(seed + 1);
  const bool hybrid = seed % 2 == 1;
  const Request read = raw(repeated(4000 + 20 * machine.step_tokens, 'A'), 1);
  Rig rig(machine.capacity(hybrid));
  Stopwatch watch(rig, machine);
  const Reply& long_reply = rig.add(read);
  if (seed >= 2) watch.read_to('A', 4000);
  double others = 0;
  for (char letter = 'a'; letter < 'k'; ++letter) {
    watch.read_to('A', watch.length['A'] + 1 + random() % machine.step_tokens);
    const Request request =
        raw(repeated(8 + random() % (letter % 2 == 0 ? 16 : 100), letter), 10 + random() % 30);
    const double alone = time_alone(machine, hybrid, request);
    // At the worst moment: just after the last step began.
    const double waited = watch.steps.back();
    const Reply& reply = rig.add(request);
    CHECK(waited + watch.until_over(reply) <= 4 * alone);
    CHECK(reply.text == cold_reply(request));
    others += alone;
  }
  REQUIRE_FALSE(long_reply.over);
  watch.until_over(long_reply);
  CHECK(watch.now() - time_alone(machine, hybrid, read) <= others);
  CHECK(long_reply.text == cold_reply(read));
  rig.drain();
}

TEST_CASE("a read alone keeps its steps short and its speed, however the times scatter") {
  const Machine machine = GENERATE(kProcessor, kCard);
  const double noise = GENERATE(0.0, 0.2);
  CAPTURE(machine.step_tokens, noise);
  Rig rig(machine.capacity());
  Stopwatch watch(rig, machine, noise);
  // There a token costs two and a half times what it does at the start.
  const auto length = static_cast<std::size_t>(1.5 * machine.token / machine.depth);
  watch.until_over(rig.add(raw(repeated(length, 'A'), 1)));
  CHECK(std::ranges::max(watch.steps) < 1.4 * (1 + noise) * machine.full_step());
  CHECK(watch.steps.size() * machine.fixed <
        1.5 * machine.fixed / machine.full_step() * watch.now());
  rig.runner.steps.pop_back();
  for (const auto& step : rig.runner.steps) REQUIRE(step[0].first % machine.step_grain == 0);

  // What was learnt holds for the first step of a later turn, and for a new prompt.
  const std::size_t before = watch.steps.size();
  watch.until_over(rig.add(raw(repeated(length + machine.step_tokens, 'A'), 1)));
  CHECK(watch.steps[before] < 1.4 * (1 + noise) * machine.full_step());
  rig.add(raw(repeated(length, 'B'), 1));
  rig.step();
  CHECK(rig.runner.steps.back()[0].first == machine.step_tokens);
}

TEST_CASE("a device that has slowed, or has recovered, comes to take the same steps as before") {
  const double factor = GENERATE(2.0, 0.5);
  StepPace pace(kCard.step_tokens, kCard.step_grain);
  const auto read = [&](double slowdown) {
    std::vector<std::size_t> steps;
    for (std::size_t depth = 0; depth < 30000; depth += steps.back()) {
      const std::size_t tokens = steps.emplace_back(pace.tokens_at(depth));
      REQUIRE(tokens <= kCard.step_tokens);
      const double each = kCard.token + kCard.depth * static_cast<double>(depth);
      pace.note(tokens, static_cast<double>(depth), slowdown * static_cast<double>(tokens) * each);
    }
    return steps.size();
  };
  const std::size_t before = read(1);
  read(factor);
  read(factor);
  CHECK(read(factor) == Approx(before).margin(1));
}

TEST_CASE("each read, and the streams together, get an equal share of the time") {
  const Machine machine = GENERATE(kProcessor, kCard);
  const unsigned seed = GENERATE(range(0U, 6U));
  CAPTURE(machine.step_tokens, seed);
  std::minstd_rand random(seed + 1);
  Rig rig(machine.capacity(), Layout::shared_pages, 9);
  Stopwatch watch(rig, machine);
  const std::string reads = std::string("ABCDE").substr(0, 1 + seed % 5);
  const std::string streams = std::string("xyz").substr(0, 1 + random() % 3);
  // The reads are at different depths, so equal tokens would not be equal time.
  for (const char letter : reads) {
    rig.add(raw(repeated(60 * machine.step_tokens, letter), 1));
    watch.read_to(letter, (letter == 'A' ? 20 : 2) * machine.step_tokens);
  }
  for (const char letter : streams) {
    rig.add(raw(repeated(4, letter), 5000));
    rig.step(random() % 20);
  }
  watch.used.clear();
  const double start = watch.now();
  const double share = 12 * machine.full_step();
  rig.step_until([&] { return watch.now() - start >= share * (reads.size() + 1); });
  for (const char letter : reads) CHECK(watch.used[letter] == Approx(share).epsilon(0.15));
  for (const char letter : streams) CHECK(watch.used[letter] > 0.6 * share);

  // None of them has saved up time at the cost of a request that comes now.
  const double waited = watch.until_over(rig.add(raw("!", 1)));
  CHECK(waited < 1.4 * (reads.size() + 1) * machine.full_step());
}

TEST_CASE("a flood of short requests starves neither a read nor a stream") {
  const Machine machine = GENERATE(kProcessor, kCard);
  const std::uint32_t reply_tokens = GENERATE(1, 2, 5);
  CAPTURE(machine.step_tokens, reply_tokens);
  Rig rig(machine.capacity());
  Stopwatch watch(rig, machine);
  rig.add(raw(repeated(40 * machine.step_tokens, 'A'), 1));
  const Reply& stream = rig.add(raw("x", 5000));
  rig.step(3);
  watch.used.clear();
  const double start = watch.now();
  for (unsigned count = 0; watch.now() - start < 30 * machine.full_step(); rig.step()) {
    if (rig.scheduler.status().waiting > 0) continue;
    Request request = raw(std::to_string(++count) + repeated(8, 'f'), reply_tokens);
    request.cacheable = false;
    rig.add(request);
  }
  CHECK(watch.used['A'] > (watch.now() - start) / 8);
  CHECK(stream.text.size() >= rig.runner.steps.size() - 1);
}

TEST_CASE("a request does not wait out a long step for each answer of a prompt tier") {
  Site site(GENERATE(false, true));
  site.capacity.step_grain = kProcessor.step_grain;
  site.options.persist_every = 60s;
  site.start();
  Conversation talk{{{Role::user, prose(1600, 1)}}};
  site.turn(talk);
  site.restart();
  Stopwatch watch(*site.rig, kProcessor);
  site.rig->add(raw(repeated(3000, 'A'), 1));
  watch.read_to('A', 500);
  const std::size_t depth = watch.length['A'];
  const Reply& reply = site.rig->add(chat(talk, 6));
  watch.until_over(reply);
  CHECK(reply.reused() > 1500);
  CHECK(watch.length['A'] == depth);
  site.rig->drain();
}

TEST_CASE("a read gives way only briefly to a request whose tier does not answer") {
  const auto link = std::make_shared<TierLink>(std::make_shared<MemoryTier>("shared", 1 << 30));
  LruPolicy policy;
  const auto store = make_store({link}, policy, {});
  store->flush();
  Rig rig(kProcessor.capacity(), Layout::shared_pages, 2,
          {.store = store.get(), .policy = &policy});
  Stopwatch watch(rig, kProcessor);
  const Reply& read = rig.add(raw(repeated(2000, 'A'), 1));
  watch.read_to('A', 500);
  double idle = 0;
  {
    const Stall stall(*link);
    rig.add(raw(repeated(300, 'b'), 1));
    rig.step_until([&] {
      rig.now += 1ms;
      idle += 1e-3;
      return !read.text.empty();
    });
  }
  CHECK(idle < 2 * cache::kQuickSearchSeconds);
  rig.drain();
}

}  // namespace
}  // namespace reprise::test
