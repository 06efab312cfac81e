// What one tier holds, and what it should drop next. Plain logic: no I/O, no clock, no lock.
//
// It keeps the invariants of reprise/policy.h, and otherwise does what the policy says. An
// insertion, a use and an eviction each take logarithmic time, amortized, or for a model with a
// window that of one window. Only a blob that comes or goes while it has children, as in a listing,
// costs a later pass over all. A restart keeps each blob's last use, but not its count of uses.
#pragma once

#include <array>
#include <functional>
#include <reprise/policy.hpp>
#include <set>

#include "core/engine/store/store.hpp"
#include "core/lib/base/key_map.hpp"

namespace reprise::store {

/// What a policy calls the blob: its key's first bytes.
std::uint64_t short_key(const Key& key);

struct IndexEntry {
  BlobInfo info;
  std::uint64_t bytes = 0;
  double last_used = 0;
  double noted_use = 0;  ///< The last use as the tier knows it.
  std::uint32_t uses = 0;
  bool was_found = false;  ///< This process did not write it.

  /// It borrows the owner's name.
  reprise_cache_item item() const;
};

class Index {
 public:
  /// Records go last only within this part of a tier, and within this count.
  static constexpr std::uint64_t kRecordShareDivisor = 4;
  static constexpr std::uint64_t kMostRecords = 100'000;

  /// Opens the policy's evictor for the tier, and throws if that fails. Nothing else throws for it.
  Index(const sdk::Rules& policy, const TierStatus& tier);

  /// Valid until the next change.
  const IndexEntry* find(const Key& key) const;
  /// Whether the policy lets the blob into the tier at all.
  bool admits(const IndexEntry& blob, std::uint64_t capacity) const;
  /// Replaces any entry with its key. Its parent need not be here.
  void insert(IndexEntry entry);
  /// Notes a hit, and returns the entry or null. The caller may set `noted_use`.
  IndexEntry* use(const Key& key, double now, Turn turn, std::optional<bool> newest = {});
  void end_turn(const TurnEnd& end, double now);
  void erase(const Key& key);
  void for_each(const std::function<void(const IndexEntry&)>& visit) const;

  bool is_leaf(const Key& key) const { return !children_.contains(key); }
  std::uint64_t count() const { return nodes_.size(); }
  std::uint64_t bytes() const { return bytes_; }
  /// Why the evictor was closed, if it was.
  const std::string& fault() const { return fault_; }

  /// Whether evictions can make room for `bytes` more of the blob or its ancestors, while `parent`
  /// and its ancestors stay. Only a record may push the records out of their share.
  bool could_fit(BlobInfo::Kind kind, std::uint64_t bytes, const std::optional<Key>& parent,
                 std::uint64_t capacity);
  /// What the caller must erase for `blob`, if any, to be added within `capacity`. Empty once there
  /// is room, and when nothing more may go. It is the blob's own key if the policy declines that.
  std::optional<Key> next_victim(std::uint64_t capacity, double now,
                                 const IndexEntry* blob = nullptr);
  /// Those that were last used before `time`, as were all that depend on them; children first.
  std::vector<Key> unused_since(double time) const;

 private:
  /// The evictor holds the blobs of the first group, and has given up those of the second.
  enum Group { kHeld, kEvicted, kRecord, kGroups };
  struct Node {
    IndexEntry entry;
    Group group = kHeld;
    std::optional<double> rank;  ///< It has one while it is among `leaves_`.
    std::vector<Key> window;     ///< The pages that it counts for in `in_windows_`.
    /// Its bytes with those of its ancestors, if `path_era` is `era_`.
    std::uint64_t path_bytes = 0;
    std::uint64_t path_era = 0;
  };
  struct InWindows {
    std::uint32_t points = 0;  ///< So many see the page.
    Key set_aside{};           ///< Its window page, if that has left `leaves_` for their sake.
  };
  struct Shortage;

  template <class Call>
  void tell(Call call);
  Node* node_of(const Key& key);
  void hold(Node& node);
  void give_up(Node& node, void (sdk::Evictor::*event)(const reprise_cache_item&));
  void enlist(Node& node);
  void delist(Node& node);
  std::vector<Key> window_of(const BlobInfo& blob) const;
  void set_window(Node& point, std::vector<Key> pages);
  bool is_in_a_window(const BlobInfo& blob) const;
  Node* lowest(Group group, const Shortage& shortage);
  std::uint64_t ask_evictor(const Shortage& shortage, std::uint64_t capacity, double now);

  const sdk::Rules& policy_;
  const TierStatus tier_;
  std::unique_ptr<sdk::Evictor> evictor_;
  std::string fault_;
  KeyMap<Node> nodes_;
  std::unordered_map<std::uint64_t, Node*> held_;  ///< By short key, while there is an evictor.
  KeyMap<std::uint32_t> children_;                 ///< Counts, also for parents that are absent.
  std::array<std::set<std::pair<double, Key>>, kGroups> leaves_;
  KeyMap<InWindows> in_windows_;
  std::uint64_t era_ = 1;          ///< It rises when a blob's ancestors change.
  std::uint64_t windows_era_ = 1;  ///< That in which `in_windows_` was last right.
  std::uint64_t bytes_ = 0;
  std::uint64_t record_bytes_ = 0;
  std::uint64_t records_ = 0;
};

}  // namespace reprise::store
