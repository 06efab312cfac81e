#include "core/engine/store/tier_state.hpp"

#include <fmt/format.h>
#include <algorithm>
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::store {
namespace {

using Kind = BlobInfo::Kind;

// A shared tier is listed again before a write: when listing would take no more than this part of
// the time, and at the latest when this part of the capacity has been written unseen by others.
constexpr int kListingTimeDivisor = 100;
constexpr int kUnseenBytesDivisor = 64;

// Only leaves are evicted, so the tier need not hear of every use of a page that has children.
constexpr double kUseGrainSeconds = 600;

constexpr std::size_t kHeadersAtOnce = 1024;

}  // namespace

TierState::TierState(std::shared_ptr<Tier> tier, const sdk::Rules& policy, WriteBudget& budget,
                     std::function<void(const Key&)> before_eviction)
    : tier_(std::move(tier)),
      traits_(tier_->traits()),
      budget_(budget),
      before_eviction_(std::move(before_eviction)),
      status_{traits_.name, traits_.place, traits_.durable, traits_.in_memory, traits_.capacity},
      index_(policy, status_) {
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
                          const std::optional<Key>& parent) {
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

Loss TierState::for_want_of_room(const char* what, std::uint64_t capacity) const {
  return {Loss::Kind::evicted, fmt::format("{} {}, which holds {}; raise plugin.{}.size", what,
                                           title(), format_size(capacity), name())};
}

std::optional<TierState::Refusal> TierState::write(const Blob& blob, double now) {
  std::optional<Refusal> refusal;
  try {
    refusal = try_write(blob, now);
  } catch (const std::exception& failure) {
    refusal = {note_failure(failure)};
  }
  if (refusal) note_loss(blob.info.key, refusal->loss);
  return refusal;
}

std::optional<TierState::Refusal> TierState::try_write(const Blob& blob, double now) {
  const BlobInfo& info = blob.info;
  const std::array keys{info.key, info.parent.value_or(Key{})};
  const std::vector<bool> present = tier_->contains(std::span(keys).first(info.parent ? 2 : 1));
  // Another server may have replaced a record since it was listed.
  if (present[0] && traits_.shared && info.kind == Kind::record && entry(info.key))
    adopt(info.key, now);
  const bool is_held = holds(info.key, present[0], now);
  if (is_held && info.kind != Kind::record) {
    touch({&info.key, 1}, now, info.turn, info.newest);
    return {};
  }
  const bool has_parent = !info.parent || holds(*info.parent, present[1], now);
  if (is_listing_due()) list();
  if (!has_parent) {
    Loss cause = loss(*info.parent);
    if (cause.kind == Loss::Kind::unknown) {
      cause = {Loss::Kind::evicted, fmt::format("{} lacks the pages before it", title())};
    }
    return Refusal{cause, true};
  }
  const IndexEntry entry{info, blob.bytes(), now, now};
  if (std::optional<Refusal> refusal = refusal_of(entry, now)) return refusal;
  if (store(blob, entry, now)) return {};
  return Refusal{for_want_of_room("use.policy gave others its room in", status().capacity)};
}

std::optional<TierState::Refusal> TierState::refusal_of(const IndexEntry& entry, double now) {
  const std::lock_guard lock(mutex_);
  if (newer_.contains(entry.info.key)) return Refusal{of_newer_format()};
  if (!index_.admits(entry, status_.capacity)) {
    return Refusal{{Loss::Kind::evicted, fmt::format("use.policy keeps it out of {}", title())}};
  }
  if (!index_.could_fit(entry.info.kind, entry.bytes, entry.info.parent, status_.capacity)) {
    return Refusal{for_want_of_room("the conversation is too large for", status_.capacity)};
  }
  if (traits_.durable && !budget_.allows(entry.bytes, now)) {
    return Refusal{{Loss::Kind::tier_failed,
                    fmt::format("writing to {} would pass the budget of {} an hour; raise "
                                "cache.write_budget",
                                title(), format_size(budget_.hourly()))}};
  }
  return {};
}

bool TierState::store(const Blob& blob, const IndexEntry& entry, double now) {
  if (!evict(status().capacity, now, &entry, eviction_)) return false;
  try {
    write_blob(*tier_, blob, now);
  } catch (const TierFull& full) {
    // Something else has taken the room, so the blob can only take the place of others.
    const std::uint64_t held = status().bytes;
    if (const std::lock_guard lock(mutex_);
        !index_.could_fit(entry.info.kind, entry.bytes, entry.info.parent, held)) {
      throw;
    }
    const Loss why{Loss::Kind::evicted, "evicted because " + note_failure(full).detail};
    if (!evict(held, now, &entry, why)) return false;
    write_blob(*tier_, blob, now);
  }
  if (traits_.durable) budget_.spend(entry.bytes, now);
  written_since_listing_ += entry.bytes;
  const std::lock_guard lock(mutex_);
  index_.insert(entry);
  losses_.forget(entry.info.key);
  status_.bytes_written += entry.bytes;
  return true;
}

bool TierState::holds(const Key& key, bool is_present, double now) {
  if (!is_present) {
    const std::lock_guard lock(mutex_);
    newer_.erase(key);
    if (index_.find(key) != nullptr) is_stale_ = true;
    return false;
  }
  // A damaged copy that could not be removed has a header that may well pass.
  if (loss(key).kind == Loss::Kind::damaged && !read(key).blob) return false;
  // Others may have written it and its ancestors since the last listing.
  const std::optional<IndexEntry> known = entry(key);
  if (!known) adopt(key, now);
  for (auto link = entry(key); link && link->info.parent && !known && !entry(*link->info.parent);) {
    const Key parent = *link->info.parent;
    adopt(parent, now);
    link = entry(parent);
  }
  return entry(key).has_value();
}

void TierState::adopt(const Key& key, double last_used) {
  take_header(key, read_header(*tier_, key), last_used);
}

void TierState::adopt_each(std::span<const Tier::Listed> blobs) {
  while (!blobs.empty()) {
    const auto batch = blobs.first(std::min(kHeadersAtOnce, blobs.size()));
    blobs = blobs.subspan(batch.size());
    std::vector<Key> keys(batch.size());
    std::ranges::transform(batch, keys.begin(), &Tier::Listed::key);
    try {
      const std::vector<Reading> readings = read_headers(*tier_, keys);
      for (std::size_t i = 0; i < batch.size(); ++i)
        take_header(keys[i], readings[i], batch[i].last_used);
    } catch (const std::exception& failure) {
      if (batch.size() == 1) {
        note_failure(failure);
        continue;
      }
      for (const Tier::Listed& blob : batch) adopt_each({&blob, 1});
    }
  }
}

void TierState::take_header(const Key& key, const Reading& reading, double last_used) {
  if (reading.state == Reading::State::absent) return;
  if (reading.state != Reading::State::sound) {
    dispose_of(key, reading);
    return;
  }
  const std::lock_guard lock(mutex_);
  newer_.erase(key);
  index_.insert({reading.blob.info, reading.bytes, last_used, last_used, 0, true});
}

bool TierState::is_listing_due() const {
  const std::lock_guard lock(mutex_);
  return is_stale_ || !next_listing_ ||
         (traits_.shared && (Clock::now() >= *next_listing_ ||
                             written_since_listing_ >= status_.capacity / kUnseenBytesDivisor));
}

void TierState::list() {
  const Clock::time_point start = Clock::now();
  const std::vector<Tier::Listed> listing = tier_->list();
  const std::uint64_t capacity = tier_->traits().capacity;
  const Clock::duration taken = Clock::now() - start;
  KeySet present;
  std::vector<Tier::Listed> unknown;
  for (const Tier::Listed& listed : listing) {
    present.insert(listed.key);
    const std::lock_guard lock(mutex_);
    if (const IndexEntry* known = index_.find(listed.key); known && known->bytes == listed.bytes) {
      // Tiers round times; a whole second later means that another server has used it.
      if (listed.last_used < known->last_used + 1) continue;
      index_.use(listed.key, listed.last_used, {})->noted_use = listed.last_used;
    } else if (!newer_.contains(listed.key)) {
      unknown.push_back(listed);
    }
  }
  std::ranges::stable_sort(unknown, {}, &Tier::Listed::last_used);
  adopt_each(unknown);
  next_listing_ = Clock::now() + taken * kListingTimeDivisor;
  written_since_listing_ = 0;

  const Loss loss = vanished();
  const std::lock_guard lock(mutex_);
  std::vector<Key> gone;
  index_.for_each([&](const IndexEntry& entry) {
    if (!present.contains(entry.info.key)) gone.push_back(entry.info.key);
  });
  for (const Key& key : gone) {
    index_.erase(key);
    losses_.note(key, loss);
  }
  std::erase_if(newer_, [&](const Key& key) { return !present.contains(key); });
  // A tier that cannot tell its capacity just now is not emptied for that.
  if (capacity > 0) status_.capacity = capacity;
  eviction_ = for_want_of_room("evicted from", status_.capacity);
  is_stale_ = false;
}

bool TierState::evict(std::uint64_t capacity, double now, const IndexEntry* blob, const Loss& why) {
  while (true) {
    std::unique_lock lock(mutex_);
    const std::optional<Key> victim = index_.next_victim(capacity, now, blob);
    if (!victim || (blob != nullptr && victim == blob->info.key)) return !victim;
    // The reason is there before anyone can miss the blob.
    losses_.note(*victim, why);
    lock.unlock();
    before_eviction_(*victim);
    discard(*victim);
    lock.lock();
    ++status_.evictions;
  }
}

void TierState::discard(const Key& key) {
  {
    const std::lock_guard lock(mutex_);
    index_.erase(key);
  }
  try {
    if (traits_.shared && read_header(*tier_, key).state == Reading::State::newer_format) return;
    tier_->remove(key);
  } catch (...) {
    const std::lock_guard lock(mutex_);
    is_stale_ = true;
    throw;
  }
}

void TierState::remove(const Key& key) {
  try {
    discard(key);
  } catch (const std::exception& failure) {
    note_failure(failure);
  }
  const std::lock_guard lock(mutex_);
  losses_.forget(key);
}

void TierState::touch(std::span<const Key> keys, double now, Turn turn,
                      std::optional<bool> newest) {
  std::vector<Key> to_note;
  std::vector<Tier::Listed> unknown;
  for (const Key& key : keys) {
    const std::lock_guard lock(mutex_);
    IndexEntry* const used = index_.use(key, now, turn, newest);
    if (used == nullptr) {
      if (traits_.shared && !newer_.contains(key)) unknown.push_back({key, 0, now});
    } else if (index_.is_leaf(key) || now >= used->noted_use + kUseGrainSeconds) {
      used->noted_use = now;
      to_note.push_back(key);
    }
  }
  adopt_each(unknown);
  for (const Tier::Listed& blob : unknown) {
    const std::lock_guard lock(mutex_);
    if (index_.use(blob.key, now, turn) != nullptr) to_note.push_back(blob.key);
  }
  try {
    if (!to_note.empty()) tier_->touch(to_note, now);
  } catch (const std::exception& failure) {
    note_failure(failure);
  }
}

void TierState::end_turn(const TurnEnd& end, double now) {
  const std::lock_guard lock(mutex_);
  index_.end_turn(end, now);
}

void TierState::trim_to_capacity(double now) {
  try {
    if (is_listing_due() || (traits_.shared && written_since_listing_ > 0)) list();
    evict(status().capacity, now, nullptr, eviction_);
  } catch (const std::exception& failure) {
    note_failure(failure);
  }
}

void TierState::expire(double time) {
  const auto unused = [&] {
    const std::lock_guard lock(mutex_);
    return index_.unused_since(time);
  };
  try {
    // Another server may have used what seems unused here.
    if (is_listing_due() || (traits_.shared && !unused().empty())) list();
    const Loss why{
        Loss::Kind::evicted,
        fmt::format("deleted from {}, as it had not been used for cache.max_age", title())};
    for (const Key& key : unused()) {
      note_loss(key, why);
      discard(key);
    }
  } catch (const std::exception& failure) {
    note_failure(failure);
  }
}

}  // namespace reprise::store
