// Looking through a tier and pruning it, also while servers use it. These throw if it fails.
#pragma once

#include <cstdint>
#include <optional>
#include <reprise/policy.hpp>
#include <string>
#include <vector>

#include "core/engine/store/tier.hpp"

namespace reprise {

struct SurveyedBlob {
  /// An orphan is sound, but one of its ancestors is not.
  enum class State { sound, orphaned, damaged, unreadable, newer_format };

  State state = State::sound;
  BlobInfo info;  ///< Only the key, unless it is sound or orphaned.
  std::uint64_t bytes = 0;
  double last_used = 0;
  std::string fault;  ///< If damaged or unreadable.

  bool has_info() const { return state == State::sound || state == State::orphaned; }
};

enum class Depth { headers, payloads };

/// Changes no blob.
std::vector<SurveyedBlob> survey(Tier& tier, Depth depth);

/// What goes beside damaged blobs and orphans. Blobs of a newer format never go.
struct PruneRules {
  bool all = false;
  std::optional<double> unused_since;      ///< Keeps what a blob in later use depends on.
  std::optional<std::uint64_t> max_bytes;  ///< Reached in the order of eviction.
  std::optional<std::string> model;        ///< If set, the rules see only this model's blobs.
  std::optional<std::string> owner;        ///< If set, they see only this owner's.

  bool covers(const BlobInfo& info) const {
    return (!model || info.model == *model) && (!owner || info.owner == *owner);
  }
};

struct Pruned {
  struct Tally {
    std::uint64_t blobs = 0;
    std::uint64_t bytes = 0;
  };

  Tally damaged;
  Tally orphaned;
  Tally selected;  ///< By the rules.
  Tally left;      ///< Those of a newer format too.
};

Pruned prune(Tier& tier, const sdk::Rules& policy, const PruneRules& rules);

}  // namespace reprise
