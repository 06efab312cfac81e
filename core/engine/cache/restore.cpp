#include "core/engine/cache/restore.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace reprise::cache {
namespace {

/// How long one call may keep the engine from its other requests, and from a cancel.
constexpr auto kSlice = std::chrono::milliseconds(10);
constexpr std::size_t kReadAheadBlobs = 512;

}  // namespace

Restore::Restore(Context& context, ResidentSet& resident_set, ResidentSequence& entry,
                 const PageChain& prompt, std::map<std::uint32_t, Payload> states,
                 Search::Question question, double patience)
    : context_(context),
      resident_set_(resident_set),
      entry_(entry),
      prompt_(prompt),
      states_(std::move(states)),
      question_(std::move(question)),
      believed_(entry.stored),
      patience_(patience) {
  for (const auto& [position, payload] : states_) question_.states.push_back(position);
  search(question_.limit);
}

bool Restore::advance(bool may_wait) {
  const auto now = std::chrono::steady_clock::now();
  const auto until = may_wait ? now + kSlice : now;
  do {
    if (search_) {
      std::optional<Search::Answer> found = answer(until);
      if (!found) return false;
      plan(std::move(*found));
    }
    if (wanted_.empty()) return finish();
    read_ahead();
    if (fetching_.front().wait_until(until) == std::future_status::timeout) return false;
    waiting_since_ = context_.now();
    const Wanted wanted = wanted_.front();
    const std::shared_future<Fetched> fetched = fetching_.front();
    if (!take(wanted, fetched.get())) return false;
  } while (std::chrono::steady_clock::now() < now + kSlice);
  return false;
}

void Restore::search(std::uint32_t limit) {
  wanted_.clear();
  fetching_.clear();
  question_.resident = entry_.chain.length();
  question_.limit = limit;
  waiting_since_ = context_.now();
  search_ = std::make_unique<Search>(context_, prompt_, question_);
}

/// Ends the search, unless it must wait longer.
std::optional<Search::Answer> Restore::answer(std::chrono::steady_clock::time_point until) {
  std::future<Search::Answer>& coming = search_->answer();
  const bool goes_on = std::max(silence(), context_.search_seconds.load()) > patience_;
  if (coming.wait_until(goes_on ? decltype(until)() : until) != std::future_status::timeout) {
    patience_ = kNever;
    return std::exchange(search_, nullptr)->answer().get();
  }
  if (!goes_on) return {};
  if (silence() > patience_) context_.search_seconds = kNever;
  result_.late = std::move(search_);
  std::vector<bool> stored = believed_;
  stored.resize(prompt_.pages().size());
  return Search::by_pages(context_, question_, std::move(stored));
}

void Restore::plan(Search::Answer answer) {
  if (!std::exchange(question_.records, {}).empty()) {
    result_.records = std::move(answer.records);
    result_.record_loss = std::move(answer.record_loss);
  }
  note_lost_pages(answer.stored);
  believed_ = std::move(answer.stored);
  result_.reach = answer.reach;
  const std::uint32_t end = result_.position = answer.position;
  for (std::uint32_t at = page_start(entry_.chain.length()); at < page_start(end);
       at += kPageTokens) {
    wanted_.push_back({prompt_.pages()[at / kPageTokens], at, at + kPageTokens});
  }
  if (answer.fetch_point) wanted_.push_back({prompt_.point(end), page_start(end), end, true});
}

/// No token is read again for these, so no miss would tell of them.
void Restore::note_lost_pages(const std::vector<bool>& stored) {
  if (context_.store == nullptr || !question_.touch) return;
  if (result_.fault.kind != Loss::Kind::unknown) return;
  for (std::size_t page = 0; page < std::min(believed_.size(), stored.size()); ++page) {
    if (!believed_[page] || stored[page]) continue;
    const std::string why = context_.store->loss(prompt_.pages()[page]).detail;
    result_.warnings.push_back(fmt::format(
        "the tiers no longer had this conversation's pages, which are written again: {}",
        why.empty() ? "they had been deleted" : why));
    return;
  }
}

void Restore::read_ahead() {
  const std::size_t page = std::max<std::size_t>(context_.bytes_of(kPageTokens), 1);
  const std::size_t most =
      std::clamp<std::size_t>(context_.options.read_ahead_bytes / page, 2, kReadAheadBlobs);
  // Many at once cost a distant tier no more round trips than one.
  if (fetching_.size() > most / 2) return;
  const auto fetch = [&](bool is_point, std::size_t likely_bytes) {
    std::vector<Key> keys;
    for (std::size_t at = fetching_.size();
         at < std::min(most, wanted_.size()) && wanted_[at].is_point == is_point; ++at) {
      keys.push_back(wanted_[at].key);
    }
    for (std::future<Fetched>& fetched : context_.store->fetch_each(keys, likely_bytes)) {
      fetching_.push_back(fetched.share());
    }
  };
  fetch(false, context_.bytes_of(kPageTokens) + context_.drafter_bytes(kPageTokens, false));
  const std::uint32_t end = wanted_.back().end;
  fetch(true, context_.point_bytes(end) + context_.drafter_bytes(end % kPageTokens, true));
}

/// False if it must wait for room.
bool Restore::take(const Wanted& wanted, const Fetched& fetched) {
  if (!fetched.payload) {
    fall_back(wanted, fetched.loss);
    return true;
  }
  const std::size_t size =
      wanted.is_point ? context_.point_bytes(wanted.end) : context_.bytes_of(kPageTokens);
  // What follows the model's own bytes can only be a drafter's drafter state, which starts with a
  // key.
  if (fetched.payload->size != size && fetched.payload->size < size + sizeof(Key)) {
    context_.store->remove(wanted.key);
    fall_back(wanted,
              {Loss::Kind::damaged, fmt::format("the {} tier gave {} bytes for a blob of {}",
                                                fetched.tier, fetched.payload->size, size)});
    return true;
  }
  if (wanted.is_point) {
    result_.point = fetched.payload;
  } else {
    if (!make_room(wanted.start, wanted.end)) return false;
    import(wanted.start, wanted.end, BlobParts(context_, *fetched.payload, kPageTokens, false));
    entry_.stored.resize(wanted.start / kPageTokens);
    entry_.stored.push_back(true);
  }
  sources_.try_emplace(fetched.level, fetched.tier, wanted.start);
  const Loss::Kind faster = fetched.loss.kind;
  if ((faster == Loss::Kind::damaged || faster == Loss::Kind::tier_failed) &&
      result_.warnings.empty()) {
    result_.warnings.push_back(
        fmt::format("{}; the {} tier had a sound copy", fetched.loss.detail, fetched.tier));
  }
  wanted_.pop_front();
  fetching_.pop_front();
  return true;
}

void Restore::fall_back(const Wanted& wanted, Loss loss) {
  if (loss.kind == Loss::Kind::unknown) {
    loss = {Loss::Kind::evicted, "it was deleted while the conversation was being restored"};
  }
  if (loss.kind == Loss::Kind::damaged) first_damage_ = wanted.start / kPageTokens;
  if (result_.fault.kind == Loss::Kind::unknown) {
    result_.fault = {
        loss.kind, fmt::format("the {} that ends at token {} could not be used: {}",
                               wanted.is_point ? "resume point" : "page", wanted.end, loss.detail)};
  }
  search(wanted.end - 1);
}

/// Leaves the entry at `start`, with room up to `end`.
bool Restore::make_room(std::uint32_t start, std::uint32_t end) {
  if (entry_.chain.length() > start) entry_.truncate(start);
  return resident_set_.reserve(entry_, end - start);
}

void Restore::import(std::uint32_t start, std::uint32_t end, const BlobParts& run) {
  const std::uint32_t count = end - start;
  entry_.sequence->import_tokens(count, run.tokens);
  if (DrafterState* drafter_state = entry_.sequence->drafter_state())
    drafter_state->import_drafter_tokens(count, run.drafter_tokens);
  entry_.chain.append(prompt_.tokens().subspan(start, count));
}

bool Restore::finish() {
  const std::uint32_t end = result_.position;
  const std::uint32_t start = page_start(end);
  const auto point = [&] {
    return BlobParts(context_, result_.point ? *result_.point : states_.at(end), end - start, true);
  };
  if (entry_.chain.length() < end) {
    if (!make_room(start, end)) return false;
    import(start, end, point());
  } else if (entry_.chain.length() > end) {
    entry_.truncate(end);
  }
  if (context_.hybrid() && end > 0) {
    entry_.sequence->import_state(point().state);
    if (DrafterState* drafter_state = entry_.sequence->drafter_state())
      drafter_state->import_drafter_recurrent(point().drafter_recurrent);
  }

  entry_.stored = std::move(believed_);
  entry_.stored_run = 0;
  entry_.suspect = first_damage_.has_value();
  // What harmed one blob may have harmed the later ones, which only a read would show.
  if (first_damage_) entry_.stored.resize(std::max(*first_damage_, end / kPageTokens));

  if (end > 0) result_.source = "resident";
  for (const auto& [level, source] : sources_) {
    if (source.second < end || result_.point) result_.source = source.first;
  }
  return true;
}

}  // namespace reprise::cache
