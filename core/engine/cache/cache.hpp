#pragma once

#include <map>
#include <mutex>

#include "core/engine/cache/resident_set.hpp"
#include "core/engine/cache/write_back.hpp"

namespace reprise::cache {

/// All that is kept of earlier requests, resident and in the tiers. Requests use it through a
/// Lease. It has no thread: its owner calls `maintain` between steps, and in idle time as
/// `seconds_until_due` says.
class Cache {
 public:
  /// The runner must outlive the cache.
  Cache(Runner& runner, CacheOptions options, Clock clock = std::chrono::steady_clock::now);

  /// How far along the prompt it could resume from what is resident.
  std::uint32_t resident(const PromptView& prompt) const;
  /// Whether the prompt goes on with, or edits, a conversation whose last was served here, and all
  /// of that is still resident. Such a turn goes on without the tiers if they are slow.
  bool is_resident_turn(const PromptView& prompt) const;

  /// Writes what is new or due, drops what is too old, and evicts down to the budgets, as far as it
  /// can without waiting.
  void maintain();
  /// In how many seconds `maintain` has more to do: 0 while writes are under way, or kNever.
  double seconds_until_due() const;
  /// Writes all that is only resident, and waits for it. No lease may be left.
  void close();

  /// Any thread.
  CacheStatus status(std::string_view owner = kDefaultOwner) const;

 private:
  friend class Lease;

  double search_timeout(const PromptView& prompt, const ConversationIndex::Match& match) const;
  double expire(double now);
  bool trim_resume_points(bool all);
  void count(const Report& report, const std::string& owner);

  Context context_;
  ConversationIndex conversations_;
  ResumePointCache resident_points_;
  WriteBack write_back_;
  ResidentSet resident_set_;
  bool behind_ = false;  ///< `maintain` left something for want of room in the store's queue.
  bool closing_ = false;
  double next_due_ = kNever;

  mutable std::mutex status_mutex_;
  CacheStatus status_;                                      ///< Without its lists.
  std::map<std::string, CacheStatus, std::less<>> recent_;  ///< Only the lists, by owner.
};

}  // namespace reprise::cache
