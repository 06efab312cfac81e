#include "core/engine/store/tier_state.hpp"

#include <fmt/core.h>

#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::store {

TierState::TierState(std::shared_ptr<Tier> tier, const Policy& policy, WriteBudget& budget,
                     std::function<void(const Key&)> before_eviction)
    : tier_(std::move(tier)),
      traits_(tier_->traits()),
      policy_(policy),
      budget_(budget),
      before_eviction_(std::move(before_eviction)),
      index_(policy),
      status_{traits_.name, traits_.place, traits_.durable, traits_.in_memory, traits_.capacity} {
  if (!traits_.fault.empty()) note_failure(Error(traits_.fault));
}

std::vector<bool> TierState::contains(std::span<const Key> keys) {
  try {
    std::vector<bool> found = tier_->contains(keys);
    const std::lock_guard lock(mutex_);
    outage_.reset();
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (found[i] && newer_.contains(keys[i])) {
        found[i] = false;
      } else if (!found[i] && index_.find(keys[i]) != nullptr) {
        // It may have been written since we asked, so only a listing takes it out of the index.
        losses_.note(keys[i], vanished());
        is_stale_ = true;
      }
    }
    return found;
  } catch (const std::exception& failure) {
    Loss loss = note_failure(failure);
    const std::lock_guard lock(mutex_);
    outage_ = std::move(loss);
    return std::vector<bool>(keys.size());
  }
}

std::vector<TierState::Found> TierState::read_each(std::span<const Key> keys,
                                                   std::size_t likely_bytes) {
  std::vector<Found> found;
  if (keys.empty()) return found;
  try {
    for (Reading& reading : read_blobs(*tier_, keys, likely_bytes)) {
      found.push_back(take_reading(keys[found.size()], std::move(reading)));
    }
  } catch (const std::exception& failure) {
    if (keys.size() == 1) return {{{}, note_failure(failure)}};
    // One blob that cannot be read says nothing of the others.
    for (const Key& key : keys.subspan(found.size())) found.push_back(read(key));
  }
  return found;
}

TierState::Found TierState::take_reading(const Key& key, Reading reading) {
  if (reading.state == Reading::State::absent) {
    const std::lock_guard lock(mutex_);
    outage_.reset();
    if (index_.find(key) != nullptr) {
      losses_.note(key, vanished());
      is_stale_ = true;
    }
    return {};
  }
  if (reading.state != Reading::State::sound) return {{}, dispose_of(key, reading)};
  const std::lock_guard lock(mutex_);
  losses_.forget(key);
  status_.bytes_read += reading.bytes;
  return {std::move(reading.blob)};
}

Loss TierState::dispose_of(const Key& key, const Reading& reading) {
  if (reading.state == Reading::State::newer_format) {
    const std::lock_guard lock(mutex_);
    index_.erase(key);
    newer_.insert(key);
    return of_newer_format();
  }
  Loss loss{Loss::Kind::damaged,
            fmt::format("a blob in {} is damaged: {}", title(), reading.damage)};
  log::warning(fmt::format("{} (key {})", loss.detail, to_hex(key)));
  {
    const std::lock_guard lock(mutex_);
    index_.erase(key);
    losses_.note(key, loss);
    ++status_.damaged;
  }
  try {
    tier_->remove(key);
  } catch (const std::exception& failure) {
    note_failure(failure);
  }
  return loss;
}

void TierState::count_hit() {
  const std::lock_guard lock(mutex_);
  ++status_.hits;
}

std::optional<IndexEntry> TierState::entry(const Key& key) const {
  const std::lock_guard lock(mutex_);
  const IndexEntry* found = index_.find(key);
  return found != nullptr ? std::optional(*found) : std::nullopt;
}

bool TierState::could_fit(BlobInfo::Kind kind, std::uint64_t bytes,
                          const std::optional<Key>& parent) const {
  const std::lock_guard lock(mutex_);
  return index_.could_fit(kind, bytes, parent, status_.capacity);
}

Loss TierState::loss(const Key& key) const {
  const std::lock_guard lock(mutex_);
  if (newer_.contains(key)) return of_newer_format();
  return outage_ ? *outage_ : losses_.find(key);
}

void TierState::note_loss(const Key& key, const Loss& loss) {
  const std::lock_guard lock(mutex_);
  losses_.note(key, loss);
}

TierStatus TierState::status() const {
  const std::lock_guard lock(mutex_);
  TierStatus status = status_;
  status.bytes = index_.bytes();
  status.blobs = index_.count();
  return status;
}

Loss TierState::note_failure(const std::exception& failure) {
  const std::string cause = printable(failure.what());
  Loss loss{Loss::Kind::tier_failed, fmt::format("the {} tier failed: {}", name(), cause)};
  std::unique_lock lock(mutex_);
  ++status_.failures;
  const bool is_news = std::exchange(status_.last_failure, cause) != cause;
  lock.unlock();
  if (is_news) log::warning(loss.detail);
  return loss;
}

std::string TierState::title() const { return fmt::format("the {} tier", name()); }

Loss TierState::vanished() const {
  return {Loss::Kind::evicted,
          fmt::format("gone from {} ({}): deleted, pruned, or evicted by another server to keep "
                      "plugin.{}.size",
                      title(), printable(traits_.place), name())};
}

Loss TierState::of_newer_format() const {
  return {Loss::Kind::tier_failed,
          fmt::format("{} holds this blob in a newer release's format, which is left untouched; "
                      "update Reprise, or give each release a tier of its own",
                      title())};
}

Loss TierState::for_want_of_room(const char* what) const {
  return {Loss::Kind::evicted, fmt::format("{} {}, which holds {}; raise plugin.{}.size", what,
                                           title(), format_size(status().capacity), name())};
}

}  // namespace reprise::store
