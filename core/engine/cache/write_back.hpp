// Writing the cache's state to the tiers.
#pragma once

#include <cstdint>
#include <deque>
#include <future>
#include <map>
#include <memory>
#include <vector>

#include "core/engine/cache/conversations.hpp"
#include "core/engine/cache/resume_points.hpp"

namespace reprise::cache {

/// Gives the store what it lacks, and follows each write to its end. Nothing here waits: a function
/// that finds the store's queue full returns false, and must be called again later. Without tiers
/// every function succeeds at once.
///
/// Pages go out as they fill, resume points when they are due, and a blob always after those that
/// it depends on. The points that a turn supersedes are removed only when its own have been written
/// without a fault. The pair that was the newest stays for one more round, because the turn after
/// it may prove to be a side request. A side request of several turns cannot be told from the
/// conversation itself, which after a crash goes on from that pair.
class WriteBack {
 public:
  /// The references must outlive it.
  WriteBack(Context& context, const ResumePointCache& resident_points,
            const ConversationIndex& conversations)
      : context_(context), resident_points_(resident_points), conversations_(conversations) {}

  /// Exports up to `most` unsaved pages. Returns true once the store has every whole page, and
  /// every whole window page that the sequence holds.
  bool save_pages(ResidentSequence& sequence, std::size_t most = SIZE_MAX);
  /// Saves what would be lost with a window page: the page, after up to `most` others, and the
  /// resume points within it, even if they are not due. Returns true if it may now be dropped.
  bool save_window_page(ResidentSequence& sequence, std::uint32_t page, std::size_t most);
  /// Saves the pages and then the resume points in the sequence's backlog. Returns true if the
  /// sequence may now be evicted.
  bool persist(ResidentSequence& sequence);
  /// Saves a point that is leaving memory. The pages before it must have been saved.
  bool save_point(const ResumePointCache::Point& point);
  /// Queues the summary, with the others that share its keys, for `poll` to write.
  void save_summary(const ConversationSummary& summary,
                    const std::shared_ptr<WriteStatus>& write_status);

  /// Takes the results of finished writes. Returns true if no summary is left waiting for room.
  bool poll();
  /// Returns whether `poll` has nothing left to do.
  bool idle() const { return writes_.empty() && summaries_.empty(); }

 private:
  /// The points to remove, and the summary to mark as saved, once earlier writes have succeeded.
  struct Retirement {
    std::shared_ptr<ConversationSummary> summary;
    std::vector<Key> removals;
  };
  /// A write that is under way or, if `result` is not valid, a retirement that waits its turn.
  struct Write {
    std::shared_ptr<WriteStatus> write_status;
    std::shared_future<WriteFault> result;
    BlobInfo info;
    Retirement retirement;
  };

  bool save_due_point(ResidentSequence& sequence, std::uint32_t position, bool newest);
  template <class Export>
  bool save(ResidentSequence& sequence, std::uint32_t end, std::size_t bytes, Export make);
  void put(ExportedBlob blob, const std::shared_ptr<WriteStatus>& write_status);
  void queue_retirement(ResidentSequence& sequence);
  void resolve(const Write& write);
  void note_fault(WriteStatus& write_status, const std::string& fault);

  Context& context_;
  const ResumePointCache& resident_points_;
  const ConversationIndex& conversations_;
  std::deque<Write> writes_;  ///< They are in the store's order.
  std::map<Key, std::pair<ExportedBlob, std::shared_ptr<WriteStatus>>> summaries_;
};

}  // namespace reprise::cache
