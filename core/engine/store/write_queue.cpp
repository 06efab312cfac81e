#include "core/engine/store/write_queue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace reprise::store {
namespace {

// A tier is behind once its oldest change has waited for the first of these, and for the time that
// its queue would take at the second. Nobody waits for a tier that is behind.
constexpr double kPromptSeconds = 0.5;
constexpr double kLeastBytesPerSecond = 20e6;
constexpr double kLongestSeconds = 2;
constexpr std::chrono::milliseconds kRecheck(20);

Loss too_far_behind(const std::string& tier) {
  return {Loss::Kind::tier_failed,
          fmt::format("the {} tier is too far behind with its writes to take more", tier)};
}

}  // namespace

void keep_graver(Loss& kept, Loss later) {
  const auto gravity = [](const Loss& loss) {
    return std::min(static_cast<int>(loss.kind), static_cast<int>(Loss::Kind::damaged));
  };
  if (gravity(later) >= gravity(kept)) kept = std::move(later);
}

WriteQueue::WriteQueue(std::vector<TierStatus> tiers, std::uint64_t limit)
    : limit_(limit), has_durable_(std::ranges::any_of(tiers, &TierStatus::durable)) {
  for (TierStatus& tier : tiers) lanes_.push_back({std::move(tier)});
}

bool WriteQueue::has_room(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto is_open = [](const Lane& lane) { return lane.entries.size() < kMostChanges; };
  return make_room(bytes, limit_) && (lanes_.empty() || std::ranges::any_of(lanes_, is_open));
}

bool WriteQueue::make_room(std::size_t bytes, std::uint64_t limit) {
  const auto fits = [&] {
    return held_bytes_ == 0 || bytes <= limit - std::min(held_bytes_, limit);
  };
  // The newest first: the slow tier needs it last, and its holder keeps it longest.
  while (!fits() && !spare_.empty()) let_go(*spare_.rbegin()->second);
  return fits();
}

void WriteQueue::let_go(Entry& entry) {
  if (std::exchange(entry.has_payload, false)) held_bytes_ -= entry.bytes;
  entry.change.blob.payload = {};
  spare_.erase(std::uint64_t{entry.number});
}

std::shared_future<WriteFault> WriteQueue::add(Change change) {
  const auto entry = std::make_shared<Entry>(Entry{std::move(change)});
  std::shared_future<WriteFault> result = entry->result.get_future().share();
  const Change::Kind kind = entry->change.kind;
  const BlobInfo& info = entry->change.blob.info;
  const bool is_put = kind == Change::Kind::put;
  if (lanes_.empty()) {
    entry->result.set_value("there is no cache tier; name one in use.tiers");
    return result;
  }

  const std::lock_guard lock(mutex_);
  entry->number = ++added_;
  entry->added = Clock::now();
  entry->bytes = entry->change.blob.payload.size;
  entry->unfinished = lanes_.size();
  const bool has_room = !is_put || info.kind != BlobInfo::Kind::record ||
                        make_room(entry->bytes, limit_ + kRecordSlack);
  if (is_put) {
    entry->has_payload = true;
    held_bytes_ += entry->bytes;
    at_risk_.insert(entry->number);
  }
  const bool is_optional = is_put || kind == Change::Kind::touch || kind == Change::Kind::end_turn;
  const auto takes = [&](const Lane& lane) {
    return has_room && (!is_optional || lane.entries.size() < kMostChanges);
  };
  if ((is_put || kind == Change::Kind::remove) && std::ranges::any_of(lanes_, takes)) {
    latest_[info.key] = entry;
  }
  for (std::size_t level = 0; level < lanes_.size(); ++level) {
    Lane& lane = lanes_[level];
    if (takes(lane)) {
      lane.entries.push_back(entry);
      lane.bytes += entry->bytes;
    } else {
      end_for_tier(entry, level, too_far_behind(lane.tier.name));
    }
  }
  changed_.notify_all();
  return result;
}

std::optional<WriteQueue::Pending> WriteQueue::find(const Key& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = latest_.find(key);
  if (found == latest_.end()) return {};
  const Entry& entry = *found->second;
  if (entry.has_payload) return Pending{entry.change.blob.payload};
  return Pending{{}, entry.holder};
}

std::optional<WriteQueue::Task> WriteQueue::take(std::size_t level, Clock::time_point until) {
  std::unique_lock lock(mutex_);
  const Lane& lane = lanes_[level];
  changed_.wait_until(lock, until, [&] { return closed_ || !lane.entries.empty(); });
  if (lane.entries.empty()) return {};
  const Entry& entry = *lane.entries.front();
  return Task{entry.change, entry.has_payload ? std::nullopt : entry.holder};
}

bool WriteQueue::is_superseded(std::size_t level) const {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Entry>& entry = lanes_[level].entries.front();
  const auto latest = latest_.find(entry->change.blob.info.key);
  return latest == latest_.end() || latest->second != entry;
}

bool WriteQueue::may_be_elsewhere(std::size_t level) const {
  const std::lock_guard lock(mutex_);
  const Entry& entry = *lanes_[level].entries.front();
  return entry.is_stored || entry.unfinished > 1;
}

void WriteQueue::finish(std::size_t level, const std::optional<Loss>& refusal) {
  const std::lock_guard lock(mutex_);
  Lane& lane = lanes_[level];
  const std::shared_ptr<Entry> entry = std::move(lane.entries.front());
  lane.entries.pop_front();
  lane.bytes -= entry->bytes;
  end_for_tier(entry, level, refusal);
  changed_.notify_all();
}

void WriteQueue::end_for_tier(const std::shared_ptr<Entry>& entry, std::size_t level,
                              const std::optional<Loss>& refusal) {
  const bool is_put = entry->change.kind == Change::Kind::put;
  if (refusal) {
    keep_graver(entry->gravest, *refusal);
  } else if (is_put) {
    const bool durable = lanes_[level].tier.durable;
    entry->is_stored = true;
    if (durable || !has_durable_) at_risk_.erase(entry->number);
    if (!entry->holder || (durable && !lanes_[*entry->holder].tier.durable)) entry->holder = level;
    if (entry->has_payload) spare_[entry->number] = entry;
  }
  if (--entry->unfinished > 0) return;

  let_go(*entry);
  at_risk_.erase(entry->number);
  const auto latest = latest_.find(entry->change.blob.info.key);
  if (latest != latest_.end() && latest->second == entry) latest_.erase(latest);
  const bool is_sound = entry->is_stored && entry->gravest.kind != Loss::Kind::tier_failed;
  entry->result.set_value(!is_put || is_sound ? WriteFault() : entry->gravest.detail);
}

bool WriteQueue::release(const Key& key, std::size_t level) {
  const std::lock_guard lock(mutex_);
  const auto found = latest_.find(key);
  if (found == latest_.end() || found->second->holder != level) return false;
  Entry& entry = *found->second;
  if (!entry.has_payload) return true;
  entry.holder.reset();
  spare_.erase(entry.number);
  return false;
}

void WriteQueue::give_back(const Key& key, std::size_t level, Payload payload) {
  const std::lock_guard lock(mutex_);
  const auto found = latest_.find(key);
  if (found == latest_.end() || found->second->holder != level) return;
  Entry& entry = *found->second;
  entry.holder.reset();
  spare_.erase(entry.number);
  entry.change.blob.payload = std::move(payload);
  if (!std::exchange(entry.has_payload, true)) held_bytes_ += entry.bytes;
}

std::uint64_t WriteQueue::mark() const {
  const std::lock_guard lock(mutex_);
  return added_;
}

WriteProgress WriteQueue::progress(std::uint64_t mark) const {
  const std::lock_guard lock(mutex_);
  return progress_locked(mark);
}

WriteProgress WriteQueue::progress_locked(std::uint64_t mark) const {
  WriteProgress progress{.is_at_risk = !at_risk_.empty() && *at_risk_.begin() <= mark};
  for (const Lane& lane : lanes_) {
    if (lane.entries.empty()) continue;
    const Entry& oldest = *lane.entries.front();
    const double allowed = std::min(
        kLongestSeconds, kPromptSeconds + static_cast<double>(lane.bytes) / kLeastBytesPerSecond);
    const bool is_behind = Clock::now() - oldest.added > std::chrono::duration<double>(allowed);
    if (is_behind) progress.behind.push_back(lane.tier.name);
    if (oldest.number <= mark) (is_behind ? progress.is_delayed : progress.is_near) = true;
  }
  return progress;
}

void WriteQueue::await(std::uint64_t mark) const {
  std::unique_lock lock(mutex_);
  while (progress_locked(mark).is_near) changed_.wait_for(lock, kRecheck);
}

void WriteQueue::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

bool WriteQueue::is_closed() const {
  const std::lock_guard lock(mutex_);
  return closed_;
}

}  // namespace reprise::store
