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
/// that finds the store's queue full returns false, and is called again later. Without tiers all
/// succeed.
class WriteBack {
 public:
  /// The references must outlive it.
  WriteBack(Context& context, const ResumePointCache& resident_points,
            const ConversationIndex& conversations)
      : context_(context), resident_points_(resident_points), conversations_(conversations) {}

  /// True once the store has every whole page. It exports at most `most`.
  bool save_pages(ResidentSequence& sequence, std::size_t most = SIZE_MAX);
  /// The pages, then the resume points that are due; when those are written, what they supersede is
  /// removed. True if the sequence may now go.
  bool persist(ResidentSequence& sequence);
  /// The pages before it must have been saved.
  bool save_point(const ResumePointCache::Point& point);
  /// Queues the summary, with the others that share its keys, for `poll` to write.
  void save_summary(const ConversationSummary& summary,
                    const std::shared_ptr<WriteStatus>& write_status);

  /// Takes the results of finished writes. True if no summary is left waiting for room.
  bool poll();
  bool idle() const { return writes_.empty() && summaries_.empty(); }

 private:
  /// What follows once the writes before it have succeeded.
  struct Retirement {
    std::shared_ptr<ConversationSummary> summary;
    std::vector<Key> removals;
  };
  struct Write {
    std::shared_ptr<WriteStatus> write_status;
    std::shared_future<WriteFault> result;  ///< Not valid for a retirement.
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
  std::deque<Write> writes_;  ///< In the store's order.
  std::map<Key, std::pair<ExportedBlob, std::shared_ptr<WriteStatus>>> summaries_;
};

}  // namespace reprise::cache
