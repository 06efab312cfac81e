// The changes that the tiers have yet to make. Each tier takes them in order, at its own pace.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "core/engine/memory/plan.hpp"
#include "core/engine/store/blob.hpp"
#include "core/lib/base/key_map.hpp"

namespace reprise::store {

struct Change {
  enum class Kind { put, remove, touch, end_turn, trim_to_capacity };

  Kind kind = Kind::trim_to_capacity;
  Blob blob;              ///< Of a removal, only the key.
  std::vector<Key> keys;  ///< For a touch: the blobs that were used.
  double time = 0;        ///< Of a touch or a turn's end.
  TurnEnd end;            ///< Of a touch, only the turn.
};

/// A slow tier must not fill the queue for the others. So when room is short, a payload that one
/// tier has stored is let go, and the tiers that still lack it read it back from that one, its
/// *holder*. Any thread may call. Tiers are named by their level, the fastest first.
///
/// A tier in memory hands such a payload back before it evicts it. A durable one does not, so the
/// slower tier then misses that blob.
class WriteQueue {
 public:
  using Clock = std::chrono::steady_clock;

  /// A tier that has this many changes before it is given no more blobs.
  static constexpr std::size_t kMostChanges = 16'384;

  /// What a key will hold once its changes are made. With neither member it is to be removed.
  struct Pending {
    std::optional<Payload> payload;
    std::optional<std::size_t> holder;
  };
  struct Task {
    Change change;
    std::optional<std::size_t> holder;  ///< If set, the blob's payload must be read from there.
  };

  /// `limit` bounds the payloads that wait.
  WriteQueue(std::vector<TierStatus> tiers, std::uint64_t limit);

  /// These four have the contracts of the Store's functions of the same names.
  bool has_room(std::size_t bytes);
  std::uint64_t mark() const;
  WriteProgress progress(std::uint64_t mark) const;
  void await(std::uint64_t mark) const;

  /// Never waits. The future is ready once every tier has finished the change.
  std::shared_future<WriteFault> add(Change change);
  std::optional<Pending> find(const Key& key) const;

  /// The tier's next change. Empty if none has come by `until`, or none is left after `close`.
  std::optional<Task> take(std::size_t level, Clock::time_point until);
  /// Whether a later change has the key of the one that the tier has taken.
  bool is_superseded(std::size_t level) const;
  /// Whether another tier has stored the blob that this one has taken, or still may.
  bool may_be_elsewhere(std::size_t level) const;
  /// Ends the change that the tier has taken. `refusal` says why it did not store the blob.
  void finish(std::size_t level, const std::optional<Loss>& refusal);

  /// Before a tier drops a blob: it stops being that blob's holder. True if the payload was let go
  /// already; then the tier must `give_back` what it still can read of it.
  bool release(const Key& key, std::size_t level);
  void give_back(const Key& key, std::size_t level, Payload payload);

  void close();
  bool is_closed() const;

 private:
  struct Entry {
    Change change;
    std::uint64_t number = 0;
    Clock::time_point added;
    std::size_t bytes = 0;  ///< Of its payload, held or not.
    bool has_payload = false;
    std::optional<std::size_t> holder;
    std::size_t unfinished = 0;  ///< How many tiers have yet to make it.
    bool is_stored = false;
    Loss gravest;
    std::promise<WriteFault> result;
  };
  struct Lane {
    TierStatus tier;
    std::deque<std::shared_ptr<Entry>> entries;  ///< The first may be under way.
    std::uint64_t bytes = 0;
  };

  // The caller of these holds mutex_, which guards every member below it.
  bool make_room(std::size_t bytes, std::uint64_t limit);
  void let_go(Entry& entry);
  void end_for_tier(const std::shared_ptr<Entry>& entry, std::size_t level,
                    const std::optional<Loss>& refusal);
  WriteProgress progress_locked(std::uint64_t mark) const;

  const std::uint64_t limit_;
  const bool has_durable_;

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::vector<Lane> lanes_;
  KeyMap<std::shared_ptr<Entry>> latest_;  ///< Each key's last put or removal, until all made it.
  std::map<std::uint64_t, std::shared_ptr<Entry>> spare_;  ///< With both a payload and a holder.
  std::set<std::uint64_t> at_risk_;                        ///< Puts that a crash would lose.
  std::uint64_t held_bytes_ = 0;
  std::uint64_t added_ = 0;
  bool closed_ = false;
};

/// A fault says more than an eviction. Of two alike, the later is kept.
void keep_graver(Loss& kept, Loss later);

}  // namespace reprise::store
