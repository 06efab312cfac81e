// Decoded records in memory, over their encoded blobs in the cache tiers. Transcripts and a
// compressor's cuts are both kept this way, and bring only their formats.
#pragma once

#include <chrono>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "core/engine/store/store.hpp"
#include "core/lib/base/key_map.hpp"

namespace reprise {

/// Shared values by key. The least recently used are dropped when all take more than `max_bytes`,
/// and any that has been unused for `max_age` is dropped at the next call. Any thread may call it.
template <class Value>
class LruCache {
 public:
  using Pointer = std::shared_ptr<const Value>;

  LruCache(std::size_t max_bytes, std::optional<std::chrono::milliseconds> max_age)
      : max_bytes_(max_bytes), max_age_(max_age) {}

  /// Returns null if there is none. Finding a value counts as using it.
  Pointer find(const Key& key) {
    const std::lock_guard lock(mutex_);
    evict();
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    found->second->last_used = Clock::now();
    return found->second->value;
  }

  /// `bytes` is the memory that the value takes. Unless `replace` is set, one with that key stays.
  void hold(const Key& key, Pointer value, std::size_t bytes, bool replace) {
    const std::lock_guard lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) {
      if (!replace) return;
      drop(found->second);
    }
    bytes_ += bytes;
    entries_.push_front({key, std::move(value), bytes, Clock::now()});
    index_[key] = entries_.begin();
    evict();
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Entry {
    Key key{};
    Pointer value;
    std::size_t bytes = 0;
    Clock::time_point last_used;
  };
  using Position = typename std::list<Entry>::iterator;

  void drop(Position entry) {
    bytes_ -= entry->bytes;
    index_.erase(entry->key);
    entries_.erase(entry);
  }

  void evict() {
    while (!entries_.empty() &&
           (bytes_ > max_bytes_ ||
            (max_age_ && Clock::now() - entries_.back().last_used > *max_age_))) {
      drop(std::prev(entries_.end()));
    }
  }

  const std::size_t max_bytes_;
  const std::optional<std::chrono::milliseconds> max_age_;
  std::mutex mutex_;
  std::list<Entry> entries_;  ///< The most recently used comes first.
  KeyMap<Position> index_;
  std::size_t bytes_ = 0;
};

/// Any thread may call it, and only `fetch` waits for a tier. A Record has these members:
///
///   std::size_t size_in_memory() const;
///   std::uint32_t token_count() const;  // The tokens that it stands for, for the tiers' policy.
///   Payload encode() const;
template <class Record>
class RecordStore {
 public:
  using Pointer = std::shared_ptr<const Record>;

  /// `store` may be null or have no tiers, and the records then live in memory alone. `model` is a
  /// name for people who list the store.
  RecordStore(Store* store, std::string model, std::size_t max_bytes,
              std::optional<std::chrono::milliseconds> max_age)
      : tiers_(store != nullptr && !store->status().empty() ? store : nullptr),
        model_(std::move(model)),
        memory_(max_bytes, max_age) {}

  /// Returns the store, or null if there are no tiers.
  Store* tiers() const { return tiers_; }

  /// Returns null if the record is not in memory.
  Pointer find_in_memory(const Key& key) { return memory_.find(key); }

  /// Reads a record from the tiers, and holds it unless another has come into memory meanwhile.
  /// `decode` takes the Payload, and returns a Pointer that is null if the bytes are damaged.
  /// Without a record the result is null, and `loss` is set if the reason is known.
  template <class Decode>
  Pointer fetch(const Key& key, Loss& loss, const Decode& decode) {
    if (tiers_ == nullptr) return nullptr;
    const Fetched fetched = tiers_->fetch(key).get();
    if (!fetched.payload) {
      if (fetched.loss.kind != Loss::Kind::unknown) loss = fetched.loss;
      return nullptr;
    }
    Pointer record = decode(*fetched.payload);
    if (record) {
      memory_.hold(key, record, record->size_in_memory(), false);
    } else {
      loss = {Loss::Kind::damaged, "the copy in the " + fetched.tier + " tier is damaged"};
    }
    return record;
  }

  /// Keeps the record in memory, in the place of any with that key.
  void hold(const Key& key, const Pointer& record) {
    memory_.hold(key, record, record->size_in_memory(), true);
  }

  /// Holds the record, and queues it for the tiers. It is of no use there without `parent`.
  void put(const Key& key, const Pointer& record, const std::string& owner,
           const std::optional<Key>& parent = {}) {
    hold(key, record);
    write(key, *record, owner, parent);
  }

  /// Queues the record for the tiers if they are known to lack it, and returns whether it did.
  bool restore(const Key& key, const Record& record, const std::string& owner,
               const std::optional<Key>& parent = {}) {
    if (tiers_ == nullptr || tiers_->is_listed(key)) return false;
    write(key, record, owner, parent);
    return true;
  }

  /// Tells the tiers that these records were useful just now.
  void touch(std::span<const Key> keys) {
    if (tiers_ != nullptr && !keys.empty()) tiers_->touch(keys);
  }

 private:
  void write(const Key& key, const Record& record, const std::string& owner,
             const std::optional<Key>& parent) {
    if (tiers_ == nullptr) return;
    // A tier that fails also fails the reply's pages, and those are reported.
    tiers_->put({.key = key,
                 .kind = BlobInfo::Kind::record,
                 .parent = parent,
                 .model = model_,
                 .tokens = record.token_count(),
                 .owner = owner},
                record.encode());
  }

  Store* const tiers_;
  const std::string model_;
  LruCache<Record> memory_;
};

}  // namespace reprise
