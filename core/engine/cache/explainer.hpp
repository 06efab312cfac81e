// The cache knows what it reused and what it lost. Why a prompt differs from an earlier one, and
// what to tell the user, is left to an Explainer, which core/chat/miss implements.
#pragma once

#include <cstdint>
#include <optional>

#include "core/engine/cache/conversations.hpp"
#include "core/engine/cache/report.hpp"

namespace reprise::cache {

/// What the cache knows of a prompt when its restore has ended.
struct ReuseFacts {
  const PromptView& prompt;
  const ConversationMatch& match;
  const ModelIdentity& model;
  bool is_hybrid = false;
  std::uint32_t reused = 0;

  /// Where it would have resumed had nothing of the matched turn been lost, or 0 without a match.
  std::uint32_t expected = 0;
  /// If `reused` is short of that, what the store knows of the first blob that was missing.
  Loss missing;
  /// What was wrong with the first blob that a tier listed, but that could not be used.
  Loss unusable;
  /// Why the tiers gave no summary of the conversation, if that is known.
  Loss summary_loss;

  const TierStatus* slowest_tier = nullptr;  ///< This is null if there are no tiers.
  bool tiers_were_late = false;              ///< The restore went on without their answer.
  /// Another server has been seen to go on with one of this server's conversations.
  bool has_peers = false;
  /// The pages up to `expected` could be had, but not the window pages that go with them.
  bool lacks_window = false;
};

/// Turns facts about reuse into a reason and a sentence. It is called on the engine's thread, once
/// for each restore, so it must not wait. What it says has no effect on what is reused.
class Explainer {
 public:
  virtual ~Explainer() = default;

  /// Returns why no more was reused, or nothing if all of a known conversation was. A request that
  /// was preempted is asked about only if it lost tokens meanwhile, and then the detail becomes a
  /// warning too.
  virtual std::optional<Miss> explain(const ReuseFacts& facts) const = 0;

  /// Returns the miss, if it is one, of a turn that went on from `reused` without the tiers, whose
  /// answer has since shown that they had a resume point at `available`.
  virtual std::optional<Miss> explain_late_answer(std::uint32_t reused,
                                                  std::uint32_t available) const = 0;
};

}  // namespace reprise::cache
