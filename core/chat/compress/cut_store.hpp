// Keeps the cuts after each epoch, in memory and in the cache tiers. A record is whole in itself,
// and is keyed by the messages that its epoch saw. It is JSON with byte ranges and marks, and has
// none of the conversation's text. Records are authoritative: they hold after a restart and on a
// replica, even one with other settings, which apply from the next epoch.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/chat/compress/cuts.hpp"
#include "core/chat/record_store.hpp"
#include "core/lib/base/key.hpp"

namespace reprise::compress {

/// The version of a record's format. It is part of every key too, so releases with different
/// formats never meet each other's records.
inline constexpr int kCutsVersion = 1;

/// A place in a conversation where a reply was, or is, asked for. Only there can an epoch happen.
struct TurnBoundary {
  std::size_t count = 0;  ///< How many messages come before it.
  Key key{};              ///< A hash of those messages.
};

/// Returns the boundaries in order, and the last is the conversation's end. No key covers what
/// clients change between turns: the tools, a system message's text, reasoning, or the spelling of
/// arguments.
std::vector<TurnBoundary> turn_boundaries(const Key& root, std::span<const Message> messages);

struct KeyedCuts {
  Key key{};  ///< The key of the boundary at which their last epoch happened.
  std::shared_ptr<const Cuts> cuts;
};

/// Any number of threads may use it at once.
class CutStore {
 public:
  /// `store` may be null. `memory` and `max_age` limit what stays in memory.
  CutStore(Store* store, std::string model, std::size_t memory,
           std::optional<std::chrono::milliseconds> max_age);

  /// Returns the cuts of the latest boundary that has any, or null ones. Sets `loss` if later ones
  /// are known to be lost. It waits for the tiers, unless the conversation's last turn was answered
  /// here.
  KeyedCuts latest(std::span<const TurnBoundary> boundaries, std::span<const Message> messages,
                   std::string& loss);
  /// Stores new cuts. Old ones count as used, and are written again if the tiers have lost them.
  void keep(const KeyedCuts& keyed, const std::string& owner);
  /// Notes that the turn at `boundary` was answered with the cuts under the key `cuts`, which is
  /// all zeros for none.
  void note_answered(const Key& boundary, const Key& cuts);

 private:
  RecordStore<Cuts> records_;
  LruCache<Key> answered_;
};

}  // namespace reprise::compress
