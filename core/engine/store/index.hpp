// What one tier holds, and what it should drop next. Plain logic: no I/O, no clock, no lock.
//
// A tier drops only blobs that nothing in it depends on, and never a new blob's own ancestors. The
// policy orders them within each of these groups:
//  1. Records beyond their share of the tier.
//  2. Pages and optional resume points.
//  3. Each conversation's newest two resume points, and the last page of a prefill in progress.
//  4. The other records.
// Nothing hangs off a window page, so it is in the second group wherever it stands in a history;
// but a resume point, and a new blob, depend on those in their window.
// A restart keeps each blob's last use, but not its count of uses.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "core/engine/store/policy.hpp"
#include "core/lib/base/key_map.hpp"

namespace reprise::store {

struct IndexEntry {
  BlobInfo info;
  std::uint64_t bytes = 0;
  double last_used = 0;
  double noted_use = 0;  ///< The last use as the tier knows it.
  std::uint32_t uses = 0;
  /// A page that no page or newest point has followed yet: all that a long read has to resume from.
  bool growing = false;

  CacheItem item() const { return {info.kind, bytes, info.tokens, info.end, uses, last_used}; }
};

class Index {
 public:
  /// Records go last only within this part of a tier, and within this count.
  static constexpr std::uint64_t kRecordShareDivisor = 4;
  static constexpr std::uint64_t kMostRecords = 100'000;
  /// A newest point outlasts only what was used less than this much later. Else a tier that is full
  /// of old conversations would have no room for anything but the newest points of a new one.
  static constexpr double kHeadStartSeconds = 600;

  explicit Index(const Policy& policy) : policy_(policy) {}

  /// Valid until the next change.
  const IndexEntry* find(const Key& key) const;
  /// Replaces any entry with its key. Its parent need not be here.
  void insert(IndexEntry entry);
  void erase(const Key& key);
  void for_each(const std::function<void(const IndexEntry&)>& visit) const;

  bool is_leaf(const Key& key) const { return !children_.contains(key); }
  std::uint64_t count() const { return nodes_.size(); }
  std::uint64_t bytes() const { return bytes_; }

  /// Whether evictions can make room for `bytes` more of the blob or its ancestors, while `parent`
  /// and its ancestors stay. Only a record may push the records out of their share.
  bool could_fit(BlobInfo::Kind kind, std::uint64_t bytes, std::optional<Key> parent,
                 std::uint64_t capacity) const;
  /// What must go for `blob`, if any, to be added within `capacity`. Empty once there is room, and
  /// when nothing more may go.
  std::optional<Key> next_victim(std::uint64_t capacity, const IndexEntry* blob = nullptr) const;
  /// Those that were last used before `time`, as were all that depend on them; children first.
  std::vector<Key> unused_since(double time) const;

 private:
  enum Class { kOrdinary, kNewest, kRecord, kClasses };
  struct Node {
    IndexEntry entry;
    double rank = 0;
  };
  using Leaves = std::set<std::pair<double, Key>>;

  Leaves& leaves_like(const IndexEntry& entry);
  void add_window_of(const BlobInfo& blob, KeySet& pages) const;
  bool is_needed(const IndexEntry& entry, const IndexEntry* blob) const;
  const IndexEntry* lowest(Class of, const IndexEntry* blob, bool even_needed = false) const;

  const Policy& policy_;
  KeyMap<Node> nodes_;
  KeyMap<std::uint32_t> children_;  ///< Counts, also for parents that are absent.
  std::array<Leaves, kClasses> leaves_;
  KeySet windowed_points_;
  /// The pages in the windows of those points. It is found again after a change that may bear on
  /// it.
  mutable std::optional<KeySet> in_windows_;
  std::uint64_t bytes_ = 0;
  std::uint64_t record_bytes_ = 0;
  std::uint64_t records_ = 0;
};

}  // namespace reprise::store
