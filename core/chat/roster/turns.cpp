#include "core/chat/roster/turns.hpp"

#include <algorithm>
#include <tuple>

namespace reprise {
namespace {
using namespace std::chrono_literals;
using Indices = std::vector<std::size_t>;

TurnClock::duration linger_of(const Standing& model) {
  return std::clamp<TurnClock::duration>(model.load_time / 4, 50ms, 2s);
}

/// When a loaded model's turn ends, for the sake of one that waits.
TurnClock::time_point turn_end(const Standing& model, const Standing& next) {
  return std::max(model.loaded_at, next.waiting_since.value_or(model.loaded_at)) +
         std::clamp<TurnClock::duration>(2 * (model.load_time + next.load_time), 1s, 60s);
}

class Turns {
 public:
  Turns(std::span<const Standing> models, const Room& room, TurnClock::time_point now)
      : models_(models), now_(now), free_(room) {
    for (const Standing& model : models_) free_ -= model.held.value_or(Room());
  }

  Move decide(std::optional<TurnClock::duration> idle_unload) {
    const Indices waiting = sorted([](const Standing& it) { return !it.held && it.waiting_since; },
                                   [](const Standing& it) { return it.waiting_since; });
    if (!waiting.empty()) serve(waiting);
    if (!move_.load && idle_unload) unload_idle(*idle_unload);
    return move_;
  }

 private:
  template <class Filter, class Order>
  Indices sorted(Filter takes, Order order) const {
    Indices found;
    for (std::size_t index = 0; index < models_.size(); ++index) {
      if (takes(models_[index])) found.push_back(index);
    }
    std::ranges::stable_sort(found, {}, [&](std::size_t index) { return order(models_[index]); });
    return found;
  }

  Room free_without(const Indices& leaving) const {
    Room room = free_;
    for (const std::size_t index : leaving) room += models_[index].held.value_or(Room());
    return room;
  }

  /// The busy ones have an order that their requests do not change, or none might ever drain.
  Indices victims_for(const Room& need) const {
    Indices victims;
    const auto order = [](const Standing& it) {
      return std::tuple(it.active > 0, !it.closed, it.active > 0 ? it.loaded_at : it.last_used);
    };
    for (const std::size_t index :
         sorted([](const Standing& it) { return it.held.has_value(); }, order)) {
      if (!free_without(victims).holds(need)) victims.push_back(index);
    }
    // A small one may stay after all, if a large one had to go too.
    for (std::size_t place = victims.size(); place-- > 0;) {
      Indices fewer = victims;
      fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(place));
      if (free_without(fewer).holds(need)) victims = std::move(fewer);
    }
    return victims;
  }

  /// Whether the time has come. If not, the move is decided again then.
  bool reached(TurnClock::time_point time) {
    if (time > now_) move_.again = std::min(move_.again, time);
    return time <= now_;
  }

  void serve(const Indices& waiting) {
    const Standing& first = models_[waiting.front()];
    const Indices victims = victims_for(first.size.need);
    Indices closed = sorted([](const Standing& it) { return it.closed; },
                            [](const Standing& /*it*/) { return 0; });
    bool have_left = true;
    for (const std::size_t index : victims) {
      const Standing& victim = models_[index];
      const bool is_over = victim.closed || reached(turn_end(victim, first));
      if (is_over && !victim.closed) closed.push_back(index);
      have_left &= victim.active == 0 && (is_over || reached(victim.last_used + linger_of(victim)));
    }
    if (have_left) {
      move_.unload = victims;
      return load(waiting.front(), free_without(victims));
    }
    move_.closed = std::move(closed);
    Room beside = free_without(victims) - first.size.need;
    for (auto& [account, bytes] : beside.bytes) bytes = std::min(bytes, free_.at(account));
    for (const std::size_t index : std::span(waiting).subspan(1)) {
      if (beside.holds(models_[index].size.need)) return load(index, beside);
    }
  }

  /// It is likeliest to meet those that wait, then those used lately, then the small ones.
  void load(std::size_t chosen, const Room& free) {
    const auto order = [this](const Standing& it) {
      return std::tuple(!it.waiting_since, now_ - it.last_used, it.size.need.host());
    };
    std::vector<ModelSize> others;
    for (const std::size_t index : sorted([](const Standing& /*it*/) { return true; }, order)) {
      const bool stays = models_[index].held && std::ranges::count(move_.unload, index) == 0;
      if (index != chosen && !stays) others.push_back(models_[index].size);
    }
    move_.load = chosen;
    move_.share = share_of(free, models_[chosen].size, others);
  }

  void unload_idle(TurnClock::duration after) {
    for (std::size_t index = 0; index < models_.size(); ++index) {
      const Standing& it = models_[index];
      if (it.held && it.active == 0 && !it.waiting_since && reached(it.last_used + after)) {
        move_.unload.push_back(index);
      }
    }
  }

  std::span<const Standing> models_;
  TurnClock::time_point now_;
  Room free_;
  Move move_;
};

}  // namespace

Move next_move(std::span<const Standing> models, const Room& room,
               std::optional<TurnClock::duration> idle_unload, TurnClock::time_point now) {
  return Turns(models, room, now).decide(idle_unload);
}

}  // namespace reprise
