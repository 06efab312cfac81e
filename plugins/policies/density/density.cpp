// The default cache policy. It evicts what promises the fewest hits for the time that it would have
// to be kept: the lowest hit density.
//
// Items are grouped by the turn that last used them. How long a group will wait depends on why that
// reply ended, on the pace of its conversation, and on whether the conversation has since gone
// another way. All of that is learnt from the tier's own traffic, and none of it is stored.
//
// It acts on that only while the tier is contended: something that it lost has lately been wanted
// again. Then it declines a page if all else is expected back sooner. At other times it declines
// nothing, and goes by age as `lru` does, but that a branch which was left counts as spare. So
// where age is enough, as when conversations follow one another, a wrong guess costs nothing.
#include <algorithm>
#include <array>
#include <cmath>
#include <list>
#include <optional>
#include <reprise/item_queue.hpp>
#include <reprise/policy.hpp>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "turn.hpp"
#include "waits.hpp"

namespace reprise::density {
namespace {

/// Until it is seen to be otherwise, a conversation seldom goes back.
constexpr double kSeldom = 0.1;
/// For each Kind.
constexpr std::array<double, 9> kPriors{1, 1, 1, 1, kSeldom, kSeldom, 1, kSeldom, 1};
/// A hit on a spare item saves less reading for its size than one on a page.
constexpr double kSpareWorth = 0.1;
/// What is being written is declined only for items that are clearly worth more.
constexpr double kWritersEdge = 1.1;
/// The waits over which a conversation's pace is taken, and that of all.
constexpr double kOwnSpan = 4;
constexpr double kCommonSpan = 16;
/// The tier counts as contended for so many turns after it has proved too small.
constexpr unsigned kContendedTurns = 64;
/// Without contention, what is seldom wanted counts as so many seconds older, as in `lru`. With a
/// factor instead, a tier that is full of old conversations would have no room for today's edits.
constexpr double kHandicapSeconds = 600;
/// So many conversations are remembered after the tier has lost their latest turn.
constexpr std::size_t kGhosts = 4096;
/// Each victim, and each group that is found, pays for so many groups' densities to be brought up
/// to date.
constexpr std::size_t kGroupsPerCall = 64;

bool is_served(const auto& it) { return it.conversation != 0 && it.turn != 0; }
bool is_point(const reprise_cache_item& item) { return item.kind == REPRISE_ITEM_RESUME_POINT; }
bool is_spare(const reprise_cache_item& item) {
  return (item.flags & (REPRISE_ITEM_WINDOW | REPRISE_ITEM_OPTIONAL)) != 0;
}

class Evictor final : public sdk::Evictor {
 public:
  void inserted(const reprise_cache_item& item) override { add(item, false); }

  void hit(const reprise_cache_item& item) override {
    Turn& last = *items_.at(item.key).turn;
    if (last.number == item.turn) return note(item, last, false);
    const bool is_own = last.conversation == item.conversation;
    const bool was_served = last.conversation != 0;
    // A write may come after the conversation's next turn.
    if (was_served && is_own && item.turn < last.number) return;
    take(item, false);
    add(item, was_served && !is_own);
  }

  void evicted(const reprise_cache_item& item) override { take(item, true); }
  void removed(const reprise_cache_item& item) override { take(item, false); }

  void ended(const reprise_turn_end& end) override {
    if (!is_served(end)) return;
    Turn& turn = open_turn(end.turn, end.conversation, end.time);
    if (turn.is_over) return;
    turn.awaits_person = end.ending == REPRISE_ENDED_TURN;
    if (turn.is_first) expects_agents_ = !turn.awaits_person;
    if (turn.is_latest && !turn.awaits_person) {
      waits_.watch(~turn.conversation, turn.wait(kOwn), turn.active);
    }
    watch_item(turn, kShared, turn.active);
    turn.is_over = true;
    turn.ended = end.time;
    if (turn.is_latest) waits_.watch(turn.conversation, turn.wait(kOwn), end.time);
    watch_left_branches();
    rank(turn);
    is_stale_ = true;
    retire_if_empty(turn);
  }

  std::uint64_t victim(const reprise_shortage& shortage) override {
    const reprise_cache_item* const incoming = shortage.incoming;
    Turn* const writer =
        incoming != nullptr && is_served(*incoming) ? &turn_of(*incoming) : nullptr;
    if (writer != nullptr) note(*incoming, *writer, true);
    watch_left_branches();
    refresh(shortage.now);
    const std::uint64_t key = lowest(shortage, writer);
    if (writer == nullptr) return key;
    if (key == incoming->key) note_loss(*writer, true);
    retire_if_empty(*writer);
    return key;
  }

 private:
  struct Held {
    Turn* turn;
    Part part;
    std::uint32_t end;
    std::list<std::uint64_t>::iterator place;
  };

  std::uint64_t lowest(const reprise_shortage& shortage, const Turn* writer) const {
    if (order_.empty()) return 0;
    if (writer != nullptr && density({kSpareItems, writer->since(), writer->paces.cycle.usual()}) <=
                                 std::get<double>(*order_.begin())) {
      if (const std::uint64_t key = passed_spare(shortage, *writer)) return key;
    }
    for (const auto& [worth, number, part] : order_) {
      const Turn& turn = turns_.at(number);
      const std::list<std::uint64_t>& keys = turn.groups[part].keys;
      // Of a conversation's pages the deepest go first, and of other items the oldest.
      if (&turn != writer)
        return part == kSpare || turn.conversation == 0 ? keys.front() : keys.back();
      if (part == kSpare) {
        if (const std::uint64_t key = passed_spare(shortage, turn)) return key;
      } else if (part == kOwn && contention_ > 0 && !is_point(*shortage.incoming) &&
                 !is_spare(*shortage.incoming)) {
        // Only a page is declined: without the others, the pages before would be kept in vain.
        return shortage.incoming->key;
      }
    }
    return 0;
  }

  /// Returns a spare item that the writer has passed and needs no more, or 0.
  std::uint64_t passed_spare(const reprise_shortage& shortage, const Turn& writer) const {
    for (const std::uint64_t key : writer.groups[kSpare].keys) {
      if (items_.at(key).end > shortage.incoming->end) break;
      if (shortage.is_free(&shortage, key) != 0) return key;
    }
    return 0;
  }

  // Turns.

  Turn& turn_of(const reprise_cache_item& item) {
    if (!is_served(item)) return unknown_turn(item.last_used);
    const bool is_known = turns_.contains(item.turn);
    Turn& turn = open_turn(item.turn, item.conversation, item.last_used);
    // A resume point may be written after the next turn has taken all the pages.
    if (!is_known && !turn.is_latest && is_point(item)) turn.is_over = true;
    return turn;
  }

  /// What was found counts as a conversation that has waited for a person since that second.
  Turn& unknown_turn(double last_used) {
    const auto number = 1ULL << 63 | static_cast<std::uint64_t>(std::clamp(last_used, 0.0, 1e15));
    if (const auto known = turns_.find(number); known != turns_.end()) return known->second;
    credit_ += kGroupsPerCall;
    is_stale_ = true;
    return turns_[number] = {.number = number,
                             .ended = last_used,
                             .person = person_,
                             .is_latest = true,
                             .is_over = true,
                             .awaits_person = true};
  }

  Turn& open_turn(std::uint64_t number, std::uint64_t conversation, double now) {
    if (const auto known = turns_.find(number); known != turns_.end()) return known->second;
    now_ = now;
    Turn& turn = turns_[number] = {number, conversation, now, now, paces_, person_};
    Turn*& latest = latest_[conversation];
    turn.is_first = latest == nullptr;
    turn.is_agent = expects_agents_;
    if (latest != nullptr && latest->number > number) return turn;
    turn.is_latest = true;
    if (contention_ > 0) set_contention(contention_ - 1);
    if (Turn* const before = std::exchange(latest, &turn)) follow(*before, turn);
    last_conversation_ = conversation;
    ghosts_.erase(conversation);
    is_stale_ = true;
    return turn;
  }

  void follow(Turn& before, Turn& turn) {
    turn.paces = before.paces;
    turn.needs_points = before.needs_points;
    turn.is_agent = !before.awaits_person || (before.is_agent && !before.is_first);
    before.is_latest = false;
    if (before.has_lost && last_conversation_ != turn.conversation) set_contention(kContendedTurns);
    if (before.is_over) {
      waits_.end(turn.conversation, turn.active);
      waits_.end(~turn.conversation, turn.active);
      const auto add_to = [&](Paces& paces, double span) {
        paces.tool.add(turn.active - before.ended, span);
        paces.cycle.add(turn.active - before.active, span);
      };
      if (before.awaits_person) {
        person_.add(turn.active - before.ended, kCommonSpan);
      } else {
        add_to(paces_, kCommonSpan);
        add_to(turn.paces, kOwnSpan);
      }
      left_.push_back(before.number);
    }
    rank(before);
    retire_if_empty(before);
  }

  /// Of the turns without items, only a conversation's latest is kept, and only for a while.
  void retire_if_empty(const Turn& turn) {
    if (!turn.is_empty()) return;
    std::uint64_t number = turn.number;
    if (turn.is_latest && turn.conversation != 0) {
      ghosts_.push(turn.conversation, 0);
      if (ghosts_.size() <= kGhosts) return;
      number = latest_.extract(ghosts_.front()).mapped()->number;
      ghosts_.erase(ghosts_.front());
    }
    turns_.erase(number);
  }

  void note_loss(Turn& turn, bool may_cut) {
    turn.has_lost = true;
    if (!may_cut || !turn.needs_points || turn.points > 0) return;
    turn.is_cut = true;
    rank(turn);
  }

  // Items.

  /// Notes that the turn wants the item, whether or not that gets in.
  void note(const reprise_cache_item& item, Turn& turn, bool is_missing) {
    if (!is_served(item)) return;
    if (waits_.end(item.key, item.last_used) && is_missing) set_contention(kContendedTurns);
    if (!turn.is_over) turn.active = item.last_used;
    const bool is_window_page = (item.flags & REPRISE_ITEM_WINDOW) != 0;
    const bool saves_all = is_point(item) && item.parent != 0 && item.tokens == item.end;
    turn.needs_points = turn.needs_points || is_window_page || saves_all;
    if (is_window_page && !std::exchange(turn.has_window, true)) rank(turn, kSpare);
    if (is_spare(item) || item.end < turn.reach) return;
    turn.reach = item.end;
    if (std::exchange(turn.is_anchored, is_point(item)) != is_point(item)) rank(turn, kSpare);
  }

  void add(const reprise_cache_item& item, bool is_shared) {
    Turn& turn = turn_of(item);
    note(item, turn, false);
    const Part part = is_shared ? kShared : is_spare(item) ? kSpare : kOwn;
    std::list<std::uint64_t>& keys = turn.groups[part].keys;
    items_[item.key] = {&turn, part, item.end, keys.insert(keys.end(), item.key)};
    if (part == kOwn && is_point(item)) {
      ++turn.points;
      if (std::exchange(turn.is_cut, false)) rank(turn);
    }
    if (keys.size() > 1) return;
    if (turn.is_latest) ghosts_.erase(turn.conversation);
    rank(turn, part);
  }

  void take(const reprise_cache_item& item, bool is_evicted) {
    const Held held = items_.extract(item.key).mapped();
    Turn& turn = *held.turn;
    turn.groups[held.part].keys.erase(held.place);
    if (held.part == kOwn && is_point(item)) --turn.points;
    if (held.part == kOwn && is_evicted) note_loss(turn, is_point(item));
    if (!turn.groups[held.part].keys.empty()) return;
    rank(turn, held.part);
    retire_if_empty(turn);
  }

  /// The item in the middle stands for its group, even after it has been evicted.
  void watch_item(const Turn& turn, Part part, double from) {
    const std::list<std::uint64_t>& keys = turn.groups[part].keys;
    if (keys.empty()) return;
    waits_.watch(*std::next(keys.begin(), std::ssize(keys) / 2), turn.wait(part), from);
  }

  /// What a turn has left behind shows only after the next one's hits.
  void watch_left_branches() {
    for (const std::uint64_t number : std::exchange(left_, {})) {
      const auto turn = turns_.find(number);
      if (turn == turns_.end()) continue;
      watch_item(turn->second, kOwn, now_);
      watch_item(turn->second, kSpare, now_);
    }
  }

  // The order of the groups.

  double density(const Wait& wait) const {
    const double worth = wait.kind == kSpareItems ? kSpareWorth : 1;
    if (contention_ > 0) return worth * waits_.density(wait, now_);
    const double handicap = kPriors[wait.kind] == kSeldom ? kHandicapSeconds : 0;
    return 1 / (1 + handicap + std::max(now_ - wait.since, 0.0));
  }

  void set_contention(unsigned turns) {
    if ((std::exchange(contention_, turns) > 0) == (turns > 0)) return;
    credit_ += order_.size();
    is_stale_ = true;
  }

  double worth_of(const Turn& turn, Part part) const {
    if (turn.is_cut && part == kOwn) return 0;
    const Wait wait = turn.wait(part);
    if (wait.kind != kRunningTurn) return density(wait);
    // What has been learnt of agents, if anything, may be far too little for a chat.
    return kWritersEdge *
           std::max(density(wait), turn.is_agent ? 0 : density(turn.wait_for_person()));
  }

  void rank(Turn& turn) {
    for (const Part part : {kSpare, kOwn, kShared}) rank(turn, part);
  }

  void rank(Turn& turn, Part part) {
    std::optional<Group::Place>& place = turn.groups[part].place;
    if (place) order_.erase(*place);
    place.reset();
    if (turn.groups[part].keys.empty()) return;
    order_.insert(place.emplace(worth_of(turn, part), turn.number, part));
  }

  void refresh(double now) {
    credit_ += kGroupsPerCall;
    is_stale_ = is_stale_ || std::abs(now - refreshed_) >= 1;
    if (!is_stale_ || credit_ < order_.size()) return;
    now_ = refreshed_ = now;
    credit_ = 0;
    is_stale_ = false;
    waits_.learn(now);
    for (const auto& [worth, number, part] : std::exchange(order_, {})) {
      rank(turns_.at(number), part);
    }
  }

  /// It watches items by their keys, and conversations by their numbers: from a reply's end, and
  /// inverted, from its start.
  Waits waits_{kPriors};
  Paces paces_;  ///< Those of all conversations, with which a new one starts.
  Pace person_;
  bool expects_agents_ = false;  ///< The last first turn to end called a tool.
  unsigned contention_ = 0;      ///< The tier is contended for so many more turns.
  std::uint64_t last_conversation_ = 0;
  std::unordered_map<std::uint64_t, Held> items_;
  std::unordered_map<std::uint64_t, Turn> turns_;
  std::unordered_map<std::uint64_t, Turn*> latest_;  ///< By conversation.
  sdk::ItemQueue ghosts_;                            ///< Conversations whose latest turn is empty.
  std::vector<std::uint64_t> left_;                  ///< Turns whose remains are not watched yet.
  std::set<Group::Place> order_;
  double now_ = 0;
  double refreshed_ = 0;
  std::size_t credit_ = 0;
  bool is_stale_ = true;
};

class Density : public sdk::EvictorPolicy<Evictor> {
  sdk::Manifest manifest() const override {
    return {
        "density", REPRISE_VERSION,
        "A cache policy that learns how long conversations wait, and keeps what returns soonest"};
  }
};

}  // namespace
}  // namespace reprise::density

REPRISE_PLUGIN(reprise::density::Density)
