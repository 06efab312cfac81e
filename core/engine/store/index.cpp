#include "core/engine/store/index.hpp"

#include <algorithm>

namespace reprise::store {

using Kind = BlobInfo::Kind;

const IndexEntry* Index::find(const Key& key) const {
  const auto found = nodes_.find(key);
  return found == nodes_.end() ? nullptr : &found->second.entry;
}

Index::Leaves& Index::leaves_like(const IndexEntry& entry) {
  if (entry.info.kind == Kind::record) return leaves_[kRecord];
  return leaves_[entry.info.newest || entry.growing ? kNewest : kOrdinary];
}

void Index::insert(IndexEntry entry) {
  const Key key = entry.info.key;
  erase(key);
  bytes_ += entry.bytes;
  const bool is_windowed_point = entry.info.kind == Kind::resume_point && entry.info.window > 0;
  if (is_windowed_point) windowed_points_.insert(key);
  // A listing may bring a page after the blobs that hang off it.
  if (is_windowed_point || !is_leaf(key)) in_windows_.reset();
  if (entry.info.is_window_page) entry.growing = false;
  if (entry.info.kind == Kind::record) {
    record_bytes_ += entry.bytes;
    ++records_;
  }
  if (entry.info.parent) {
    ++children_[*entry.info.parent];
    if (const auto found = nodes_.find(*entry.info.parent); found != nodes_.end()) {
      Node& parent = found->second;
      leaves_like(parent.entry).erase({parent.rank, found->first});
      const bool follows = entry.info.kind == Kind::page && !entry.info.is_window_page;
      if (follows || entry.info.newest) parent.entry.growing = false;
    }
  }
  const double rank = policy_.rank(entry.item());
  if (is_leaf(key)) leaves_like(entry).emplace(rank, key);
  nodes_.emplace(key, Node{std::move(entry), rank});
}

void Index::erase(const Key& key) {
  const auto gone = nodes_.extract(key);
  if (!gone) return;
  const IndexEntry& entry = gone.mapped().entry;
  leaves_like(entry).erase({gone.mapped().rank, gone.key()});
  bytes_ -= entry.bytes;
  if (windowed_points_.erase(gone.key()) > 0) in_windows_.reset();
  if (entry.info.kind == Kind::record) {
    record_bytes_ -= entry.bytes;
    --records_;
  }
  if (!entry.info.parent || --children_[*entry.info.parent] > 0) return;
  children_.erase(*entry.info.parent);
  if (const auto parent = nodes_.find(*entry.info.parent); parent != nodes_.end()) {
    leaves_like(parent->second.entry).emplace(parent->second.rank, parent->first);
  }
}

void Index::for_each(const std::function<void(const IndexEntry&)>& visit) const {
  for (const auto& [key, node] : nodes_) visit(node.entry);
}

bool Index::could_fit(Kind kind, std::uint64_t bytes, std::optional<Key> parent,
                      std::uint64_t capacity) const {
  if (bytes_ + bytes <= capacity) return true;
  if (kind != Kind::record) bytes += std::min(record_bytes_, capacity / kRecordShareDivisor);
  // Every entry has a header's bytes, so this ends even if parents form a circle.
  while (parent && bytes <= capacity) {
    const IndexEntry* ancestor = find(*parent);
    if (ancestor == nullptr) break;
    bytes += ancestor->bytes;
    parent = ancestor->info.parent;
  }
  return bytes <= capacity;
}

/// Adds the blob's ancestors that the token after it would see.
void Index::add_window_of(const BlobInfo& blob, KeySet& pages) const {
  // Each must end before the last, so this ends even if parents form a circle.
  std::uint64_t before = blob.end + std::uint64_t{1};
  for (const BlobInfo* child = &blob; child->parent;) {
    const IndexEntry* page = find(*child->parent);
    if (page == nullptr || page->info.end >= before) return;
    before = page->info.end;
    if (before + blob.window <= blob.end + std::uint64_t{1}) return;
    child = &page->info;
    pages.insert(child->key);
  }
}

/// Returns whether it is a window page on which a resume point or the new blob depends.
bool Index::is_needed(const IndexEntry& entry, const IndexEntry* blob) const {
  if (!entry.info.is_window_page || !entry.info.parent) return false;
  if (!in_windows_) {
    in_windows_.emplace();
    for (const Key& point : windowed_points_) add_window_of(find(point)->info, *in_windows_);
  }
  if (in_windows_->contains(*entry.info.parent)) return true;
  KeySet pages;
  if (blob != nullptr) add_window_of(blob->info, pages);
  return pages.contains(*entry.info.parent);
}

const IndexEntry* Index::lowest(Class of, const IndexEntry* blob, bool even_needed) const {
  for (const auto& [rank, key] : leaves_[of]) {
    if (blob != nullptr && (key == blob->info.parent || key == blob->info.key)) continue;
    if (const IndexEntry* entry = find(key); even_needed || !is_needed(*entry, blob)) return entry;
  }
  return nullptr;
}

std::optional<Key> Index::next_victim(std::uint64_t capacity, const IndexEntry* blob) const {
  const IndexEntry* record = lowest(kRecord, blob);
  if (records_ > kMostRecords && record != nullptr) return record->info.key;

  const IndexEntry* replaced = blob != nullptr ? find(blob->info.key) : nullptr;
  const std::uint64_t staying = bytes_ - (replaced != nullptr ? replaced->bytes : 0);
  if (staying + (blob != nullptr ? blob->bytes : 0) <= capacity) return {};

  if (record_bytes_ > capacity / kRecordShareDivisor && record != nullptr) return record->info.key;
  const IndexEntry* victim = lowest(kOrdinary, blob);
  const IndexEntry* newest = lowest(kNewest, blob);
  if (victim == nullptr ||
      (newest != nullptr && newest->last_used + kHeadStartSeconds < victim->last_used)) {
    victim = newest;
  }
  // The tier's size holds even if a window does not fit beside the pages before it.
  if (victim == nullptr) victim = lowest(kOrdinary, blob, true);
  if (victim == nullptr) victim = record;
  return victim != nullptr ? std::optional(victim->info.key) : std::nullopt;
}

std::vector<Key> Index::unused_since(double time) const {
  std::vector<Key> unused;
  KeyMap<std::uint32_t> going;  // For each parent, how many of its children.
  for (const Leaves& leaves : leaves_) {
    for (const auto& [rank, leaf] : leaves) {
      for (const IndexEntry* entry = find(leaf); entry != nullptr && entry->last_used < time;) {
        unused.push_back(entry->info.key);
        const std::optional<Key>& parent = entry->info.parent;
        entry = parent && ++going[*parent] == children_.at(*parent) ? find(*parent) : nullptr;
      }
    }
  }
  return unused;
}

}  // namespace reprise::store
