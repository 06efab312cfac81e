// Made-up conversations that pass through one tier's index, and so through a policy.
#pragma once

#include <cstdint>
#include <random>
#include <reprise/policy.hpp>
#include <vector>

#include "core/engine/store/index.hpp"

namespace reprise::check {

/// What a model keeps. By default it has every kind of item, in sizes that pass 32 bits together.
struct CacheShape {
  std::uint64_t token_bytes = 128 << 10;
  std::uint64_t state_bytes = 150 << 20;
  std::uint32_t window = 512;
  std::uint64_t window_token_bytes = 64 << 10;
};

/// Each function throws Error once the policy's evictor has broken its contract.
class PolicyTraffic {
 public:
  /// The tier holds a few of the conversations. Different seeds share no key.
  PolicyTraffic(const sdk::Rules& policy, const CacheShape& shape, bool durable, unsigned seed);

  /// Serves turns of several owners, most of which append. Others edit, or start afresh.
  void serve(unsigned turns);
  /// Takes items away at random, pages in the middle of a conversation too.
  void lose_some();
  /// Shows all that `earlier` holds as found in this tier, in the order of its last use.
  void find(const PolicyTraffic& earlier);
  /// Halves the capacity, and evicts down to it.
  void shrink();

  /// The part of all prompts' pages that the tier had.
  double hit_rate() const { return static_cast<double>(hits_) / static_cast<double>(asked_); }

 private:
  struct Conversation {
    std::uint64_t id = 0;
    std::vector<Key> pages;
    Key point{};
  };

  void serve_turn(Conversation& conversation);
  bool put(const BlobInfo& info, std::uint64_t payload_bytes);
  bool make_room(const store::IndexEntry* blob);
  Key new_key();
  void require_sound() const;

  const CacheShape shape_;
  std::mt19937_64 random_;
  std::uint64_t capacity_;
  store::Index index_;
  std::vector<Conversation> conversations_;
  double now_ = 2e9;
  std::uint64_t turns_ = 0;
  std::uint64_t asked_ = 0;
  std::uint64_t hits_ = 0;
};

}  // namespace reprise::check
