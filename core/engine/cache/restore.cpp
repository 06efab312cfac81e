#include "core/engine/cache/restore.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "core/lib/base/error.hpp"

namespace reprise::cache {
namespace {

constexpr std::uint32_t kMostPointsAsked = 8192;
constexpr std::size_t kLikelySummaryBytes = 512 << 10;

/// A resume point brings its own tokens, up to the end of the page after those within reach.
std::uint32_t furthest_point(std::uint32_t reach, std::uint32_t limit) {
  return std::min(limit, page_start(reach) + kPageTokens - 1);
}

/// How long one call may keep the engine from its other requests, and from a cancel.
constexpr auto kSlice = std::chrono::milliseconds(10);
constexpr std::size_t kReadAheadBlobs = 512;

}  // namespace

struct Search::Task {
  Answer run() const {
    Store& store = *context.store;
    const std::span<const Key> pages = prompt.pages();
    // Resident pages are asked about too, so that what a tier has lost is written again.
    std::vector<Key> keys(pages.begin(), pages.end());
    if (context.window() > 0) std::ranges::transform(pages, std::back_inserter(keys), window_key);
    const std::vector<bool> found = store.contains(keys);
    const auto windows = found.begin() + static_cast<std::ptrdiff_t>(pages.size());
    Answer answer = by_pages(context, query, {found.begin(), windows}, {windows, found.end()});
    reach_into_cut_page(answer);
    const std::uint32_t point = last_point(answer);
    if (point > answer.position) answer.tail.reset();
    answer.fetch_point = point > answer.position;
    answer.position = point;
    if (query.user && point > 0) {
      std::vector<Key> used(pages.begin(), pages.begin() + point / kPageTokens);
      for (std::uint32_t page = query.windows.first_seen(point); page < point / kPageTokens; ++page)
        used.push_back(window_key(pages[page]));
      used.push_back(prompt.point(point));
      store.touch(used, *query.user);
    }
    for (const Key& key : query.summaries) {
      if (interest.expired()) break;
      for (const Fetched& copy : store.fetch_copies(key, kLikelySummaryBytes))
        add_summaries(copy, answer);
    }
    return answer;
  }

  /// So an edit resumes at the first token that differs, as it does without a window.
  void reach_into_cut_page(Answer& answer) const {
    if (!query.cut_page || context.hybrid() || answer.reach != query.resident ||
        answer.position == answer.reach || query.windows.gap(answer.reach, answer.stored_windows)) {
      return;
    }
    const Key key = window_key(*query.cut_page);
    if (!context.store->contains({&key, 1})[0]) return;
    answer.position = answer.reach;
    answer.tail = key;
  }

  /// A point's key depends on its position, so each is tried: a page's worth at first, where the
  /// point usually is, and then more and more at once.
  std::uint32_t last_point(const Answer& answer) const {
    const std::uint32_t above = answer.position;
    std::uint32_t up_to = furthest_point(answer.reach, query.limit);
    for (std::uint32_t most = kPageTokens; up_to > above && !interest.expired();
         most = std::min(4 * most, kMostPointsAsked)) {
      std::vector<std::uint32_t> positions;
      std::vector<Key> keys;
      for (; up_to > above && keys.size() < most; --up_to) {
        if (query.windows.gap(up_to, answer.stored_windows)) continue;
        positions.push_back(up_to);
        keys.push_back(prompt.point(up_to));
      }
      if (keys.empty()) break;
      const std::vector<bool> found = context.store->contains(keys);
      const auto first = std::find(found.begin(), found.end(), true);
      if (first != found.end()) return positions[first - found.begin()];
    }
    return above;
  }

  void add_summaries(const Fetched& copy, Answer& answer) const {
    Loss loss = copy.loss;
    try {
      if (copy.payload) {
        std::ranges::move(parse_summaries(copy.payload->bytes(), query.outline.get()),
                          std::back_inserter(answer.summaries));
      }
    } catch (const Error& error) {
      loss = {Loss::Kind::damaged, error.what()};
    }
    if (answer.summary_loss.kind == Loss::Kind::unknown) answer.summary_loss = std::move(loss);
  }

  Context& context;
  const PageChain prompt;
  const Query query;
  const std::weak_ptr<void> interest;
  std::promise<Answer> result;
};

Search::Search(Context& context, const PageChain& prompt, Query query)
    : interest_(std::make_shared<char>()) {
  if (context.store == nullptr) {
    std::promise<Answer> result;
    result.set_value(by_pages(context, query, std::vector<bool>(prompt.pages().size())));
    answer_ = result.get_future();
    return;
  }
  task_ = std::make_shared<Task>(Task{context, prompt, std::move(query), interest_});
  answer_ = task_->result.get_future();
  // While a tier hangs, the searches that were given up pile up here, so they hold no prompt.
  context.searches.post([waiting = std::weak_ptr(task_)] {
    const std::shared_ptr<Task> task = waiting.lock();
    if (!task) return;
    try {
      const auto start = std::chrono::steady_clock::now();
      Answer answer = task->run();
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      if (taken.count() < task->context.search_seconds)
        task->context.search_seconds = taken.count();
      ++task->context.searches_answered;
      task->result.set_value(std::move(answer));
    } catch (const std::exception&) {
      task->result.set_exception(std::current_exception());
    }
  });
}

Search::Answer Search::by_pages(const Context& context, const Query& query,
                                std::vector<bool> stored, WindowPages::Stored stored_windows) {
  Answer answer{.stored = std::move(stored), .stored_windows = std::move(stored_windows)};
  std::uint32_t count = std::min(query.resident, query.limit) / kPageTokens;
  while (count < query.limit / kPageTokens && answer.stored[count]) ++count;
  answer.reach = std::min(query.limit, std::max(query.resident, count * kPageTokens));
  if (!context.hybrid())
    answer.position = query.windows.last_position(answer.reach, answer.stored_windows);
  for (const std::uint32_t point : query.resident_points) {
    if (point <= furthest_point(answer.reach, query.limit) &&
        !query.windows.gap(point, answer.stored_windows))
      answer.position = point;
  }
  return answer;
}

Restore::Restore(Context& context, ResidentSet& resident_set, ResidentSequence& sequence,
                 const PageChain& prompt, std::map<std::uint32_t, Payload> resident_points,
                 Search::Query query, double timeout)
    : context_(context),
      resident_set_(resident_set),
      sequence_(sequence),
      prompt_(prompt),
      resident_points_(std::move(resident_points)),
      query_(std::move(query)),
      stored_pages_(sequence.backlog().stored_pages()),
      timeout_(timeout) {
  for (const auto& [position, payload] : resident_points_)
    query_.resident_points.push_back(position);
  WindowPages& windows = sequence.windows();
  const std::uint32_t usable = windows.last_position(sequence.length());
  windows.set_goal(usable);
  windows.add_place(usable);
  if (usable < page_start(sequence.length())) timeout_ = kNever;
  start_search(query_.limit);
}

bool Restore::advance(bool may_wait) {
  const auto now = std::chrono::steady_clock::now();
  const auto until = may_wait ? now + kSlice : now;
  do {
    if (search_) {
      std::optional<Search::Answer> found = await_answer(until);
      if (!found) return false;
      plan(std::move(*found));
      if (search_) continue;
    }
    if (wanted_.empty()) return finish();
    read_ahead();
    if (fetching_.front().wait_until(until) == std::future_status::timeout) return false;
    waiting_since_ = context_.now();
    const Wanted wanted = wanted_.front();
    const std::shared_future<Fetched> fetched = fetching_.front();
    if (!import_blob(wanted, fetched.get())) return false;
  } while (std::chrono::steady_clock::now() < now + kSlice);
  return false;
}

void Restore::start_search(std::uint32_t limit) {
  wanted_.clear();
  fetching_.clear();
  query_.resident = sequence_.length();
  query_.windows = sequence_.windows();
  query_.cut_page = sequence_.cut_page();
  query_.limit = limit;
  waiting_since_ = context_.now();
  search_ = std::make_unique<Search>(context_, prompt_, query_);
}

/// Ends the search, unless it must wait longer.
std::optional<Search::Answer> Restore::await_answer(std::chrono::steady_clock::time_point until) {
  std::future<Search::Answer>& coming = search_->answer();
  const bool goes_on = std::max(stalled_seconds(), context_.search_seconds.load()) > timeout_;
  if (coming.wait_until(goes_on ? decltype(until)() : until) != std::future_status::timeout) {
    timeout_ = kNever;
    return std::exchange(search_, nullptr)->answer().get();
  }
  if (!goes_on) return {};
  if (stalled_seconds() > timeout_) context_.search_seconds = kNever;
  result_.late = std::move(search_);
  std::vector<bool> stored = stored_pages_;
  stored.resize(prompt_.pages().size());
  return Search::by_pages(context_, query_, std::move(stored));
}

void Restore::plan(Search::Answer answer) {
  if (!std::exchange(query_.summaries, {}).empty()) {
    result_.summaries = std::move(answer.summaries);
    result_.summary_loss = std::move(answer.summary_loss);
  }
  WindowPages& windows = sequence_.windows();
  // Another request may have taken the room of window pages on which the answer counts.
  if (windows.held().size() != query_.windows.held().size()) return start_search(query_.limit);
  if (!answer.stored_windows.empty()) windows.set_stored(answer.stored_windows);
  result_.window_gap = windows.gap(answer.reach, answer.stored_windows);
  windows.set_goal(answer.position);
  note_lost_pages(answer.stored);
  stored_pages_ = std::move(answer.stored);
  result_.reach = answer.reach;
  const std::uint32_t end = result_.position = answer.position;
  for (std::uint32_t at = page_start(sequence_.length()); at < page_start(end); at += kPageTokens) {
    wanted_.push_back({prompt_.pages()[at / kPageTokens], at, at + kPageTokens});
  }
  for (std::uint32_t page = windows.first_seen(end); page < end / kPageTokens; ++page) {
    if (windows.holds_whole(page)) continue;
    wanted_.push_back({window_key(prompt_.pages()[page]), page * kPageTokens,
                       (page + 1) * kPageTokens, Wanted::Kind::window_page});
  }
  if (answer.tail)
    wanted_.push_back({*answer.tail, page_start(end), end, Wanted::Kind::window_page});
  if (answer.fetch_point)
    wanted_.push_back({prompt_.point(end), page_start(end), end, Wanted::Kind::point});
}

/// No token is read again for these, so no miss would tell of them.
void Restore::note_lost_pages(const std::vector<bool>& stored) {
  if (context_.store == nullptr || !query_.user) return;
  if (result_.fault.kind != Loss::Kind::unknown) return;
  for (std::size_t page = 0; page < std::min(stored_pages_.size(), stored.size()); ++page) {
    if (!stored_pages_[page] || stored[page]) continue;
    const std::string why = context_.store->loss(prompt_.pages()[page]).detail;
    result_.warnings.push_back(fmt::format(
        "the tiers no longer had this conversation's pages, which are written again: {}",
        why.empty() ? "they had been deleted" : why));
    return;
  }
}

/// That is without a drafter's part.
std::size_t Restore::size_of(Wanted::Kind kind, std::uint32_t end) const {
  if (kind == Wanted::Kind::point) return context_.point_bytes(end);
  return kind == Wanted::Kind::page ? context_.bytes_of(kPageTokens)
                                    : context_.window_bytes_of(kPageTokens);
}

void Restore::read_ahead() {
  using Kind = Wanted::Kind;
  // Window pages may be many times as large, so they are counted only once the others are in.
  const bool has_pages = wanted_.front().kind == Kind::page;
  const std::size_t page = std::max<std::size_t>(
      context_.bytes_of(kPageTokens) + context_.window_bytes_of(has_pages ? 0 : kPageTokens), 1);
  const std::size_t most =
      std::clamp<std::size_t>(context_.options.read_ahead_bytes / page, 2, kReadAheadBlobs);
  // Many at once cost a distant tier no more round trips than one.
  if (fetching_.size() > most / 2) return;
  const auto fetch = [&](Kind kind, std::size_t drafter_bytes) {
    std::vector<Key> keys;
    for (std::size_t at = fetching_.size();
         at < std::min(most, wanted_.size()) && wanted_[at].kind == kind; ++at) {
      keys.push_back(wanted_[at].key);
    }
    const std::size_t likely_bytes = size_of(kind, wanted_.back().end) + drafter_bytes;
    for (std::future<Fetched>& fetched : context_.store->fetch_each(keys, likely_bytes)) {
      fetching_.push_back(fetched.share());
    }
  };
  fetch(Kind::page, context_.drafter_bytes(kPageTokens, false));
  if (context_.window() > 0) {
    if (has_pages) return;
    fetch(Kind::window_page, 0);
  }
  fetch(Kind::point, context_.drafter_bytes(wanted_.back().end % kPageTokens, true));
}

/// Returns false if it must wait for room.
bool Restore::import_blob(const Wanted& wanted, const Fetched& fetched) {
  if (!fetched.payload) {
    fall_back(wanted, fetched.loss);
    return true;
  }
  if (!has_arrived(wanted, *fetched.payload)) return true;
  const std::size_t size = size_of(wanted.kind, wanted.end);
  // What follows the model's own bytes can only be a drafter's state, which starts with a key.
  if (fetched.payload->size != size && fetched.payload->size < size + sizeof(Key)) {
    context_.store->remove(wanted.key);
    fall_back(wanted,
              {Loss::Kind::damaged, fmt::format("the {} tier gave {} bytes for a blob of {}",
                                                fetched.tier, fetched.payload->size, size)});
    return true;
  }
  if (wanted.kind == Wanted::Kind::point) {
    result_.point = fetched.payload;
  } else if (wanted.kind == Wanted::Kind::window_page) {
    if (!resident_set_.import_window(sequence_, wanted.start / kPageTokens, kPageTokens,
                                     fetched.payload->bytes().first(size))) {
      return false;
    }
  } else {
    if (!make_room(wanted.start, wanted.end)) return false;
    import_tokens(wanted.start, wanted.end,
                  BlobParts(context_, *fetched.payload, kPageTokens, false));
    sequence_.backlog().note_restored(wanted.start / kPageTokens);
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

/// Waits for a blob that is still leaving a device, and falls back if that fails.
bool Restore::has_arrived(const Wanted& wanted, const Payload& payload) {
  const std::string fault = payload.fault();
  if (!fault.empty()) fall_back(wanted, {Loss::Kind::tier_failed, fault});
  return fault.empty();
}

void Restore::fall_back(const Wanted& wanted, Loss loss) {
  if (loss.kind == Loss::Kind::unknown) {
    loss = {Loss::Kind::evicted, "it was deleted while the conversation was being restored"};
  }
  if (loss.kind == Loss::Kind::damaged) first_damage_ = wanted.start / kPageTokens;
  if (result_.fault.kind == Loss::Kind::unknown) {
    constexpr std::array kNames = {"page", "window page", "resume point"};
    result_.fault = {loss.kind, fmt::format("the {} that ends at token {} could not be used: {}",
                                            kNames.at(static_cast<std::size_t>(wanted.kind)),
                                            wanted.end, loss.detail)};
  }
  start_search(wanted.end - 1);
}

/// Leaves the sequence at `start`, with room up to `end`.
bool Restore::make_room(std::uint32_t start, std::uint32_t end) {
  if (sequence_.length() > start) sequence_.truncate(start);
  return resident_set_.reserve(sequence_, end - start);
}

void Restore::import_tokens(std::uint32_t start, std::uint32_t end, const BlobParts& run) {
  const std::uint32_t count = end - start;
  sequence_.backend().import_tokens(count, run.tokens);
  if (DrafterState* drafter_state = sequence_.backend().drafter_state())
    drafter_state->import_drafter_tokens(count, run.drafter_tokens);
  sequence_.append(prompt_.tokens().subspan(start, count), false);
}

bool Restore::finish() {
  const std::uint32_t end = result_.position;
  const std::uint32_t start = page_start(end);
  if (!result_.point && resident_points_.contains(end) &&
      !has_arrived({{}, start, end, Wanted::Kind::point}, resident_points_.at(end))) {
    return false;
  }
  const auto point = [&] {
    return BlobParts(context_, result_.point ? *result_.point : resident_points_.at(end),
                     end - start, true);
  };
  if (sequence_.length() < end || !sequence_.windows().holds_tail(end)) {
    if (!make_room(start, end)) return false;
    import_tokens(start, end, point());
    if (context_.window() > 0 &&
        !resident_set_.import_window(sequence_, start / kPageTokens, end - start, point().window)) {
      return false;
    }
  } else if (sequence_.length() > end) {
    sequence_.truncate(end);
  }
  if (context_.hybrid() && end > 0) {
    sequence_.backend().import_state(point().state);
    if (DrafterState* drafter_state = sequence_.backend().drafter_state())
      drafter_state->import_drafter_recurrent(point().drafter_recurrent);
  }

  sequence_.windows().set_goal({});

  // What harmed one blob may have harmed the later ones, which only a read would show.
  if (first_damage_) stored_pages_.resize(std::max(*first_damage_, end / kPageTokens));
  sequence_.backlog().set_stored_pages(std::move(stored_pages_), first_damage_.has_value());

  if (end > 0) result_.source = "resident";
  for (const auto& [level, source] : sources_) {
    if (source.second < end || result_.point) result_.source = source.first;
  }
  return true;
}

}  // namespace reprise::cache
