#pragma once

#include <chrono>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "core/engine/store/key_map.hpp"

namespace reprise::store {

/// Decoded records in memory, ahead of the store. The least recently used go when they take too
/// many bytes, and any that has been unused for too long goes at the next call. Any thread may
/// call.
template <class Record>
class RecordCache {
 public:
  using Pointer = std::shared_ptr<const Record>;

  RecordCache(std::size_t max_bytes, std::optional<std::chrono::milliseconds> max_age)
      : max_bytes_(max_bytes), max_age_(max_age) {}

  /// Null if there is none. It counts as a use.
  Pointer find(const Key& key) {
    const std::lock_guard lock(mutex_);
    trim();
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    found->second->last_used = Clock::now();
    return found->second->record;
  }

  /// `bytes` is what the record takes. Unless `replace` is set, one with that key stays.
  void hold(const Key& key, Pointer record, std::size_t bytes, bool replace) {
    const std::lock_guard lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) {
      if (!replace) return;
      drop(found->second);
    }
    bytes_ += bytes;
    entries_.push_front({key, std::move(record), bytes, Clock::now()});
    index_[key] = entries_.begin();
    trim();
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Entry {
    Key key{};
    Pointer record;
    std::size_t bytes = 0;
    Clock::time_point last_used;
  };
  using Place = typename std::list<Entry>::iterator;

  void drop(Place entry) {
    bytes_ -= entry->bytes;
    index_.erase(entry->key);
    entries_.erase(entry);
  }

  void trim() {
    while (!entries_.empty() &&
           (bytes_ > max_bytes_ ||
            (max_age_ && Clock::now() - entries_.back().last_used > *max_age_))) {
      drop(std::prev(entries_.end()));
    }
  }

  const std::size_t max_bytes_;
  const std::optional<std::chrono::milliseconds> max_age_;
  std::mutex mutex_;
  std::list<Entry> entries_;  ///< The latest used first.
  KeyMap<Place> index_;
  std::size_t bytes_ = 0;
};

}  // namespace reprise::store
