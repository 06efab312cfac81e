// The memory of a grammar under construction.
#pragma once

#include <cstdint>
#include <functional>
#include <utility>

namespace reprise::grammar {

/// Counts the memory that compiling one request's grammar takes, and asks for room ahead of it.
class Meter {
 public:
  /// `make_room` is as in OutputOptions, and what it throws passes through `add`.
  explicit Meter(std::function<void(std::uint64_t)> make_room = nullptr)
      : make_room_(std::move(make_room)) {}

  void add(std::uint64_t bytes) {
    used_ += bytes;
    if (used_ <= granted_ || !make_room_) return;
    refused_ = true;
    make_room_(used_ + kBytesAtOnce - granted_);
    refused_ = false;
    granted_ = used_ + kBytesAtOnce;
  }

  std::uint64_t used() const { return used_; }
  /// All but `bytes` have been freed. Their room stays, for what is compiled next.
  void keep_only(std::uint64_t bytes) {
    used_ = 0;
    add(bytes);
  }
  /// Whether `add` has thrown, which is no fault of a schema.
  bool refused() const { return refused_; }

 private:
  static constexpr std::uint64_t kBytesAtOnce = 256 << 10;

  std::function<void(std::uint64_t)> make_room_;
  std::uint64_t used_ = 0;
  std::uint64_t granted_ = 0;
  bool refused_ = false;
};

/// What a vector or a string has allocated, with the allocator's header.
template <class Items>
std::uint64_t heap_bytes(const Items& items) {
  constexpr std::uint64_t kHeader = 24;
  if (items.capacity() <= Items().capacity()) return 0;
  return kHeader + items.capacity() * sizeof(typename Items::value_type);
}

}  // namespace reprise::grammar
