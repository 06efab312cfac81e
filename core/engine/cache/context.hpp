// What all parts of one cache share: the model, the tiers, the options and the clock.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "core/engine/cache/options.hpp"
#include "core/engine/cache/page_chain.hpp"
#include "core/engine/model/runner.hpp"
#include "core/lib/threads/work_queue.hpp"

namespace reprise::cache {

using Clock = std::function<std::chrono::steady_clock::time_point()>;

/// Times in the cache are seconds since it started. This one never comes.
inline constexpr double kNever = std::numeric_limits<double>::infinity();

/// Tiers that take longer than this to answer hold up no turn that can do without them.
inline constexpr double kQuickSearchSeconds = 0.05;

/// It has no lock. The threads of `searches` use only its constant and atomic members and the
/// runner's capacity. All else belongs to the engine's thread.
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
  const std::vector<TierStatus> tiers;  ///< These are the tiers as they were at the start.
  Store* const store;                   ///< This is null if there are no tiers.
  /// The time of the quickest search since one was late. It is kNever until another has ended.
  std::atomic<double> search_seconds = 0;
  std::atomic<std::uint64_t> searches_answered = 0;
  WorkQueue searches;  ///< It follows what its threads use, so that it is destroyed first.

  /// Returns whether the model has a recurrent state, and so can resume only at a resume point.
  bool hybrid() const { return runner.capacity().state_bytes > 0; }
  /// Returns the window of a model that has window pages, or 0.
  std::uint32_t window() const { return runner.capacity().window; }
  /// These return the size of the KV of so many tokens: in a window page, and in a page.
  std::size_t window_bytes_of(std::uint32_t tokens) const {
    return tokens * runner.capacity().window_token_bytes;
  }
  std::size_t bytes_of(std::uint32_t tokens) const {
    return tokens * runner.capacity().token_bytes;
  }
  /// Returns the size of a resume point: the KV after the last whole page, and the recurrent state.
  std::size_t point_bytes(std::uint32_t position) const {
    const std::uint32_t tail = position % kPageTokens;
    return bytes_of(tail) + window_bytes_of(tail) + runner.capacity().state_bytes;
  }
  /// Returns the size of what may follow a blob's own bytes: the drafter's identity and its state.
  std::size_t drafter_bytes(std::uint32_t tokens, bool with_state) const {
    const DrafterStateFormat& format = runner.capacity().drafter_state;
    const std::size_t bytes = tokens * format.token_bytes + (with_state ? format.state_bytes : 0);
    return bytes > 0 ? sizeof(Key) + bytes : 0;
  }

  double now() const { return std::chrono::duration<double>(clock_() - start_).count(); }
  /// Returns the time of a use, which is later than any before it, however coarse the clock.
  double stamp() { return last_stamp_ = std::max(now(), last_stamp_ + 1e-6); }
  double persist_every() const {
    return std::chrono::duration<double>(options.persist_every).count();
  }

  /// Returns a resident item's place in the order of eviction. The lowest goes first.
  double rank(const reprise_cache_item& item) const {
    return options.policy != nullptr ? options.policy->rank(item) : item.last_used;
  }

 private:
  static constexpr std::size_t kSearchThreads = 8;

  Clock clock_;
  std::chrono::steady_clock::time_point start_;
  double last_stamp_ = 0;
};

}  // namespace reprise::cache
