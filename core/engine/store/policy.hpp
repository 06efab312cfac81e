// The cache policy, as the core asks it. Any thread may call it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/engine/store/store.hpp"

namespace reprise {

/// Something that the core may evict or a tier may admit.
struct CacheItem {
  BlobInfo::Kind kind = BlobInfo::Kind::page;
  std::uint64_t bytes = 0;
  std::uint32_t tokens = 0;  ///< How many would have to be read again without it.
  std::uint32_t end = 0;     ///< The position that it reaches.
  std::uint32_t uses = 0;
  double last_used = 0;  ///< In seconds, on any one clock.
};

/// Where a recurrent model could keep a resume point, beside the two that every turn keeps.
struct CandidatePoint {
  enum class Kind { message_start, system_end, last_user_message, branch, within_message };

  Kind kind = Kind::message_start;
  std::uint32_t position = 0;
  std::uint32_t later_messages = 0;  ///< How many messages start after it.
};

class Policy {
 public:
  virtual ~Policy() = default;

  /// The lowest goes first. It depends on the item alone, so it holds until the item changes.
  virtual double rank(const CacheItem& item) const = 0;
  /// Which of a conversation's places, given in order, should have a resume point. It is asked
  /// again each turn, and the points that it no longer wants may go.
  virtual std::vector<bool> choose(std::span<const CandidatePoint> places) const = 0;
  virtual bool admits(const TierStatus& tier, const CacheItem& item) const = 0;
};

}  // namespace reprise
