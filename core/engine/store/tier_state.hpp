// One tier with all that the store knows of it. It never throws for a tier's fault.
#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "core/engine/store/blob.hpp"
#include "core/engine/store/index.hpp"
#include "core/engine/store/losses.hpp"
#include "core/lib/base/write_budget.hpp"

namespace reprise::store {

class TierState {
 public:
  /// Why a blob was not stored.
  struct Refusal {
    Loss loss;
    bool lacks_parent = false;
  };
  struct Found {
    std::optional<Blob> blob;
    Loss fault;  ///< Unknown if the blob is merely absent.
  };

  /// `before_eviction` is called on the writing thread, while the victim can still be read.
  TierState(std::shared_ptr<Tier> tier, const sdk::Rules& policy, WriteBudget& budget,
            std::function<void(const Key&)> before_eviction);

  // For any thread. No lock is held while the tier is called.
  const std::string& name() const { return traits_.name; }
  std::vector<bool> contains(std::span<const Key> keys);
  /// Both check each blob, and remove one that is damaged.
  Found read(const Key& key) { return std::move(read_each({&key, 1}, 0).front()); }
  std::vector<Found> read_each(std::span<const Key> keys, std::size_t likely_bytes);
  void count_hit();
  std::optional<IndexEntry> entry(const Key& key) const;
  bool could_fit(BlobInfo::Kind kind, std::uint64_t bytes, const std::optional<Key>& parent);
  Loss loss(const Key& key) const;
  void note_loss(const Key& key, const Loss& loss);
  TierStatus status() const;

  // For the one thread that writes.
  /// Makes room and stores the blob, or refreshes the one that is there.
  std::optional<Refusal> write(const Blob& blob, double now);
  void remove(const Key& key);
  /// `newest`, if given, replaces that flag of the blobs.
  void touch(std::span<const Key> keys, double now, Turn turn, std::optional<bool> newest = {});
  void end_turn(const TurnEnd& end, double now);
  /// Brings the tier within its capacity, counting what others have added since our last listing.
  void trim_to_capacity(double now);
  /// Deletes what was last used before `time`, unless a blob that stays depends on it.
  void expire(double time);

 private:
  using Clock = std::chrono::steady_clock;

  std::optional<Refusal> try_write(const Blob& blob, double now);
  std::optional<Refusal> refusal_of(const IndexEntry& entry, double now);
  /// This and `evict` return false if the policy declines the blob.
  bool store(const Blob& blob, const IndexEntry& entry, double now);
  /// Whether the tier has the blob with a sound header, given whether it has one of that key at
  /// all.
  bool holds(const Key& key, bool is_present, double now);
  /// Reads headers into the index. The second notes a failure, and goes on with the others.
  void adopt(const Key& key, double last_used);
  void adopt_each(std::span<const Tier::Listed> blobs);
  void take_header(const Key& key, const Reading& reading, double last_used);
  bool is_listing_due() const;
  void list();
  bool evict(std::uint64_t capacity, double now, const IndexEntry* blob, const Loss& why);
  void discard(const Key& key);

  Found take_reading(const Key& key, Reading reading);
  /// For a reading that is not sound: forgets the entry, and removes a damaged blob.
  Loss dispose_of(const Key& key, const Reading& reading);
  Loss note_failure(const std::exception& failure);
  std::string title() const;
  Loss vanished() const;
  Loss of_newer_format() const;
  Loss for_want_of_room(const char* what, std::uint64_t capacity) const;

  const std::shared_ptr<Tier> tier_;
  const Tier::Traits traits_;
  WriteBudget& budget_;
  const std::function<void(const Key&)> before_eviction_;

  // The writing thread's own.
  std::optional<Clock::time_point> next_listing_;  ///< Empty before the first.
  std::uint64_t written_since_listing_ = 0;
  Loss eviction_;  ///< Why a blob goes for want of room, at the capacity of that listing.

  mutable std::mutex mutex_;
  TierStatus status_;
  Index index_;
  KeySet newer_;  ///< Blobs of a newer format.
  Losses losses_;
  std::optional<Loss> outage_;  ///< While the tier cannot even be asked.
  bool is_stale_ = true;        ///< The index is known to differ from the tier.
};

}  // namespace reprise::store
