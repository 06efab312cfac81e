#include "core/chat/roster/roster.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <utility>

#include "core/lib/base/log.hpp"
#include "core/lib/base/platform.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {
using namespace std::chrono_literals;

/// Nothing signals that a client has hung up.
constexpr auto kHangUpPoll = 50ms;
constexpr auto kSuspectTime = 60s;
constexpr auto kLongestSleep = 1h;

double in_seconds(TurnClock::duration time) { return std::chrono::duration<double>(time).count(); }

/// Releases a lock for as long as it lives.
class Unlocked {
 public:
  explicit Unlocked(std::unique_lock<std::mutex>& lock) : lock_(lock) { lock_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { lock_.lock(); }

 private:
  std::unique_lock<std::mutex>& lock_;
};

class OnlySource final : public ModelSource {
 public:
  OnlySource(ModelCard card, std::shared_ptr<LoadedModel> model)
      : card_(std::move(card)), model_(std::move(model)) {
    card_.info = model_->model();
  }

  ModelCard card() const override { return card_; }
  ModelSize size() const override { return {}; }
  void prepare() override {}
  std::shared_ptr<LoadedModel> load(const Room& /*share*/) override { return std::move(model_); }

 private:
  ModelCard card_;
  std::shared_ptr<LoadedModel> model_;
};

/// "*" in the pattern stands for any text, and all else for itself.
bool matches_pattern(std::string_view pattern, std::string_view name) {
  std::string escaped;
  for (const char letter : pattern) escaped.append(letter == '*' ? "" : "\\").push_back(letter);
  return name.find('\0') == name.npos &&
         fnmatch(escaped.c_str(), std::string(name).c_str(), 0) == 0;
}

}  // namespace

Roster::Roster(std::vector<Member> members, Options options) : options_(std::move(options)) {
  for (Member& member : members) {
    ModelCard card = member.source->card();
    if (std::ranges::count(entries_, card.info.name, &Entry::name) > 0) {
      throw Error(fmt::format("two models are named {}; give each a table [models.NAME] of its own",
                              quote(card.info.name)));
    }
    Entry& entry = entries_.emplace_back();
    entry.name = card.info.name;
    entry.aliases = card.aliases;
    entry.card = std::move(card);
    entry.standing.size = member.source->size();
    entry.source = std::move(member.source);
    if (!member.error.empty()) fail(entry, member.error);
  }
  if (!options_.commons) return;
  for (const Account& it : options_.commons->accounts) room_.bytes[it.device] = it.spare();
}

std::optional<std::size_t> Roster::find(std::string_view name) const {
  const auto named = std::ranges::find(entries_, name, &Entry::name);
  if (named != entries_.end()) return named - entries_.begin();
  std::optional<std::size_t> best;
  std::size_t most_letters = 0;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    for (const std::string& alias : entries_[index].aliases) {
      if (alias == name) return index;
      const std::size_t letters = alias.size() - std::ranges::count(alias, '*');
      if ((best && letters <= most_letters) || !matches_pattern(alias, name)) continue;
      best = index;
      most_letters = letters;
    }
  }
  return best;
}

Roster::Use Roster::lend(Entry& entry) {
  return {entry.model.get(), [this, &entry](LoadedModel* /*model*/) {
            const std::lock_guard lock(mutex_);
            --entry.standing.active;
            entry.standing.last_used = TurnClock::now();
            changed_.notify_all();
          }};
}

Roster::Use Roster::use(std::size_t index, const CancelFlag& hung_up, double& waited) {
  Lock lock(mutex_);
  Entry& entry = entries_[index];
  if (closed_) throw RosterClosed();
  if (entry.state == State::loaded && !entry.standing.closed) {
    ++entry.standing.active;
    entry.standing.last_used = TurnClock::now();
    return lend(entry);
  }
  if (entry.waiters.size() >= options_.most_waiting) {
    throw QueueFull(fmt::format(
        "the queue is full, with {} requests waiting for {} to load; try again later, or raise "
        "server.queue",
        entry.waiters.size(), quote(entry.name)));
  }
  Waiter waiter{TurnClock::now()};
  entry.waiters.push_back(&waiter);
  changed_.notify_all();
  while (!waiter.is_answered && !closed_ && !(hung_up && *hung_up)) {
    changed_.wait_for(lock, kHangUpPoll);
  }
  waited += in_seconds(TurnClock::now() - waiter.since);
  if (!waiter.is_answered) {
    entry.waiters.remove(&waiter);
    changed_.notify_all();
    if (closed_) throw RosterClosed();
    throw HungUp();
  }
  if (!waiter.failure.empty()) throw LoadFailed(waiter.failure);
  return lend(entry);
}

Roster::Use Roster::peek(std::size_t index) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[index];
  if (closed_ || entry.state != State::loaded) return nullptr;
  ++entry.peeks;
  return {entry.model.get(), [this, &entry](LoadedModel* /*model*/) {
            const std::lock_guard relock(mutex_);
            if (--entry.peeks == 0 && entry.state != State::loaded) changed_.notify_all();
          }};
}

std::vector<Roster::Status> Roster::status() const {
  const std::lock_guard lock(mutex_);
  std::vector<Status> all;
  all.reserve(entries_.size());
  for (const Entry& it : entries_) {
    const Standing& standing = it.standing;
    std::vector<Account> accounts;
    if (it.model) accounts = it.model->memory().ledger->accounts();
    Room bytes = it.model ? Room::totals(accounts) : standing.held.value_or(standing.size.need);
    if (!it.model && options_.commons) accounts = options_.commons->accounts;
    for (const Account& account : accounts) {
      if (account.shares_host) bytes.bytes.erase(account.device);
    }
    all.push_back({it.card, it.state, it.error, bytes.sum(), standing.active, it.waiters.size(),
                   it.loads, in_seconds(standing.load_time), standing.last_used});
  }
  return all;
}

std::vector<Account> Roster::accounts() const {
  const std::lock_guard lock(mutex_);
  if (!options_.commons) return entries_.front().model->memory().ledger->accounts();
  std::vector<Account> all = options_.commons->accounts;
  for (const Entry& entry : entries_) {
    if (!entry.model) continue;
    for (const Account& own : entry.model->memory().ledger->accounts()) {
      auto whole = std::ranges::find(all, own.device, &Account::device);
      if (whole == all.end())
        whole = all.insert(
            whole, {.device = own.device, .limit = own.limit, .shares_host = own.shares_host});
      for (const Term& term : own.terms) whole->terms.emplace_back(term).model = entry.name;
    }
  }
  return all;
}

void Roster::let_in(Entry& entry) {
  if (entry.waiters.empty()) return;
  for (Waiter* waiter : entry.waiters) waiter->is_answered = true;
  entry.standing.active += std::exchange(entry.waiters, {}).size();
  changed_.notify_all();
}

void Roster::refuse_waiters(Entry& entry, const std::string& failure) {
  for (Waiter* waiter : std::exchange(entry.waiters, {})) {
    waiter->is_answered = true;
    waiter->failure = fmt::format("the model {} cannot be loaded: {}", quote(entry.name), failure);
  }
  changed_.notify_all();
}

void Roster::fail(Entry& entry, const std::string& cause) {
  log::error(fmt::format("the model {} cannot be loaded: {}", entry.name, cause));
  entry.state = State::failed;
  entry.error = cause;
  entry.standing.held.reset();
  refuse_waiters(entry, cause);
}

void Roster::prepare(Entry& entry, Lock& lock) {
  try {
    const Unlocked unlocked(lock);
    entry.source->prepare();
  } catch (const std::exception& error) {
    return fail(entry, error.what());
  }
  entry.card = entry.source->card();
  entry.standing.size = entry.source->size();
  Room wanted = entry.standing.size.need;
  for (const Entry& it : entries_) wanted += it.standing.held.value_or(Room());
  entry.is_prepared = TurnClock::now() >= entry.suspect_until || room_.holds(wanted);
  if (!entry.is_prepared) refuse_waiters(entry, entry.error);
}

void Roster::load(Entry& entry, const Room& share, Lock& lock) {
  entry.state = State::loading;
  entry.standing.held = share;
  const TurnClock::time_point start = TurnClock::now();
  std::shared_ptr<LoadedModel> model;
  {
    const Unlocked unlocked(lock);
    model = entry.source->load(share);
    trim_heap();
  }
  entry.model = std::move(model);
  entry.card = entry.source->card();
  entry.card.info = entry.model->model();
  entry.error.clear();
  ++entry.loads;
  entry.standing.last_used = entry.standing.loaded_at = TurnClock::now();
  entry.standing.load_time = entry.standing.loaded_at - start;
  // `stop` may have passed it by, and nobody can have used it.
  if (closed_) return;
  entry.state = State::loaded;
  let_in(entry);
}

void Roster::unload(Entry& entry, const std::string& reason, Lock& lock) {
  changed_.wait(lock, [&] { return entry.peeks == 0; });
  std::shared_ptr<LoadedModel> model = std::move(entry.model);
  {
    const Unlocked unlocked(lock);
    log::info(fmt::format("unloading {}: {}", entry.name, reason));
    model->stop();
    model.reset();
    trim_heap();
  }
  entry.state = State::unloaded;
  entry.standing.held.reset();
  entry.standing.closed = false;
}

Move Roster::decide() {
  std::vector<Standing> standings;
  standings.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    Standing& standing = standings.emplace_back(entry.standing);
    if (!entry.waiters.empty()) standing.waiting_since = entry.waiters.front()->since;
  }
  return next_move(standings, room_, options_.idle_unload, TurnClock::now());
}

void Roster::make(const Move& move, Lock& lock) {
  Entry* const next = move.load ? &entries_[*move.load] : nullptr;
  for (const std::size_t index : move.unload) entries_[index].state = State::unloading;
  for (const std::size_t index : move.unload) {
    unload(
        entries_[index],
        next != nullptr ? next->name + " needs its memory" : "it was idle for server.idle_unload",
        lock);
  }
  if (next == nullptr || closed_) return;
  next->is_prepared = false;
  try {
    load(*next, move.share, lock);
  } catch (const std::exception& error) {
    next->suspect_until = TurnClock::now() + kSuspectTime;
    fail(*next, error.what());
  }
}

void Roster::load_now(std::size_t index) {
  Lock lock(mutex_);
  Entry& entry = entries_[index];
  load(entry, share_of(room_, entry.standing.size, {}), lock);
}

void Roster::run() {
  Lock lock(mutex_);
  while (!closed_) {
    for (Entry& it : entries_) it.is_prepared &= !it.waiters.empty();
    const auto unprepared = std::ranges::find_if(entries_, [](const Entry& it) {
      return !it.model && !it.waiters.empty() && !it.is_prepared;
    });
    if (unprepared != entries_.end()) {
      prepare(*unprepared, lock);
      continue;
    }
    const Move move = decide();
    for (std::size_t index = 0; index < entries_.size(); ++index) {
      Entry& entry = entries_[index];
      const bool leaves = std::ranges::count(move.unload, index) > 0;
      entry.standing.closed = std::ranges::count(move.closed, index) > 0;
      if (entry.model && !entry.standing.closed && !leaves) let_in(entry);
    }
    if (move.load || !move.unload.empty()) {
      make(move, lock);
    } else {
      changed_.wait_until(lock, std::min(move.again, TurnClock::now() + kLongestSleep));
    }
  }
}

void Roster::close() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }
  for (LoadedModel* model : serving()) model->interrupt();
}

void Roster::stop() {
  for (LoadedModel* model : serving()) model->stop();
}

std::vector<LoadedModel*> Roster::serving() const {
  const std::lock_guard lock(mutex_);
  std::vector<LoadedModel*> models;
  for (const Entry& entry : entries_) {
    if (entry.state == State::loaded) models.push_back(entry.model.get());
  }
  return models;
}

std::unique_ptr<Roster> roster_of_one(std::shared_ptr<LoadedModel> model, ModelCard card) {
  std::vector<Roster::Member> members;
  members.push_back({std::make_unique<OnlySource>(std::move(card), std::move(model))});
  auto roster = std::make_unique<Roster>(std::move(members), Roster::Options());
  roster->load_now(0);
  return roster;
}

}  // namespace reprise
