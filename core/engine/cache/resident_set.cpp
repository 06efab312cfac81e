#include "core/engine/cache/resident_set.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "core/engine/cache/prefix.hpp"

namespace reprise::cache {
namespace {

constexpr const char* kForRunning =
    "a running request needed the room; memory.live and memory.cache are the pool";
constexpr const char* kForLoan =
    "a large request borrowed the room while it was read; raise memory.limit";

}  // namespace

std::uint32_t ResidentSet::longest(const PromptView& prompt) const {
  std::size_t most = 0;
  for (const ResidentSequence& entry : entries_) {
    if (!entry.is_open_to(prompt.partition)) continue;
    most = std::max(most, common_prefix(entry.chain.tokens(), prompt.tokens));
  }
  // Two pictures may begin with the same few tokens.
  for (const PlacedPicture& placed : prompt.pictures) {
    if (most > placed.start && most < std::min(placed.start + kKeyTokens, placed.end()))
      most = placed.start;
  }
  return std::min<std::size_t>(most, prompt.limit());
}

bool ResidentSet::holds(const Partition& partition, std::span<const Token> tokens) const {
  return std::ranges::any_of(entries_, [&](const ResidentSequence& entry) {
    return entry.is_open_to(partition) && is_prefix(tokens, entry.chain.tokens());
  });
}

ResidentSequence* ResidentSet::lease(const PromptView& prompt, const ConversationSummary* parent) {
  const std::uint32_t length = longest(prompt);
  if (length == 0) {
    return &entries_.emplace_back(ResidentSequence{
        context_.runner.create(), PageChain(context_.root, {}, {}, prompt.partition)});
  }
  ResidentSequence* source = nullptr;
  for (ResidentSequence& entry : entries_) {
    const std::span<const Token> tokens = entry.chain.tokens();
    if (!entry.is_open_to(prompt.partition) || !is_prefix(prompt.tokens.first(length), tokens))
      continue;
    const bool extended =
        is_prefix(tokens, prompt.tokens) || (parent != nullptr && entry.record.get() == parent);
    if (extended && !entry.leased && prompt.keep) return take_over(entry, length);
    if (source == nullptr || source->leased) source = &entry;
  }
  return fork(*source, length);
}

/// The source does not count as used: what was useful in it lives on in the fork.
ResidentSequence* ResidentSet::fork(ResidentSequence& source, std::uint32_t length) {
  Outcome outcome = Outcome::done;
  for (; outcome == Outcome::done; outcome = evict_one(&source, kForRunning)) {
    if (auto sequence = source.sequence->fork(length)) {
      ResidentSequence& entry =
          entries_.emplace_back(ResidentSequence{std::move(sequence), source.chain});
      entry.stored = source.stored;
      entry.truncate(length);
      return &entry;
    }
  }
  if (outcome == Outcome::must_wait) return nullptr;
  if (source.leased && context_.runner.capacity().loans != nullptr) return nullptr;
  if (source.leased) throw std::logic_error("running requests left no room for one more");
  if (!write_back_.persist(source)) return nullptr;
  source.record.reset();
  return take_over(source, length);
}

ResidentSequence* ResidentSet::take_over(ResidentSequence& source, std::uint32_t length) {
  set_leased(source, true);
  source.truncate(length);
  ++source.uses;
  return &source;
}

bool ResidentSet::reserve(ResidentSequence& entry, std::uint32_t count) {
  while (!entry.sequence->reserve(count)) {
    const Outcome outcome = evict_one(nullptr, kForRunning);
    if (outcome == Outcome::must_wait) return false;
    if (outcome == Outcome::nothing_left) {
      if (context_.runner.capacity().loans != nullptr) return false;
      throw std::runtime_error("the backend has less room than it declared");
    }
  }
  return true;
}

void ResidentSet::release(ResidentSequence& entry) {
  if (entry.chain.length() == 0) return drop(entry);
  std::vector<ResidentSequence*> shorter;
  bool covered = false;
  for (ResidentSequence& other : entries_) {
    if (other.leased || other.chain.partition() != entry.chain.partition()) continue;
    if (is_prefix(other.chain.tokens(), entry.chain.tokens())) {
      shorter.push_back(&other);
    } else if (is_prefix(entry.chain.tokens(), other.chain.tokens())) {
      covered = covered || entry.due_at == kNever || context_.store == nullptr;
      other.last_used = context_.stamp();
    }
  }
  if (covered) return drop(entry);
  for (ResidentSequence* other : shorter) {
    // Their tokens are all in this one, and so is what they owe the tiers.
    entry.due.merge(other->due);
    entry.due_at = std::min(entry.due_at, other->due_at);
    if (!entry.record) entry.record = other->record;
    drop(*other);
  }
  entry.last_used = context_.stamp();
  set_leased(entry, false);
}

void ResidentSet::drop(ResidentSequence& entry) {
  set_leased(entry, true);
  entries_.remove_if([&](const ResidentSequence& other) { return &other == &entry; });
}

bool ResidentSet::trim() {
  const CacheOptions& options = context_.options;
  while (sequences_ > options.resident_sequences || tokens() > options.resident_tokens) {
    ResidentSequence& victim = *by_rank().front();
    if (!write_back_.persist(victim)) return false;
    // A conversation that is too large alone keeps its start, and needs only the rest restored.
    const bool alone = sequences_ == 1 && options.resident_sequences > 0;
    const std::uint32_t staying = alone ? page_start(options.resident_tokens) : 0;
    evictions_.push_back({victim.chain.length() - staying,
                          sequences_ > options.resident_sequences
                              ? "there were too many resident conversations"
                              : "memory.cache was full",
                          victim.chain.partition().owner()});
    if (staying == 0) {
      drop(victim);
      continue;
    }
    set_leased(victim, true);
    try {
      victim.truncate(staying);
      set_leased(victim, false);
    } catch (const std::exception&) {
      drop(victim);  // The store has all that it will get of it.
    }
  }
  return make_room_to_lend();
}

/// Nothing goes for a loan that running requests leave no room for anyway.
bool ResidentSet::make_room_to_lend() {
  const Capacity& capacity = context_.runner.capacity();
  while (capacity.loans != nullptr) {
    std::uint64_t needed = capacity.loans->unmet_want();
    if (needed == 0) break;
    for (const ResidentSequence& entry : entries_) {
      if (entry.leased) needed += capacity.in_grains(entry.chain.length());
    }
    if (needed > capacity.pool_tokens) break;
    const Outcome outcome = evict_one(nullptr, kForLoan);
    if (outcome != Outcome::done) return outcome == Outcome::nothing_left;
  }
  return true;
}

/// A request waits for this, so one that can go now goes before a lesser one that cannot.
ResidentSet::Outcome ResidentSet::evict_one(const ResidentSequence* spared, const char* cause) {
  Outcome result = Outcome::nothing_left;
  for (ResidentSequence* victim : by_rank()) {
    if (victim == spared) continue;
    if (write_back_.persist(*victim)) {
      evictions_.push_back({victim->chain.length(), cause, victim->chain.partition().owner()});
      drop(*victim);
      return Outcome::done;
    }
    result = Outcome::must_wait;
  }
  return result;
}

std::vector<ResidentSequence*> ResidentSet::by_rank() {
  std::multimap<double, ResidentSequence*> ranked;
  for (ResidentSequence& entry : entries_) {
    if (entry.leased) continue;
    const std::uint32_t length = entry.chain.length();
    ranked.emplace(context_.rank({BlobInfo::Kind::page, context_.bytes_of(length), length, length,
                                  entry.uses, entry.last_used}),
                   &entry);
  }
  std::vector<ResidentSequence*> order;
  order.reserve(ranked.size());
  for (const auto& [rank, entry] : ranked) order.push_back(entry);
  return order;
}

/// Keeps the totals of the finished entries, whose trails do not change.
void ResidentSet::set_leased(ResidentSequence& entry, bool leased) {
  if (std::exchange(entry.leased, leased) == leased) return;
  const std::int64_t sign = leased ? -1 : 1;
  sequences_ += sign;
  tail_tokens_ += sign * (entry.chain.length() % kPageTokens);
  for (const Key& page : entry.chain.pages()) {
    if ((pages_[page] += sign) == 0) pages_.erase(page);
  }
}

}  // namespace reprise::cache
