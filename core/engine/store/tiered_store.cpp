#include "core/engine/store/tiered_store.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "core/engine/store/tier_state.hpp"
#include "core/engine/store/write_queue.hpp"
#include "core/lib/threads/work_queue.hpp"

namespace reprise {
namespace {

using store::Blob;
using store::Change;
using store::keep_graver;
using store::TierState;
using store::WriteQueue;

/// Enough reads in flight to keep an SSD busy while others are being checked.
constexpr std::size_t kReaders = 4;
/// Small blobs are asked for together, which spares a distant tier's round trips.
constexpr std::size_t kBatchBytes = 4 << 20;
constexpr std::size_t kBatchBlobs = 256;

std::vector<TierStatus> describe(const std::vector<std::shared_ptr<Tier>>& tiers) {
  std::vector<TierStatus> all;
  for (const auto& tier : tiers) {
    const Tier::Traits traits = tier->traits();
    all.push_back({.name = traits.name, .durable = traits.durable});
  }
  return all;
}

class TieredStore final : public Store {
 public:
  TieredStore(std::vector<std::shared_ptr<Tier>> tiers, const sdk::Rules& policy,
              StoreOptions options)
      : options_(std::move(options)),
        budget_(options_.write_budget),
        queue_(describe(tiers), options_.queue_bytes),
        shut_out_(tiers.size()),
        writers_(tiers.size()) {
    for (auto& tier : tiers) {
      tier_states_.emplace_back(
          std::move(tier), policy, budget_,
          std::bind_front(&TieredStore::before_eviction, this, tier_states_.size()));
    }
    // Reads ask the tiers themselves, so only writes wait for this first listing.
    queue_.add({Change::Kind::trim_to_capacity});
    for (std::size_t level = 0; level < tier_states_.size(); ++level) {
      writers_.post([this, level] { serve(level); });
    }
  }
  ~TieredStore() override {
    TieredStore::flush();
    queue_.close();
  }

  bool has_room(std::size_t bytes) override { return queue_.has_room(bytes); }
  std::shared_future<WriteFault> put(BlobInfo info, Payload payload) override {
    return queue_.add({Change::Kind::put, {std::move(info), std::move(payload)}});
  }
  void remove(const Key& key) override { queue_.add({Change::Kind::remove, {{key}}}); }
  void touch(std::span<const Key> keys, Turn turn) override {
    queue_.add({Change::Kind::touch, {}, {keys.begin(), keys.end()}, options_.clock(), {turn}});
  }
  void end_turn(TurnEnd end) override {
    queue_.add({Change::Kind::end_turn, {}, {}, options_.clock(), std::move(end)});
  }
  std::uint64_t mark() const override { return queue_.mark(); }
  WriteProgress progress(std::uint64_t mark) const override { return queue_.progress(mark); }
  void await(std::uint64_t mark) const override { queue_.await(mark); }
  void flush() override { queue_.add({Change::Kind::trim_to_capacity}).wait(); }

  bool is_listed(const Key& key) const override {
    if (const auto pending = queue_.find(key)) return pending->payload || pending->holder;
    return std::ranges::any_of(tier_states_, [&](const TierState& tier_state) {
      return tier_state.entry(key).has_value();
    });
  }

  std::vector<bool> contains(std::span<const Key> keys) override {
    std::vector<bool> found(keys.size());
    std::vector<std::size_t> open;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const auto pending = queue_.find(keys[i]);
      if (!pending) open.push_back(i);
      found[i] = pending && (pending->payload || pending->holder);
    }
    for (auto tier_state = tier_states_.begin(); tier_state != tier_states_.end() && !open.empty();
         ++tier_state) {
      std::vector<Key> asked(open.size());
      std::ranges::transform(open, asked.begin(), [&](std::size_t i) { return keys[i]; });
      const std::vector<bool> answers = tier_state->contains(asked);
      for (std::size_t i = 0; i < open.size(); ++i) found[open[i]] = answers[i];
      std::erase_if(open, [&](std::size_t i) { return found[i]; });
    }
    return found;
  }

  std::vector<std::future<Fetched>> fetch_each(std::span<const Key> keys,
                                               std::size_t likely_bytes) override {
    const std::size_t most =
        std::clamp<std::size_t>(kBatchBytes / (likely_bytes + 1), 1, kBatchBlobs);
    std::vector<std::future<Fetched>> futures;
    while (futures.size() < keys.size()) {
      std::vector<Read> batch;
      for (const Key& key : keys.subspan(futures.size())) {
        Read read{key};
        futures.push_back(read.result.get_future());
        const auto pending = queue_.find(key);
        if (pending && !pending->holder) {
          read.result.set_value(pending->payload ? queued(*pending->payload) : Fetched{});
          continue;
        }
        // The faster tiers may have an outdated record.
        if (pending) read.first_level = *pending->holder;
        batch.push_back(std::move(read));
        if (batch.size() == most) break;
      }
      if (batch.empty()) continue;
      readers_.post([this, reads = std::move(batch), likely_bytes]() mutable {
        read_each(std::move(reads), likely_bytes);
      });
    }
    return futures;
  }

  std::vector<Fetched> fetch_copies(const Key& key, std::size_t likely_bytes) override {
    std::vector<Fetched> copies;
    const auto pending = queue_.find(key);
    if (pending && pending->payload) copies.push_back(queued(*pending->payload));
    for (std::size_t level = 0; level < tier_states_.size(); ++level) {
      TierState& tier_state = tier_states_[level];
      TierState::Found found = std::move(tier_state.read_each({&key, 1}, likely_bytes).front());
      if (found.blob) {
        tier_state.count_hit();
        copies.push_back({std::move(found.blob->payload), tier_state.name(), level});
      } else if (found.fault.kind != Loss::Kind::unknown) {
        copies.push_back({{}, tier_state.name(), level, std::move(found.fault)});
      }
    }
    if (copies.empty()) copies.push_back({.loss = loss(key)});
    return copies;
  }

  Loss loss(const Key& key) const override {
    Loss loss;
    for (const TierState& tier_state : tier_states_) keep_graver(loss, tier_state.loss(key));
    return loss;
  }

  std::vector<TierStatus> status() const override {
    std::vector<TierStatus> all(tier_states_.size());
    std::ranges::transform(tier_states_, all.begin(), &TierState::status);
    return all;
  }

 private:
  struct Read {
    Key key{};
    std::size_t first_level = 0;
    Loss fault;
    std::promise<Fetched> result;
  };

  Fetched queued(const Payload& payload) const { return {payload, tier_states_.front().name()}; }

  void read_each(std::vector<Read> reads, std::size_t likely_bytes) {
    for (std::size_t level = 0; level < tier_states_.size() && !reads.empty(); ++level) {
      TierState& tier_state = tier_states_[level];
      std::vector<Key> keys;
      for (const Read& read : reads) {
        if (read.first_level <= level) keys.push_back(read.key);
      }
      std::vector<TierState::Found> found = tier_state.read_each(keys, likely_bytes);
      std::vector<Read> open;
      auto next = found.begin();
      for (Read& read : reads) {
        TierState::Found answer =
            read.first_level <= level ? std::move(*next++) : TierState::Found{};
        if (answer.blob) {
          tier_state.count_hit();
          read.result.set_value(
              {std::move(answer.blob->payload), tier_state.name(), level, read.fault});
        } else {
          keep_graver(read.fault, std::move(answer.fault));
          open.push_back(std::move(read));
        }
      }
      reads = std::move(open);
    }
    for (Read& read : reads) {
      const bool has_fault = read.fault.kind != Loss::Kind::unknown;
      read.result.set_value({.loss = has_fault ? read.fault : loss(read.key)});
    }
  }

  /// The tier's writing thread.
  void serve(std::size_t level) {
    using namespace std::chrono_literals;
    const auto pause =
        std::clamp<std::chrono::milliseconds>(options_.max_age.value_or(24h) / 8, 50ms, 10min);
    auto next_expiry = WriteQueue::Clock::now() + pause;
    while (true) {
      if (std::optional<WriteQueue::Task> task = queue_.take(level, next_expiry)) {
        const std::optional<Loss> refusal = make_change(level, *task);
        task.reset();  // Whoever hears of the end finds the payload let go.
        queue_.finish(level, refusal);
      } else if (queue_.is_closed()) {
        return;
      }
      if (WriteQueue::Clock::now() < next_expiry) continue;
      expire(tier_states_[level]);
      next_expiry = WriteQueue::Clock::now() + pause;
    }
  }

  void expire(TierState& tier_state) const {
    if (!options_.max_age) return;
    tier_state.expire(options_.clock() - std::chrono::duration<double>(*options_.max_age).count());
  }

  std::optional<Loss> make_change(std::size_t level, WriteQueue::Task& task) {
    TierState& tier_state = tier_states_[level];
    Change& change = task.change;
    switch (change.kind) {
      case Change::Kind::put:
        return write(level, change.blob, task.holder);
      case Change::Kind::remove:
        tier_state.remove(change.blob.info.key);
        break;
      case Change::Kind::touch:
        tier_state.touch(change.keys, change.time, change.end.turn);
        break;
      case Change::Kind::end_turn:
        tier_state.end_turn(change.end, change.time);
        break;
      case Change::Kind::trim_to_capacity:
        tier_state.trim_to_capacity(options_.clock());
        expire(tier_state);
        break;
    }
    return {};
  }

  std::optional<Loss> write(std::size_t level, Blob& blob, std::optional<std::size_t> holder) {
    TierState& tier_state = tier_states_[level];
    const Key& key = blob.info.key;
    if (holder && !read_back(*holder, blob)) {
      // What has been removed or replaced since is not missed.
      if (queue_.is_superseded(level)) return Loss{Loss::Kind::evicted, "it was replaced"};
      Loss loss{Loss::Kind::tier_failed,
                fmt::format("the {} tier was so far behind that the {} tier had dropped it",
                            tier_state.name(), tier_states_[*holder].name())};
      tier_state.note_loss(key, loss);
      return loss;
    }
    if (Loss loss{Loss::Kind::tier_failed, blob.payload.fault()}; !loss.detail.empty()) {
      tier_state.note_loss(key, loss);
      return loss;
    }
    std::optional<TierState::Refusal> refusal = tier_state.write(blob, options_.clock());
    // Else each page of a conversation that is too large would look through all those before it.
    const std::uint64_t turn = blob.info.turn.number;
    if (refusal && refusal->lacks_parent && (turn == 0 || turn != shut_out_[level])) {
      refusal = write_with_ancestors(tier_state, blob, *refusal);
      const bool is_page = blob.info.kind == BlobInfo::Kind::page;
      if (is_page && refusal && refusal->loss.kind == Loss::Kind::evicted) shut_out_[level] = turn;
    }
    if (!refusal) return {};
    // An outdated record would be found in place of another tier's new one.
    if (blob.info.kind == BlobInfo::Kind::record && tier_state.entry(key) &&
        queue_.may_be_elsewhere(level)) {
      tier_state.remove(key);
      tier_state.note_loss(key, refusal->loss);
    }
    return refusal->loss;
  }

  bool read_back(std::size_t holder, Blob& blob) {
    const std::optional<Blob> copy = tier_states_[holder].read(blob.info.key).blob;
    // The holder may have given it back to the queue just now.
    const auto pending = copy ? std::nullopt : queue_.find(blob.info.key);
    if (!copy && !(pending && pending->payload)) return false;
    blob.payload = copy ? copy->payload : *pending->payload;
    return true;
  }

  /// Memory must not lose the only copy of what a slower tier is still to get. A durable tier has
  /// kept its promise, and is not held up for that.
  void before_eviction(std::size_t level, const Key& key) {
    TierState& tier_state = tier_states_[level];
    if (!queue_.release(key, level) || tier_state.status().durable) return;
    if (std::optional<Blob> blob = tier_state.read(key).blob) {
      queue_.give_back(key, level, std::move(blob->payload));
    }
  }

  /// Copies what `tier_state` lacks from the other tiers first. So a conversation that goes on
  /// returns to a fast tier after a restart, and to a disk that lost it while a faster tier did
  /// not.
  std::optional<TierState::Refusal> write_with_ancestors(TierState& tier_state, const Blob& blob,
                                                         const TierState::Refusal& otherwise) {
    std::vector<Key> lacking;
    std::uint64_t bytes = blob.bytes();
    const std::uint64_t capacity = tier_state.status().capacity;
    std::optional<Key> key = blob.info.parent;
    while (key && !tier_state.entry(*key)) {
      std::optional<store::IndexEntry> copy;
      for (const TierState& other : tier_states_) copy = copy ? copy : other.entry(*key);
      if (!copy || (bytes += copy->bytes) > capacity) return otherwise;
      lacking.push_back(*key);
      key = copy->info.parent;
    }
    if (!tier_state.could_fit(blob.info.kind, bytes, key)) return otherwise;
    for (; !lacking.empty(); lacking.pop_back()) {
      std::optional<Blob> ancestor;
      for (TierState& other : tier_states_) {
        if (!ancestor && &other != &tier_state) ancestor = other.read(lacking.back()).blob;
      }
      if (!ancestor) return otherwise;
      ancestor->info.turn = blob.info.turn;
      if (auto refusal = tier_state.write(*ancestor, options_.clock())) {
        tier_state.note_loss(blob.info.key, refusal->loss);
        return refusal;
      }
    }
    return tier_state.write(blob, options_.clock());
  }

  const StoreOptions options_;
  WriteBudget budget_;
  WriteQueue queue_;
  std::deque<TierState> tier_states_;
  std::vector<std::uint64_t> shut_out_;  ///< For each tier, the last turn that it had no room for.

  // Last, so that their threads end before anything that they use.
  WorkQueue writers_;  ///< One for each tier.
  WorkQueue readers_{kReaders};
};

}  // namespace

std::unique_ptr<Store> make_store(std::vector<std::shared_ptr<Tier>> tiers,
                                  const sdk::Rules& policy, const StoreOptions& options) {
  return std::make_unique<TieredStore>(std::move(tiers), policy, options);
}

}  // namespace reprise
