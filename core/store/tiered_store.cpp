#include "core/store/tiered_store.hpp"

#include <algorithm>
#include <deque>

#include "core/store/shelf.hpp"
#include "core/store/work_queue.hpp"

namespace reprise {
namespace {

using store::Blob;
using store::Shelf;

/// Enough reads in flight to keep an SSD busy while others are being checked.
constexpr std::size_t kReaders = 4;

/// A fault says more than an eviction. Of two alike, the slower tier's was the last copy.
void keep_graver(Loss& kept, Loss later) {
  const auto gravity = [](const Loss& loss) {
    return std::min(static_cast<int>(loss.kind), static_cast<int>(Loss::Kind::damaged));
  };
  if (gravity(later) >= gravity(kept)) kept = std::move(later);
}

template <class Value>
std::future<Value> ready(Value value) {
  std::promise<Value> promise;
  promise.set_value(std::move(value));
  return promise.get_future();
}

class TieredStore final : public Store {
 public:
  TieredStore(std::vector<std::shared_ptr<Tier>> tiers, const Policy& policy, StoreOptions options)
      : options_(std::move(options)), budget_(options_.write_budget) {
    for (auto& tier : tiers) shelves_.emplace_back(std::move(tier), policy, budget_);
    // Reads ask the tiers themselves, so only writes wait for this first listing.
    writer_.post([this] { settle(); });
  }
  ~TieredStore() override { TieredStore::flush(); }

  bool has_room(std::size_t bytes) const override {
    const std::lock_guard lock(mutex_);
    return fits_queue(bytes);
  }

  std::shared_future<WriteFault> put(BlobInfo info, Payload payload) override {
    if (shelves_.empty()) return ready<WriteFault>("there is no cache tier; name one in use.tiers");
    std::unique_lock lock(mutex_);
    drained_.wait(lock, [&] { return fits_queue(payload.size); });
    queued_bytes_ += payload.size;
    Pending& pending = pending_[info.key];
    pending = {payload, pending.changes + 1};
    return writer_.post([this, blob = Blob{std::move(info), std::move(payload)}]() mutable {
      WriteFault fault = write(blob);
      const std::size_t bytes = std::exchange(blob.payload, {}).size;
      finish(blob.info.key, bytes);
      return fault;
    });
  }

  void remove(const Key& key) override {
    const std::lock_guard lock(mutex_);
    Pending& pending = pending_[key];
    pending = {std::nullopt, pending.changes + 1};
    writer_.post([this, key] {
      for (Shelf& shelf : shelves_) shelf.remove(key);
      finish(key, 0);
    });
  }

  void touch(std::span<const Key> keys) override {
    writer_.post([this, used = std::vector(keys.begin(), keys.end()), now = options_.clock()] {
      for (Shelf& shelf : shelves_) shelf.touch(used, now);
    });
  }

  void flush() override {
    writer_.post([this] { settle(); }).wait();
  }

  std::vector<bool> contains(std::span<const Key> keys) override {
    std::vector<bool> found(keys.size());
    std::vector<std::size_t> open;
    {
      const std::lock_guard lock(mutex_);
      for (std::size_t i = 0; i < keys.size(); ++i) {
        const auto pending = pending_.find(keys[i]);
        if (pending == pending_.end()) open.push_back(i);
        found[i] = pending != pending_.end() && pending->second.payload;
      }
    }
    for (auto shelf = shelves_.begin(); shelf != shelves_.end() && !open.empty(); ++shelf) {
      std::vector<Key> asked(open.size());
      std::ranges::transform(open, asked.begin(), [&](std::size_t i) { return keys[i]; });
      const std::vector<bool> answers = shelf->contains(asked);
      for (std::size_t i = 0; i < open.size(); ++i) found[open[i]] = answers[i];
      std::erase_if(open, [&](std::size_t i) { return found[i]; });
    }
    return found;
  }

  std::future<Fetched> fetch(const Key& key) override {
    const std::lock_guard lock(mutex_);
    const auto pending = pending_.find(key);
    if (pending == pending_.end()) return readers_.post([this, key] { return read(key); });
    if (!pending->second.payload) return ready(Fetched{});
    return ready(Fetched{pending->second.payload, shelves_.front().name()});
  }

  Loss loss(const Key& key) const override {
    Loss loss;
    for (const Shelf& shelf : shelves_) keep_graver(loss, shelf.loss(key));
    return loss;
  }

  std::vector<TierStatus> status() const override {
    std::vector<TierStatus> all(shelves_.size());
    std::ranges::transform(shelves_, all.begin(), &Shelf::status);
    return all;
  }

 private:
  /// What a key will hold once its queued changes are done.
  struct Pending {
    std::optional<Payload> payload;
    std::size_t changes = 0;
  };

  bool fits_queue(std::size_t bytes) const {
    return queued_bytes_ == 0 ||
           bytes <= options_.queue_bytes - std::min(queued_bytes_, options_.queue_bytes);
  }

  void finish(const Key& key, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (--pending_.at(key).changes == 0) pending_.erase(key);
    queued_bytes_ -= bytes;
    drained_.notify_all();
  }

  void settle() {
    for (Shelf& shelf : shelves_) shelf.settle();
  }

  Fetched read(const Key& key) {
    Loss fault;
    for (std::size_t level = 0; level < shelves_.size(); ++level) {
      Shelf& shelf = shelves_[level];
      Shelf::Found found = shelf.read(key);
      if (found.blob) {
        shelf.count_hit();
        return {std::move(found.blob->payload), shelf.name(), level, fault};
      }
      keep_graver(fault, std::move(found.fault));
    }
    return {.loss = fault.kind != Loss::Kind::unknown ? fault : loss(key)};
  }

  WriteFault write(const Blob& blob) {
    bool is_stored = false;
    Loss gravest;
    std::vector<Shelf*> outdated;
    for (Shelf& shelf : shelves_) {
      std::optional<Shelf::Refusal> refusal = shelf.write(blob, options_.clock());
      if (refusal && refusal->lacks_parent) refusal = write_with_ancestors(shelf, blob, *refusal);
      if (!refusal) {
        is_stored = true;
        continue;
      }
      keep_graver(gravest, refusal->loss);
      // An outdated record would be found in place of a slower tier's new one.
      if (blob.info.kind == BlobInfo::Kind::record && shelf.entry(blob.info.key)) {
        outdated.push_back(&shelf);
      }
    }
    if (is_stored) {
      for (Shelf* shelf : outdated) shelf->remove(blob.info.key);
    }
    return is_stored && gravest.kind != Loss::Kind::tier_failed ? WriteFault() : gravest.detail;
  }

  /// Copies what `shelf` lacks from the other tiers first. So a conversation that goes on returns
  /// to a fast tier after a restart, and to a disk that lost it while a faster tier did not.
  std::optional<Shelf::Refusal> write_with_ancestors(Shelf& shelf, const Blob& blob,
                                                     const Shelf::Refusal& otherwise) {
    std::vector<Key> lacking;
    std::uint64_t bytes = blob.bytes();
    const std::uint64_t capacity = shelf.status().capacity;
    std::optional<Key> key = blob.info.parent;
    while (key && !shelf.entry(*key)) {
      std::optional<store::Entry> copy;
      for (const Shelf& other : shelves_) copy = copy ? copy : other.entry(*key);
      if (!copy || (bytes += copy->bytes) > capacity) return otherwise;
      lacking.push_back(*key);
      key = copy->info.parent;
    }
    if (!shelf.could_fit(blob.info.kind, bytes, key)) return otherwise;
    for (; !lacking.empty(); lacking.pop_back()) {
      std::optional<Blob> ancestor;
      for (Shelf& other : shelves_) {
        if (!ancestor && &other != &shelf) ancestor = other.read(lacking.back()).blob;
      }
      if (!ancestor) return otherwise;
      if (auto refusal = shelf.write(*ancestor, options_.clock())) {
        shelf.note_loss(blob.info.key, refusal->loss);
        return refusal;
      }
    }
    return shelf.write(blob, options_.clock());
  }

  const StoreOptions options_;
  store::WriteBudget budget_;
  std::deque<Shelf> shelves_;

  mutable std::mutex mutex_;
  std::condition_variable drained_;
  store::KeyMap<Pending> pending_;
  std::uint64_t queued_bytes_ = 0;

  // Last, so that their threads end before anything that they use.
  store::WorkQueue writer_{1};
  store::WorkQueue readers_{kReaders};
};

}  // namespace

std::unique_ptr<Store> make_store(std::vector<std::shared_ptr<Tier>> tiers, const Policy& policy,
                                  const StoreOptions& options) {
  return std::make_unique<TieredStore>(std::move(tiers), policy, options);
}

}  // namespace reprise
