#include "core/cache/resident_cache.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "core/cache/prefix.hpp"

namespace reprise {

class ResidentCache::EntryLease final : public Lease {
 public:
  EntryLease(ResidentCache& cache, Entry entry)
      : cache_(cache), entry_(cache.entries_.insert(cache.entries_.begin(), std::move(entry))) {
    entry_->leased = true;
  }
  EntryLease(const EntryLease&) = delete;
  EntryLease& operator=(const EntryLease&) = delete;

  ~EntryLease() override {
    if (kept_) return;
    // Or the next turn would be told that more memory would have helped.
    cache_.history_.forget(entry_->tokens);
    cache_.entries_.erase(entry_);
  }

  Sequence& sequence() override { return *entry_->sequence; }
  std::uint32_t length() const override { return entry_->tokens.size(); }

  bool reserve(std::uint32_t count) override {
    while (!sequence().reserve(count)) {
      if (!cache_.evict_one()) return false;
    }
    return true;
  }

  void advance(std::span<const Token> tokens) override {
    entry_->tokens.insert(entry_->tokens.end(), tokens.begin(), tokens.end());
  }

  void keep(Turn turn) override {
    if (length() == 0) return;
    sequence().truncate(length());  // A step that failed leaves room unused.
    turn.tokens.resize(std::min<std::size_t>(turn.tokens.size(), length()));
    cache_.history_.remember(std::move(turn));
    kept_ = true;
    cache_.shelve(entry_);
  }

 private:
  ResidentCache& cache_;
  Entries::iterator entry_;
  bool kept_ = false;
};

ResidentCache::ResidentCache(Runner& runner, ResidentLimits limits)
    : runner_(runner),
      max_sequences_(limits.sequences),
      history_(
          limits.history_bytes,
          fmt::format("the cache keeps {} tokens in at most {} sequences; the tokens grow with "
                      "server.slots, within memory.limit",
                      runner.capacity().pool_tokens, limits.sequences)) {}

std::uint32_t ResidentCache::reusable(const Prompt& prompt) const {
  if (prompt.needs_all_logits) return 0;
  std::size_t longest = 0;
  for (const Entry& entry : entries_) {
    longest = std::max(longest, common_prefix(entry.tokens, prompt.tokens));
  }
  return std::min(longest, prompt.tokens.size() - 1);
}

std::unique_ptr<Lease> ResidentCache::resume(const Prompt& prompt, Report& report) {
  auto lease = std::make_unique<EntryLease>(*this, start(prompt));
  report.reused = lease->length();
  report.source = report.reused > 0 ? "resident" : "none";
  report.miss = history_.explain(prompt, report.reused);
  return lease;
}

ResidentCache::Entry ResidentCache::start(const Prompt& prompt) {
  const std::uint32_t length = reusable(prompt);
  if (length == 0) return {runner_.create()};
  const auto reused = prompt.tokens.first(length);

  const auto extended = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return !entry.leased && entry.tokens.size() >= length && is_prefix(entry.tokens, prompt.tokens);
  });
  if (extended != entries_.end()) return take_over(extended, length);

  // The source does not count as used: what was useful in it lives on in the fork.
  const auto source = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return is_prefix(reused, entry.tokens); });
  do {
    if (auto fork = source->sequence->fork(length)) {
      return {std::move(fork), {reused.begin(), reused.end()}};
    }
  } while (evict_one(&*source));
  if (source->leased) throw std::logic_error("running requests left no room for one more");
  return take_over(source, length);
}

ResidentCache::Entry ResidentCache::take_over(Entries::iterator source, std::uint32_t length) {
  Entry entry = std::move(*source);
  entries_.erase(source);
  entry.sequence->truncate(length);
  entry.tokens.resize(length);
  return entry;
}

bool ResidentCache::evict_one(const Entry* spared) {
  for (auto entry = entries_.end(); entry != entries_.begin();) {
    --entry;
    if (entry->leased || &*entry == spared) continue;
    entries_.erase(entry);
    return true;
  }
  return false;
}

void ResidentCache::shelve(Entries::iterator entry) {
  const auto longer = std::ranges::find_if(entries_, [&](const Entry& other) {
    return !other.leased && is_prefix(entry->tokens, other.tokens);
  });
  if (longer != entries_.end()) {
    entries_.erase(entry);
    entries_.splice(entries_.begin(), entries_, longer);
    return;
  }
  entries_.remove_if(
      [&](const Entry& other) { return !other.leased && is_prefix(other.tokens, entry->tokens); });
  entry->leased = false;
  entries_.splice(entries_.begin(), entries_, entry);
  const std::size_t finished = std::ranges::count(entries_, false, &Entry::leased);
  if (finished > max_sequences_) evict_one();
}

}  // namespace reprise
