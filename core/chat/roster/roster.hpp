// The models of one server: which there are, which are loaded, and who waits for them.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/chat/roster/turns.hpp"
#include "core/chat/service/loaded_model.hpp"

namespace reprise {

enum class ModelKind : std::uint8_t { chat, embedding };

/// What a client may know of a model, loaded or not.
struct ModelCard {
  ModelInfo info;  ///< Only its name, context and pictures are sure to be set.
  ModelKind kind = ModelKind::chat;
  std::vector<std::string> aliases;
  std::string source;  ///< Its path, once it has been found.
};

/// Where the roster gets one model. Only the main thread calls it.
class ModelSource {
 public:
  virtual ~ModelSource() = default;

  virtual ModelCard card() const = 0;
  virtual ModelSize size() const = 0;
  /// Comes before each load, and before any model makes way for it. It may change the card, but for
  /// the names, and the size. Throws Error if the load is sure to fail.
  virtual void prepare() = 0;
  /// `share` holds the need. Throws Error.
  virtual std::shared_ptr<LoadedModel> load(const Room& share) = 0;
};

/// What a server whose models come and go keeps for itself.
struct Commons {
  std::vector<Account> accounts;  ///< With the whole limits. What they leave spare is the models'.
  std::shared_ptr<Ledger>
      bodies;  ///< For requests' bodies, which come before their model is known.
  std::vector<std::shared_ptr<Store>> stores;
};

/// The model could not be loaded. The message has the cause and the way out.
class LoadFailed : public Error {
 public:
  using Error::Error;
};

/// The roster has been closed.
class RosterClosed : public Error {
 public:
  RosterClosed() : Error("the server is shutting down") {}
};

/// Loads models for the requests that wait for them, and unloads others, as turns.hpp decides. Any
/// thread may call it, but where the main thread is named. Models go by their index.
class Roster {
 public:
  enum class State : std::uint8_t { unloaded, loading, loaded, unloading, failed };

  struct Member {
    std::unique_ptr<ModelSource> source;
    std::string error = {};  ///< Unless empty, why it could not be prepared at the start.
  };

  struct Options {
    /// Empty for one model that stays loaded, and plans all memory itself.
    std::optional<Commons> commons;
    std::optional<TurnClock::duration> idle_unload;
    std::size_t most_waiting = 1;  ///< For each model.
  };

  struct Status {
    ModelCard card;
    State state = State::unloaded;
    std::string error;
    std::uint64_t bytes = 0;  ///< In all accounts: its share, or else its need.
    std::size_t active = 0;
    std::size_t waiting = 0;
    std::uint64_t loads = 0;
    double load_seconds = 0;  ///< Of the last.
    TurnClock::time_point last_used;
  };

  /// The model stays loaded while a copy lives. None may outlive the roster.
  using Use = std::shared_ptr<LoadedModel>;

  /// Throws Error if two members have one name.
  Roster(std::vector<Member> members, Options options);

  std::size_t size() const { return entries_.size(); }
  /// The model of that name; or else the one with that alias; or else the one with the matching
  /// pattern that has the most letters.
  std::optional<std::size_t> find(std::string_view name) const;

  /// Waits until the model is loaded, and adds the time to `waited`. Throws LoadFailed, QueueFull,
  /// RosterClosed, or HungUp once `hung_up` is set.
  Use use(std::size_t index, const CancelFlag& hung_up, double& waited);
  /// Null unless the model is loaded. It does not count as a use, so drop it at once.
  Use peek(std::size_t index);

  std::vector<Status> status() const;
  /// The whole server's, the host's first.
  std::vector<Account> accounts() const;
  /// Empty for one model that stays loaded.
  const std::optional<Commons>& commons() const { return options_.commons; }

  /// Main thread, before `run`. Loads a model now, and throws what that throws.
  void load_now(std::size_t index);
  /// Main thread. Loads and unloads until the roster is closed.
  void run();
  /// Refuses the requests that wait and all later ones, and interrupts the loaded models.
  void close();
  /// After `close`, once nobody is starting a request: stops the loaded models. They last as long
  /// as the roster, which the main thread destroys.
  void stop();

 private:
  struct Waiter {
    TurnClock::time_point since;
    bool is_answered = false;
    std::string failure = {};  ///< Empty if it was let in, and counts as active.
  };

  struct Entry {
    std::unique_ptr<ModelSource> source;
    std::string name;  ///< These two never change, and are read without the mutex.
    std::vector<std::string> aliases;
    ModelCard card;
    Standing standing;
    State state = State::unloaded;
    std::string error;
    std::shared_ptr<LoadedModel> model;
    std::list<Waiter*> waiters;
    std::size_t peeks = 0;
    std::uint64_t loads = 0;
    bool is_prepared = false;  ///< For the load that its waiters want.
    /// Until then, after a load has failed, no other model makes way for it.
    TurnClock::time_point suspect_until;
  };

  using Lock = std::unique_lock<std::mutex>;

  /// Those that are loaded. Once the roster is closed, they stay so.
  std::vector<LoadedModel*> serving() const;

  // These need the mutex held. Those that are given the lock release it for a while.
  Use lend(Entry& entry);
  void let_in(Entry& entry);
  void refuse_waiters(Entry& entry, const std::string& failure);
  void fail(Entry& entry, const std::string& cause);
  void prepare(Entry& entry, Lock& lock);
  void make(const Move& move, Lock& lock);
  void load(Entry& entry, const Room& share, Lock& lock);
  void unload(Entry& entry, const std::string& reason, Lock& lock);
  Move decide();

  const Options options_;
  Room room_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Entry> entries_;
  bool closed_ = false;
};

/// For one model that is loaded, and stays so. The card's `info` is taken from it.
std::unique_ptr<Roster> roster_of_one(std::shared_ptr<LoadedModel> model, ModelCard card = {});

}  // namespace reprise
