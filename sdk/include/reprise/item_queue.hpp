// The list of which most eviction policies are made.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <unordered_map>

namespace reprise::sdk {

/// Keys in order, each with a size. Every function takes constant time.
class ItemQueue {
 public:
  ItemQueue() = default;
  ItemQueue(const ItemQueue&) = delete;
  ItemQueue& operator=(const ItemQueue&) = delete;

  /// Puts the key at the back, also if it was further ahead.
  void push(std::uint64_t key, std::uint64_t bytes) {
    erase(key);
    places_[key] = items_.insert(items_.end(), {key, bytes});
    bytes_ += bytes;
  }
  /// Returns whether it was here.
  bool erase(std::uint64_t key) {
    const auto place = places_.extract(key);
    if (!place) return false;
    bytes_ -= place.mapped()->bytes;
    items_.erase(place.mapped());
    return true;
  }
  /// Moves the front item, which must exist, to the back of `other`, which may be this queue.
  void move_front_to(ItemQueue& other) {
    const Item item = items_.front();
    erase(item.key);
    other.push(item.key, item.bytes);
  }

  /// Returns the key that has been here longest, or 0 if there is none.
  std::uint64_t front() const { return items_.empty() ? 0 : items_.front().key; }
  bool contains(std::uint64_t key) const { return places_.contains(key); }
  bool empty() const { return items_.empty(); }
  std::size_t size() const { return items_.size(); }
  std::uint64_t bytes() const { return bytes_; }

 private:
  struct Item {
    std::uint64_t key;
    std::uint64_t bytes;
  };

  std::list<Item> items_;
  std::unordered_map<std::uint64_t, std::list<Item>::iterator> places_;
  std::uint64_t bytes_ = 0;
};

}  // namespace reprise::sdk
