#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>
#include "core/engine/cache/blobs.hpp"
#include "core/engine/cache/conversations.hpp"
#include "core/engine/cache/prompt.hpp"
#include "core/engine/store/policy.hpp"

namespace reprise::cache {

/// A hybrid model's resume points in host memory. Each is the very blob that the store would get,
/// so it outlives its sequence and is written without a copy.
class ResumePointCache {
 public:
  struct Point {
    ExportedBlob blob;
    std::shared_ptr<WriteStatus> write_status;  ///< Of the last turn that wanted it.
    std::uint32_t uses = 0;
    double last_used = 0;
  };

  explicit ResumePointCache(Context& context) : context_(context) {}

  /// It may go over the budget; whoever can write the victims out must then do so.
  void add(ExportedBlob blob, std::shared_ptr<WriteStatus> write_status);
  /// Hands a point, if it is here, to the turn that has just wanted it.
  void reassign(const Key& key, std::shared_ptr<WriteStatus> write_status, bool newest);
  void drop(const Key& key);
  /// Drops those that were last used before `time`. Returns the earliest use of the rest, or
  /// kNever.
  double expire(double time);

  const Point* find(const Key& key) const;
  /// The points on `chain` up to `limit`, by position.
  std::map<std::uint32_t, Payload> along(const PageChain& chain, std::uint32_t limit) const;
  /// The one that should go first, of which there must be one. A turn's newest two go after its
  /// others.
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

/// A prefix shorter than this is read again, rather than waited for or given a resume point.
inline constexpr std::uint32_t kFewTokens = 32;

/// Where the system prompt and the tools end; 0 if there are none, or the prompt is raw.
std::uint32_t system_end(const PromptView& prompt);

/// The positions before the end of the prompt's input at which the policy wants a resume point, in
/// order. `branches` are those where its conversation has left known tokens.
std::vector<std::uint32_t> optional_points(const PromptView& prompt,
                                           std::span<const std::uint32_t> branches,
                                           const Policy& policy);

/// The resume points of one turn: where it makes them, which it leaves to its conversation, and
/// which earlier ones that makes needless.
class ResumePointPlanner {
 public:
  /// For an sequence that has been restored. The prompt left all the KV that the cache has after
  /// `known` tokens. The references must outlive it.
  ResumePointPlanner(Context& context, ResumePointCache& resident_points,
                     ResidentSequence& sequence, const PromptView& prompt,
                     const ConversationIndex::Match& match, std::uint32_t known);

  /// As Lease's.
  std::uint32_t max_chunk() const;
  void share_up_to(std::uint32_t position);
  /// A step has taken the sequence on from `before`.
  void note_prefill(std::uint32_t before);
  /// The turn is over, and the sequence about to be cut to `end`. Returns where the next can
  /// resume.
  std::uint32_t finish(std::uint32_t end);
  /// Then: puts the turn's summary in the history, in the place of those that it follows.
  void publish(const std::shared_ptr<ConversationSummary>& summary,
               ConversationIndex& conversations);

  const std::vector<Key>& made() const { return made_; }

 private:
  std::uint32_t length() const { return sequence_.chain.length(); }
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
  const std::uint32_t start_;
  std::shared_ptr<ConversationSummary> parent_;  ///< The turn that this one follows, if any.
  std::set<std::uint32_t> optional_;             ///< Passed or to come.
  std::set<std::uint32_t> newest_;  ///< The end of the input, and where the turn ended.
  std::vector<std::uint32_t> branches_;
  std::vector<Key> made_;
  double last_saved_;  ///< Or when the turn began.
};

}  // namespace reprise::cache
