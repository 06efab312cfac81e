#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <vector>

#include "core/engine/cache/conversation_index.hpp"
#include "core/engine/cache/resume_point_cache.hpp"

namespace reprise::cache {

/// The resume points of one turn: where it makes them, which it leaves to its conversation, and
/// which earlier ones that makes needless.
class ResumePointPlanner {
 public:
  /// For an entry that has been restored. The prompt left all the KV that the cache has after
  /// `known` tokens. The references must outlive it.
  ResumePointPlanner(Context& context, ResumePointCache& states, ResidentSequence& entry,
                     const PromptView& prompt, const ConversationIndex::Match& match,
                     std::uint32_t known);

  /// As Lease's.
  std::uint32_t max_chunk() const;
  void share_up_to(std::uint32_t position);
  /// A step has taken the entry on from `before`.
  void passed(std::uint32_t before);
  /// The turn is over, and the entry about to be cut to `end`. Returns where the next can resume.
  std::uint32_t finish(std::uint32_t end);
  /// Then: puts the turn's record in the history, in the place of those that it follows.
  void hand_over(const std::shared_ptr<ConversationSummary>& record,
                 ConversationIndex& conversations);

  const std::vector<Key>& made() const { return made_; }

 private:
  std::uint32_t length() const { return entry_.chain.length(); }
  void make(std::uint32_t position, bool newest);
  std::uint32_t base() const;
  std::set<std::uint32_t> wanted() const;
  void retire(ConversationSummary& record,
              const std::vector<std::shared_ptr<ConversationSummary>>& earlier,
              const ConversationIndex& conversations);

  Context& context_;
  ResumePointCache& states_;
  ResidentSequence& entry_;
  const PromptView& prompt_;
  const std::uint32_t start_;
  std::shared_ptr<ConversationSummary> parent_;  ///< The turn that this one follows, if any.
  std::set<std::uint32_t> optional_;             ///< Passed or to come.
  std::set<std::uint32_t> newest_;  ///< The end of the input, and where the turn ended.
  std::vector<std::uint32_t> branches_;
  std::vector<Key> made_;
  double last_saved_;  ///< Or when the turn began.
};

}  // namespace reprise::cache
