// Resume points: where a turn makes them, where they stay in memory, and when they are deleted.
//
// A recurrent state cannot be wound back, so a hybrid model resumes only at a resume point, and its
// prompt is prefilled in chunks that end where points are wanted. Any other model resumes at any
// resident token, and from a tier at any page; its points only add the tokens after a page.
//
//   Point                                    Model    Goes to the tiers
//   The newest two: the end of the input,    any      on eviction, at shutdown, and persist_every
//     and where the turn ended                          after the first unsaved work
//   The end of the preamble                  any      with the newest two
//   Where the turn began, in case it         any      with the newest two, unless the turn before
//     proves to be a side request                       was written
//   Where a long prefill has got to          any      every persist_every, or 10 s if that is 0
//   Those that the policy chooses among      hybrid   on eviction and at shutdown
//     boundaries, multiples of 1,024 and
//     places where a prompt left known tokens
//
// One that is due later goes to the tiers at once if its window page is about to be dropped.
//
// Each branch of a conversation lists the points that it wants in its summary. One that no branch
// wants leaves memory at once. It leaves the tiers once later points have been written without a
// fault; see WriteBack. Servers that share a tier learn what the others want only from the turn
// that they go on from, so one may remove an older point that another still wanted.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "core/engine/cache/blobs.hpp"
#include "core/engine/cache/conversations.hpp"

namespace reprise::cache {

/// Returns the positions before the end of the input at which the policy wants a point, in order.
/// `branches` are those where the conversation has left known tokens.
std::vector<std::uint32_t> optional_points(const PromptView& prompt,
                                           std::span<const std::uint32_t> branches,
                                           const sdk::Rules& policy);

/// A hybrid model's resume points in host memory. Each is the very blob that the store would get,
/// so it outlives its sequence and is written without a copy.
class ResumePointCache {
 public:
  struct Point {
    ExportedBlob blob;
    std::shared_ptr<WriteStatus> write_status;  ///< This is that of the last turn that wanted it.
    std::uint32_t uses = 0;
    double last_used = 0;
  };

  /// The context must outlive it.
  explicit ResumePointCache(Context& context) : context_(context) {}

  /// Adds a point, even beyond the budget. Cache::maintain then writes victims out and drops them.
  void add(ExportedBlob blob, std::shared_ptr<WriteStatus> write_status);
  /// Hands a point, if it is here, to the turn that has just wanted it, and counts that as a use.
  void reassign(const Key& key, std::shared_ptr<WriteStatus> write_status, bool newest);
  /// Drops a point, if it is here.
  void drop(const Key& key);
  /// Drops those that were last used before `time`. Returns the earliest use of the rest, or
  /// kNever.
  double expire(double time);

  /// Returns null if the point is not here.
  const Point* find(const Key& key) const;
  /// Returns the points on `chain` up to `limit`, by position.
  std::map<std::uint32_t, Payload> along(const PageChain& chain, std::uint32_t limit) const;
  /// Returns the point that should go first; the cache must not be empty. The policy chooses, but a
  /// turn's newest two go after its others.
  const Point& victim() const;

  bool has_room(std::size_t bytes) const {
    return bytes_ + bytes <= context_.options.resident_state_bytes;
  }
  std::size_t size() const { return points_.size(); }
  std::uint64_t bytes() const { return bytes_; }

 private:
  Context& context_;
  std::map<Key, Point> points_;
  std::uint64_t bytes_ = 0;
};

/// The resume points of one turn: where it makes them, which it leaves to its conversation, and
/// which earlier ones that makes needless.
class ResumePointPlanner {
 public:
  /// Plans for a sequence that has just been restored. The cache had the KV of the prompt's first
  /// `known` tokens. The references, but for `match`, must outlive the planner.
  ResumePointPlanner(Context& context, ResumePointCache& resident_points,
                     ResidentSequence& sequence, const PromptView& prompt,
                     const ConversationMatch& match, std::uint32_t known);

  /// Returns the most tokens that the next step may take, so that it passes no planned point.
  std::uint32_t max_chunk() const;
  /// Plans a point at or shortly before `position`, for another prompt that parts there.
  void share_up_to(std::uint32_t position);
  /// Makes the point that is due now that a step has taken the sequence on from `before`, if any.
  void note_step(std::uint32_t before);
  /// Ends the turn, before the sequence is cut to `end`. Returns where the next turn can resume.
  std::uint32_t finish(std::uint32_t end);
  /// After `finish` and the cut, lists the wanted points in the turn's summary, and puts that in
  /// the index in the place of those that it follows.
  void publish(const std::shared_ptr<ConversationSummary>& summary,
               ConversationIndex& conversations);

  /// Returns the keys of the points that this turn has made.
  const std::vector<Key>& made() const { return made_; }

 private:
  std::uint32_t length() const { return sequence_.length(); }
  void make_point(std::uint32_t position, bool newest);
  std::uint32_t base() const;
  std::set<std::uint32_t> wanted() const;
  void retire(ConversationSummary& summary,
              const std::vector<std::shared_ptr<ConversationSummary>>& earlier,
              const ConversationIndex& conversations);

  Context& context_;
  ResumePointCache& resident_points_;
  ResidentSequence& sequence_;
  const PromptView& prompt_;
  const std::uint32_t start_;                    ///< The turn began to prefill here.
  std::shared_ptr<ConversationSummary> parent_;  ///< This turn follows that one, if it is not null.
  std::set<std::uint32_t> optional_;             ///< The policy chose these, passed or to come.
  std::set<std::uint32_t> newest_;               ///< The input ended here, and the turn.
  std::vector<std::uint32_t> branches_;
  std::vector<Key> made_;
  double last_saved_;  ///< This starts as the time at which the turn began.
};

}  // namespace reprise::cache
