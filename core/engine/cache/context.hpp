#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <utility>
#include <vector>
#include "core/engine/cache/options.hpp"
#include "core/engine/cache/page_chain.hpp"
#include "core/engine/model/runner.hpp"
#include "core/engine/store/store.hpp"
#include "core/engine/store/work_queue.hpp"

namespace reprise::cache {

/// How one turn's writes to the tiers have gone.
struct WriteStatus {
  std::size_t pending = 0;
  std::uint64_t mark = 0;  ///< The store's, after the last of them was queued.
  WriteFault fault;        ///< The first.
  /// The end of the first page that no tier took. What reaches that far is no use without it.
  std::uint32_t lost_from = std::numeric_limits<std::uint32_t>::max();
  bool reply_sent = false;  ///< So only the log can tell of a fault.
};

using Clock = std::function<std::chrono::steady_clock::time_point()>;

/// Times in the cache are seconds since it started.
inline constexpr double kNever = std::numeric_limits<double>::infinity();

/// Tiers that are silent for longer hold up no turn that can do without them.
inline constexpr double kQuickSearchSeconds = 0.05;

/// What all parts of one cache share.
class Context {
 public:
  Context(Runner& model, CacheOptions settings, Clock clock)
      : runner(model),
        options(std::move(settings)),
        root(root_key(options.identity)),
        tiers(options.store != nullptr ? options.store->status() : std::vector<TierStatus>()),
        store(tiers.empty() ? nullptr : options.store),
        searches(store != nullptr ? kSearchThreads : 0),
        clock_(std::move(clock)),
        start_(clock_()) {}

  Runner& runner;
  const CacheOptions options;
  const Key root;
  const std::vector<TierStatus> tiers;  ///< As they were at the start.
  Store* const store;                   ///< Null if there are no tiers.
  /// The quickest search since one was late, in seconds: kNever until another has ended.
  std::atomic<double> search_seconds = 0;
  std::atomic<std::uint64_t> searches_answered = 0;  ///< Searches that have ended.
  store::WorkQueue searches;                         ///< Its threads use only the members above.
  bool has_peers = false;  ///< Another server has been seen to take one of our conversations on.

  bool hybrid() const { return runner.capacity().state_bytes > 0; }
  std::size_t bytes_of(std::uint32_t tokens) const {
    return tokens * runner.capacity().token_bytes;
  }
  /// A resume point holds the tokens after the last whole page, then the recurrent state.
  std::size_t point_bytes(std::uint32_t position) const {
    return bytes_of(position % kPageTokens) + runner.capacity().state_bytes;
  }

  /// What may follow a blob's own bytes: the drafter's identity, and then what it keeps.
  std::size_t drafter_bytes(std::uint32_t tokens, bool with_state) const {
    const DrafterStateFormat& format = runner.capacity().drafter_state;
    const std::size_t bytes = tokens * format.token_bytes + (with_state ? format.state_bytes : 0);
    return bytes > 0 ? sizeof(Key) + bytes : 0;
  }

  double now() const { return std::chrono::duration<double>(clock_() - start_).count(); }
  /// The time of a use: later than any before it, however coarse the clock.
  double stamp() { return last_stamp_ = std::max(now(), last_stamp_ + 1e-6); }
  double persist_every() const {
    return std::chrono::duration<double>(options.persist_every).count();
  }

  double rank(const CacheItem& item) const {
    return options.policy != nullptr ? options.policy->rank(item) : item.last_used;
  }

 private:
  static constexpr std::size_t kSearchThreads = 8;

  Clock clock_;
  std::chrono::steady_clock::time_point start_;
  double last_stamp_ = 0;
};

}  // namespace reprise::cache
