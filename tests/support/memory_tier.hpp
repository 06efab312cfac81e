// The real store without plugins (link reprise_store):
//   auto disk = std::make_shared<MemoryTier>("disk", 1 << 20);
//   auto store = make_store({disk}, policy);
// A restart is a new store over the same tier. Flush the store before changing a tier behind it.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>

#include "core/engine/store/tiered_store.hpp"

namespace reprise::test {

/// The SDK's defaults are the plugin `lru`.
using LruPolicy = sdk::Rules;

/// A tier whose faults a test chooses.
class MemoryTier : public Tier {
 public:
  struct Blob {
    std::vector<std::byte> bytes;
    double last_used = 0;
  };
  using Blobs = std::map<Key, Blob>;
  /// `full` and `writes` fail only `put`; `everything` fails every call.
  enum class Fault { none, full, writes, everything };

  /// Like a disk if `durable`, else like RAM.
  MemoryTier(std::string name, std::uint64_t capacity, bool durable = true)
      : traits_{std::move(name), "a test's memory", capacity, durable, !durable, durable} {}

  void fail(Fault fault) {
    const std::lock_guard lock(mutex_);
    fault_ = fault;
  }
  /// While held, `put` blocks.
  void hold_writes(bool held) {
    const std::lock_guard lock(mutex_);
    held_ = held;
    released_.notify_all();
  }
  /// With `restore`, what a kill at this moment would leave.
  Blobs snapshot() const {
    const std::lock_guard lock(mutex_);
    return blobs_;
  }
  void restore(Blobs blobs) {
    edit([&](Blobs& present) { present = std::move(blobs); });
  }
  void edit(const std::function<void(Blobs&)>& change) {
    const std::lock_guard lock(mutex_);
    change(blobs_);
  }
  /// `bit` wraps around the blob's size.
  void flip_bit(const Key& key, std::size_t bit) {
    edit([&](Blobs& blobs) {
      std::vector<std::byte>& bytes = blobs.at(key).bytes;
      bytes[bit / 8 % bytes.size()] ^= std::byte{1} << (bit % 8);
    });
  }

  Traits traits() const override { return traits_; }

  void put(const Key& key, std::span<const std::byte> head, std::span<const std::byte> body,
           double now) override {
    auto lock = enter();
    released_.wait(lock, [&] { return !held_; });
    if (fault_ == Fault::full) throw TierFull("No space left on device");
    if (fault_ == Fault::writes) throw Error("Read-only file system");
    Blob& blob = blobs_[key] = {{head.begin(), head.end()}, now};
    blob.bytes.insert(blob.bytes.end(), body.begin(), body.end());
  }

  std::optional<Prefix> get(const Key& key, std::uint64_t limit) override {
    const auto lock = enter();
    const auto found = blobs_.find(key);
    if (found == blobs_.end()) return {};
    const std::vector<std::byte>& bytes = found->second.bytes;
    const std::size_t size = std::min<std::uint64_t>(limit, bytes.size());
    const std::shared_ptr<std::byte[]> copy(new std::byte[size]);
    std::copy_n(bytes.begin(), size, copy.get());
    return Prefix{{copy, size}, bytes.size()};
  }

  std::vector<bool> contains(std::span<const Key> keys) override {
    const auto lock = enter();
    std::vector<bool> found;
    for (const Key& key : keys) found.push_back(blobs_.contains(key));
    return found;
  }

  void touch(std::span<const Key> keys, double now) override {
    const auto lock = enter();
    for (const Key& key : keys) {
      if (blobs_.contains(key)) blobs_[key].last_used = now;
    }
  }

  void remove(const Key& key) override {
    const auto lock = enter();
    blobs_.erase(key);
  }

  std::vector<Listed> list() override {
    const auto lock = enter();
    std::vector<Listed> listed;
    listed.reserve(blobs_.size());
    for (const auto& [key, blob] : blobs_)
      listed.push_back({key, blob.bytes.size(), blob.last_used});
    return listed;
  }

 private:
  std::unique_lock<std::mutex> enter() {
    std::unique_lock lock(mutex_);
    if (fault_ == Fault::everything) throw Error("Input/output error");
    return lock;
  }

  const Traits traits_;
  mutable std::mutex mutex_;
  std::condition_variable released_;
  Blobs blobs_;
  Fault fault_ = Fault::none;
  bool held_ = false;
};

}  // namespace reprise::test
