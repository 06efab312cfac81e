#include "core/engine/cache/resident_set.hpp"

#include <algorithm>
#include <exception>
#include <set>
#include <utility>

#include "core/engine/cache/write_back.hpp"

namespace reprise::cache {
namespace {

constexpr const char* kForRunning =
    "a running request needed the room; memory.live and memory.cache are the pool";
constexpr const char* kForWindows =
    "a running request needed the room of its window; raise memory.cache";
constexpr const char* kForModesty = "the device's pool does not grow for it; set memory.cache";
constexpr const char* kForLoan =
    "a large request borrowed the room while it was read; raise memory.limit";

}  // namespace

void WriteBacklog::set_stored_pages(std::vector<bool> stored, bool is_suspect) {
  stored_ = std::move(stored);
  stored_run_ = 0;
  is_suspect_ = is_suspect;
}

void WriteBacklog::note_restored(std::uint32_t page) {
  stored_.resize(page);
  stored_.push_back(true);
}

std::optional<std::uint32_t> WriteBacklog::first_unsaved_page(std::size_t pages) {
  stored_.resize(std::max(stored_.size(), pages));
  while (stored_run_ < pages && stored_[stored_run_]) ++stored_run_;
  if (stored_run_ >= pages) return std::nullopt;
  return stored_run_;
}

void WriteBacklog::merge(WriteBacklog& shorter) {
  points_.merge(shorter.points_);
  make_due_by(shorter.due_at_);
}

void WriteBacklog::truncate(std::uint32_t length) {
  const std::uint32_t pages = length / kPageTokens;
  stored_.resize(std::min<std::size_t>(stored_.size(), pages));
  stored_run_ = std::min(stored_run_, pages);
  points_.erase(points_.upper_bound(length), points_.end());
}

void WriteBacklog::note_persisted(bool may_grow) {
  points_.clear();
  due_at_ = kNever;
  is_suspect_ = is_suspect_ && may_grow;
}

void ResidentSequence::truncate(std::uint32_t length) {
  backend_->truncate(length);
  cut_page_.reset();
  if (length % kPageTokens != 0 && length / kPageTokens < chain_.pages().size())
    cut_page_ = chain_.pages()[length / kPageTokens];
  chain_.truncate(length);
  windows_.truncate(length);
  backlog_.truncate(length);
}

ResidentSet::Offer ResidentSet::offer(const ResidentSequence& sequence, const PromptView& prompt) {
  if (!sequence.is_open_to(prompt.partition)) return {};
  std::uint32_t most = common_prefix(sequence.chain_.tokens(), prompt.tokens);
  // Two pictures may begin with the same few tokens.
  for (const PlacedPicture& placed : prompt.pictures) {
    if (most > placed.start && most < std::min(placed.start + kKeyTokens, placed.end()))
      most = placed.start;
  }
  most = std::min(most, prompt.limit());
  return {most, sequence.windows_.last_position(most)};
}

std::uint32_t ResidentSet::longest(const PromptView& prompt) const {
  std::uint32_t most = 0;
  for (const ResidentSequence& sequence : sequences_)
    most = std::max(most, offer(sequence, prompt).usable);
  return most;
}

bool ResidentSet::holds(const Partition& partition, std::span<const Token> tokens) const {
  return std::ranges::any_of(sequences_, [&](const ResidentSequence& sequence) {
    return sequence.is_open_to(partition) && is_prefix(tokens, sequence.chain_.tokens()) &&
           sequence.windows_.last_position(tokens.size()) == tokens.size();
  });
}

ResidentSequence* ResidentSet::lease(const PromptView& prompt, const ConversationSummary* parent,
                                     std::shared_ptr<WriteStatus> write_status) {
  ResidentSequence* const sequence = find_or_fork(prompt, parent);
  if (sequence == nullptr) return nullptr;
  // Pages that the last turn failed to write have not gone missing.
  if (sequence->write_status_ && sequence->write_status_->fault) {
    sequence->backlog_.forget_stored_pages();
  }
  sequence->chain_.expect(prompt.pictures);
  sequence->is_cacheable_ = prompt.cacheable;
  sequence->write_status_ = std::move(write_status);
  return sequence;
}

ResidentSequence* ResidentSet::find_or_fork(const PromptView& prompt,
                                            const ConversationSummary* parent) {
  // A tier brings a window back sooner than the tokens before it. Without one, only they can.
  const auto worth = [this](Offer it) {
    return context_.store != nullptr ? std::pair(it.shared, it.usable)
                                     : std::pair(it.usable, it.shared);
  };
  Offer best;
  for (const ResidentSequence& sequence : sequences_)
    best = std::ranges::max(best, offer(sequence, prompt), {}, worth);
  const std::uint32_t length = best.shared;
  if (length == 0) {
    return &sequences_.emplace_back(context_.runner.create(),
                                    PageChain(context_.root, {}, {}, prompt.partition),
                                    WindowPages(context_.window()));
  }
  ResidentSequence* source = nullptr;
  for (ResidentSequence& sequence : sequences_) {
    const std::span<const Token> tokens = sequence.chain_.tokens();
    if (offer(sequence, prompt) != best) continue;
    const bool extended = is_prefix(tokens, prompt.tokens) ||
                          (parent != nullptr && sequence.summary_.get() == parent);
    if (extended && !sequence.is_leased_ && prompt.cacheable) return take_over(sequence, length);
    if (source == nullptr || source->is_leased_) source = &sequence;
  }
  return fork(*source, length);
}

/// The source does not count as used: what was useful in it lives on in the fork.
ResidentSequence* ResidentSet::fork(ResidentSequence& source, std::uint32_t length) {
  // Rather than have a pool grow for a copy of most of it, the source leaves its end to the tiers.
  const bool is_taken = !keep_to_soft_limit(length, &source) && !source.is_leased_ &&
                        source.is_written() && length > source.length() / 2;
  Outcome outcome = is_taken ? Outcome::nothing_left : Outcome::done;
  while (outcome == Outcome::done) {
    if (auto forked = source.backend_->fork(length)) {
      ResidentSequence& sequence =
          sequences_.emplace_back(std::move(forked), source.chain_, source.windows_);
      sequence.backlog_.set_stored_pages(source.backlog_.stored_pages(), false);
      sequence.truncate(length);
      return &sequence;
    }
    outcome = evict_one(&source, kForRunning);
    // A backend that copies for a fork may have found the other pool full.
    if (outcome == Outcome::nothing_left && source.is_leased_) outcome = free_window_pages();
  }
  if (source.is_leased_) note(outcome);
  if (outcome == Outcome::must_wait || source.is_leased_ || !write_back_.persist(source))
    return nullptr;
  source.summary_.reset();
  return take_over(source, length);
}

ResidentSequence* ResidentSet::take_over(ResidentSequence& source, std::uint32_t length) {
  set_leased(source, true);
  source.truncate(length);
  ++source.uses_;
  return &source;
}

bool ResidentSet::reserve(ResidentSequence& sequence, std::uint32_t count) {
  keep_to_soft_limit(count, nullptr);
  while (!sequence.backend_->reserve(count)) {
    if (!make_way()) return false;
  }
  return true;
}

/// Returns false if so many more tokens will pass it. There is room beyond it, so nothing waits for
/// this, or is lost by it. Shared pages count for each sequence, since a backend may copy them.
bool ResidentSet::keep_to_soft_limit(std::uint32_t more, const ResidentSequence* spared) {
  while (soft_tokens_ != CacheOptions::kUnlimited) {
    std::uint64_t wanted = more;
    for (const ResidentSequence& it : sequences_)
      wanted += context_.runner.capacity().in_grains(it.length());
    if (wanted <= soft_tokens_) break;
    std::vector<ResidentSequence*> victims = by_rank();
    if (victims.empty() && spared == nullptr) soft_tokens_ = wanted;
    std::erase_if(victims, [&](const auto* it) { return it == spared || !it->is_written(); });
    if (victims.empty() || !write_back_.persist(*victims.front())) return false;
    // Some more goes than must, or there would be an eviction for each page.
    const std::uint64_t going = wanted - soft_tokens_ + soft_tokens_ / 16;
    const std::uint64_t length = victims.front()->length();
    evict(*victims.front(), length - std::min(length, going), kForModesty);
  }
  return true;
}

bool ResidentSet::make_way() { return note(evict_one(nullptr, kForRunning)); }

/// Returns whether room was made. What a loan has taken comes back by itself.
bool ResidentSet::note(Outcome outcome) {
  PoolLoans* const loans = context_.runner.capacity().loans;
  if (outcome == Outcome::nothing_left && (loans == nullptr || !loans->was_lent()))
    is_exhausted_ = true;
  return outcome == Outcome::done;
}

bool ResidentSet::reserve_window(ResidentSequence& sequence, std::uint32_t count) {
  if (context_.window() == 0) return true;
  drop_spare(sequence, WindowPages::Keep::places, 0);
  return take_window_room([&] { return sequence.backend_->reserve_window(count); });
}

bool ResidentSet::import_window(ResidentSequence& sequence, std::uint32_t page, std::uint32_t count,
                                std::span<const std::byte> bytes) {
  const auto take = [&] {
    return sequence.backend_->import_window(page * kPageTokens, count, bytes);
  };
  if (!take_window_room(take)) return false;
  sequence.windows_.hold(page, page < sequence.length() / kPageTokens);
  return true;
}

template <class Take>
bool ResidentSet::take_window_room(Take take) {
  while (!take()) {
    if (!note(free_window_pages())) return false;
  }
  return true;
}

/// First go the pages that nobody wants. Then each finished sequence in turn gives up its places
/// and its window, and last the running ones their places. A store that keeps up is waited for. One
/// that does not must not stop every request that is longer than a window, so then all goes unsaved
/// but the window at a sequence's end.
ResidentSet::Outcome ResidentSet::free_window_pages() {
  using Keep = WindowPages::Keep;
  Store* const store = context_.store;
  const bool is_stuck =
      store != nullptr && store->progress(store->mark()).behind.size() == context_.tiers.size();
  bool must_wait = false;
  const auto frees = [&](ResidentSequence& sequence, Keep keep) {
    const Outcome outcome = drop_spare(sequence, keep, SIZE_MAX, is_stuck && keep != Keep::nothing);
    must_wait = must_wait || outcome == Outcome::must_wait;
    return outcome == Outcome::done;
  };
  const auto any_frees = [&](Keep keep) {
    return std::ranges::any_of(sequences_, [&](ResidentSequence& it) { return frees(it, keep); });
  };
  if (any_frees(Keep::places)) return Outcome::done;
  if (must_wait) return Outcome::must_wait;
  for (ResidentSequence* victim : by_rank()) {
    if (frees(*victim, Keep::window)) return Outcome::done;
    if (store == nullptr) return evict_one(nullptr, kForWindows);
    if (frees(*victim, Keep::nothing)) return Outcome::done;
  }
  if ((!must_wait || is_stuck) && any_frees(Keep::window)) return Outcome::done;
  return must_wait ? Outcome::must_wait : Outcome::nothing_left;
}

/// It has done something if it dropped any page.
ResidentSet::Outcome ResidentSet::drop_spare(ResidentSequence& sequence, WindowPages::Keep keep,
                                             std::size_t most_saved, bool even_unsaved) {
  Outcome outcome = Outcome::nothing_left;
  for (const std::uint32_t page : sequence.windows_.spare(keep)) {
    if (write_back_.save_window_page(sequence, page, most_saved) || even_unsaved) {
      sequence.backend_->drop_window(page * kPageTokens);
      sequence.windows_.drop(page);
      if (!sequence.is_leased_) window_tokens_.reset();
      outcome = Outcome::done;
    } else if (outcome != Outcome::done) {
      outcome = Outcome::must_wait;
    }
  }
  return outcome;
}

std::uint64_t ResidentSet::window_tokens() {
  if (window_tokens_) return *window_tokens_;
  std::set<Key> whole;
  std::uint64_t tails = 0;
  for (const ResidentSequence& sequence : sequences_) {
    if (sequence.is_leased_) continue;
    for (const auto& [page, is_saved] : sequence.windows_.held()) {
      if (sequence.windows_.holds_whole(page)) {
        whole.insert(sequence.chain_.pages()[page]);
      } else {
        tails += sequence.length() % kPageTokens;
      }
    }
  }
  return window_tokens_.emplace(whole.size() * kPageTokens + tails);
}

void ResidentSet::release(ResidentSequence& sequence) {
  if (sequence.length() == 0) return drop(sequence);
  sequence.windows_.set_goal({});
  const auto covers = [](const ResidentSequence& whole, const ResidentSequence& part) {
    return whole.windows_.last_position(part.length()) >=
           part.windows_.last_position(part.length());
  };
  std::vector<ResidentSequence*> shorter;
  bool covered = false;
  for (ResidentSequence& other : sequences_) {
    if (other.is_leased_ || other.chain_.partition() != sequence.chain_.partition()) continue;
    if (is_prefix(other.chain_.tokens(), sequence.chain_.tokens())) {
      if (covers(sequence, other)) shorter.push_back(&other);
    } else if (is_prefix(sequence.chain_.tokens(), other.chain_.tokens())) {
      const bool owes = sequence.backlog_.due_at() != kNever && context_.store != nullptr;
      covered = covered || (!owes && covers(other, sequence));
      other.last_used_ = context_.stamp();
    }
  }
  if (covered) return drop(sequence);
  for (ResidentSequence* other : shorter) {
    // Their tokens are all in this one, and so is what they owe the tiers.
    sequence.backlog_.merge(other->backlog_);
    if (!sequence.summary_) sequence.summary_ = other->summary_;
    drop(*other);
  }
  sequence.last_used_ = context_.stamp();
  set_leased(sequence, false);
}

void ResidentSet::drop(ResidentSequence& sequence) {
  set_leased(sequence, true);
  sequences_.remove_if([&](const ResidentSequence& other) { return &other == &sequence; });
}

bool ResidentSet::trim() {
  const CacheOptions& options = context_.options;
  while (finished_ > options.resident_sequences || tokens() > options.resident_tokens) {
    ResidentSequence& victim = *by_rank().front();
    if (!write_back_.persist(victim)) return false;
    // A conversation that is too large alone keeps its start, and needs only the rest restored.
    const bool alone = finished_ == 1 && options.resident_sequences > 0;
    evict(victim, alone ? options.resident_tokens : 0,
          finished_ > options.resident_sequences ? "there were too many resident conversations"
                                                 : "memory.cache was full");
  }
  return make_room_to_lend();
}

double ResidentSet::expire(double time) {
  double earliest = kNever;
  for (auto next = sequences_.begin(); next != sequences_.end();) {
    ResidentSequence& sequence = *next++;
    if (sequence.is_leased_) continue;
    if (sequence.last_used_ < time) {
      drop(sequence);
    } else {
      earliest = std::min(earliest, sequence.last_used_);
    }
  }
  return earliest;
}

/// Nothing goes for a loan that running requests leave no room for anyway.
bool ResidentSet::make_room_to_lend() {
  const Capacity& capacity = context_.runner.capacity();
  while (capacity.loans != nullptr) {
    std::uint64_t needed = capacity.loans->unmet_want();
    if (needed == 0) break;
    for (const ResidentSequence& sequence : sequences_) {
      if (sequence.is_leased_) needed += capacity.in_grains(sequence.length());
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
      evict(*victim, 0, cause);
      return Outcome::done;
    }
    result = Outcome::must_wait;
  }
  return result;
}

/// Keeps the whole pages among the first `staying` tokens of a sequence that has been persisted.
void ResidentSet::evict(ResidentSequence& victim, std::uint32_t staying, const char* cause) {
  staying = page_start(staying);
  evictions_.push_back({victim.length() - staying, cause, victim.chain_.partition().owner()});
  if (staying == 0) return drop(victim);
  set_leased(victim, true);
  try {
    victim.truncate(staying);
    set_leased(victim, false);
  } catch (const std::exception&) {
    drop(victim);  // The store has all that it will get of it.
  }
}

std::vector<ResidentSequence*> ResidentSet::by_rank() {
  std::multimap<double, ResidentSequence*> ranked;
  for (ResidentSequence& sequence : sequences_) {
    if (sequence.is_leased_) continue;
    const std::uint32_t length = sequence.length();
    ranked.emplace(context_.rank({sizeof(reprise_cache_item), REPRISE_ITEM_PAGE, length, length,
                                  sequence.uses_, context_.bytes_of(length), sequence.last_used_}),
                   &sequence);
  }
  std::vector<ResidentSequence*> order;
  order.reserve(ranked.size());
  for (const auto& [rank, sequence] : ranked) order.push_back(sequence);
  return order;
}

/// Keeps the totals of the finished sequences, whose chains do not change.
void ResidentSet::set_leased(ResidentSequence& sequence, bool leased) {
  if (std::exchange(sequence.is_leased_, leased) == leased) return;
  const std::int64_t sign = leased ? -1 : 1;
  finished_ += sign;
  window_tokens_.reset();
  tail_tokens_ += sign * (sequence.length() % kPageTokens);
  for (const Key& page : sequence.chain_.pages()) {
    if ((pages_[page] += sign) == 0) pages_.erase(page);
  }
}

}  // namespace reprise::cache
