// The roster's decisions, over random models and clients on a simulated clock.
#include "core/chat/roster/turns.hpp"

#include <algorithm>
#include <random>

#include "tests/support/catch.hpp"

namespace reprise {
namespace {
using namespace std::chrono_literals;
using Time = TurnClock::time_point;

Room on_host(std::uint64_t bytes) { return {{{"", bytes}}}; }

constexpr auto kTick = 100ms;
constexpr auto kLoadTime = 1s;
constexpr auto kLongestRequest = 3s;

/// Clients that each send their next request to one model as soon as the last is answered.
class Crowd {
 public:
  Crowd(unsigned seed, std::size_t count) : random_(seed), models_(count) {
    for (Standing& model : models_) {
      const Room need{{{"", 1 + random_() % 100}, {"card", random_() % 2 * (random_() % 100)}}};
      model.size = {need, need + on_host(random_() % (101 - need.host()))};
      model.load_time = kLoadTime;
    }
    for (std::size_t client = 0; client < 3 * count; ++client)
      clients_.push_back({client % count, now_});
  }

  void run_for(TurnClock::duration time) {
    for (const Time end = now_ + time; now_ < end; now_ += kTick) {
      advance_clients();
      make(next_move(models_, room_, {}, now_));
    }
    for (const Client& it : clients_) {
      if (!it.ends) longest_wait = std::max(longest_wait, now_ - it.since);
    }
  }

  TurnClock::duration longest_wait{};
  int swaps = 0;

 private:
  struct Client {
    std::size_t model = 0;
    Time since;
    std::optional<Time> ends = {};
  };

  void advance_clients() {
    for (Standing& model : models_) model.waiting_since.reset();
    for (Client& client : clients_) {
      Standing& model = models_[client.model];
      if (client.ends && *client.ends <= now_) {
        --model.active;
        model.last_used = now_;
        client = {client.model, now_};
      }
      if (client.ends) continue;
      if (model.held && !model.closed) {
        longest_wait = std::max(longest_wait, now_ - client.since);
        client.ends = now_ + kTick * (1 + random_() % (kLongestRequest / kTick));
        ++model.active;
      } else {
        model.waiting_since = std::min(client.since, model.waiting_since.value_or(now_));
      }
    }
  }

  void make(const Move& move) {
    for (std::size_t index = 0; index < models_.size(); ++index) {
      models_[index].closed = std::ranges::count(move.closed, index) > 0;
    }
    for (const std::size_t index : move.unload) {
      REQUIRE((models_[index].held && models_[index].active == 0));
      models_[index].held.reset();
    }
    if (!move.load) return;
    swaps += move.unload.empty() ? 0 : 1;
    Standing& model = models_[*move.load];
    REQUIRE(
        (!model.held && move.share.holds(model.size.need) && model.size.wish.holds(move.share)));
    model.held = move.share;
    model.loaded_at = model.last_used = now_ += kLoadTime;
    Room total;
    for (const Standing& it : models_) total += it.held.value_or(Room());
    REQUIRE(room_.holds(total));
  }

  std::mt19937 random_;
  const Room room_{{{"", 100}, {"card", 100}}};
  Time now_ = Time() + 1h;
  std::vector<Standing> models_;
  std::vector<Client> clients_;
};

TEST_CASE("under full load the models stay within the room, none starves, and none thrashes") {
  constexpr auto kRun = 120s;
  constexpr auto kTurn = 4 * kLoadTime;
  int swaps = 0;
  for (unsigned seed = 0; seed < 16; ++seed) {
    CAPTURE(seed);
    const std::size_t count = 2 + seed % 4;
    Crowd crowd(seed, count);
    crowd.run_for(kRun);
    // It drains, and then each of the others may have a turn first.
    CHECK(crowd.longest_wait <= kLongestRequest + count * (kLoadTime + kTurn + kLongestRequest));
    CHECK(crowd.swaps <= kRun / kTurn);
    swaps += crowd.swaps;
  }
  CHECK(swaps > 100);
}

struct Scene {
  Standing& add(std::uint64_t need) {
    return models.emplace_back(Standing{{on_host(need), on_host(need)}});
  }
  Standing& add_loaded(std::uint64_t need, TurnClock::duration idle) {
    Standing& model = add(need);
    model.held = on_host(need);
    model.last_used = now - idle;
    return model;
  }
  Move move(std::optional<TurnClock::duration> idle_unload = {}) const {
    return next_move(models, on_host(100), idle_unload, now);
  }

  Time now = Time() + 1h;
  std::vector<Standing> models;
};

TEST_CASE_METHOD(Scene, "a small model stays if a large one has to go anyway") {
  add_loaded(10, 9min);
  add_loaded(80, 1min);
  add(80).waiting_since = now;
  CHECK(move().unload == std::vector<std::size_t>{1});
}

TEST_CASE_METHOD(Scene, "a model that has just become idle lingers for the next of a run") {
  add_loaded(80, 0s);
  add(80).waiting_since = now;
  CHECK_FALSE(move().load);
  now = move().again;
  CHECK(move().load == 1);
}

TEST_CASE_METHOD(Scene, "a later model passes the first only if it leaves that its room") {
  add_loaded(60, 0s).active = 1;
  add(80).waiting_since = now - 1ms;
  add(30).waiting_since = now;
  CHECK_FALSE(move().load);
  add(20).waiting_since = now;
  CHECK(move().load == 3);
}

TEST_CASE_METHOD(Scene, "only a model that has been idle long enough is unloaded") {
  add_loaded(10, 9min);
  add_loaded(10, 1min);
  add_loaded(10, 9min).active = 1;
  CHECK(move(5min).unload == std::vector<std::size_t>{0});
  CHECK(move(5min).again == now + 4min);
  CHECK(move().unload.empty());
}

TEST_CASE("contexts are the longest with which the models fit together, if they can") {
  const auto range = [](std::uint64_t least) {
    std::vector<Room> needs;
    for (std::uint64_t more = 0; more <= 20; more += 5) needs.push_back(on_host(least + more));
    return needs;
  };
  using Chosen = std::vector<std::size_t>;
  CHECK(choose_contexts(std::vector{range(10), range(20)}, on_host(100)) == Chosen{4, 4});
  CHECK(choose_contexts(std::vector{range(30), range(50)}, on_host(100)) == Chosen{2, 2});
  CHECK(choose_contexts(std::vector{range(60), range(60)}, on_host(100)) == Chosen{4, 4});
  CHECK(choose_contexts(std::vector{range(70), range(70), {on_host(25)}}, on_host(100)) ==
        Chosen{1, 1, 0});
}

}  // namespace
}  // namespace reprise
