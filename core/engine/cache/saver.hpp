#pragma once

#include <cstdint>
#include <deque>
#include <future>
#include <map>
#include <memory>
#include <vector>

#include "core/engine/cache/history.hpp"
#include "core/engine/cache/states.hpp"

namespace reprise::cache {

/// Gives the store what it lacks, and follows each write to its end. Nothing here waits: a function
/// that finds the store's queue full returns false, and is called again later. Without tiers all
/// succeed.
class Saver {
 public:
  /// The references must outlive it.
  Saver(Context& context, const States& states, const History& history)
      : context_(context), states_(states), history_(history) {}

  /// True once the store has every whole page. It exports at most `most`.
  bool save_pages(Entry& entry, std::size_t most = SIZE_MAX);
  /// The pages, then the resume points that are due; when those are written, what they supersede is
  /// removed. True if the entry may now go.
  bool persist(Entry& entry);
  /// The pages before it must have been saved.
  bool save_point(const States::Point& point);
  /// Queues the record, with the others that share its keys, for `poll` to write.
  void save_record(const Record& record, const std::shared_ptr<Receipt>& receipt);

  /// Takes the results of finished writes. True if no record is left waiting for room.
  bool poll();
  bool idle() const { return writes_.empty() && records_.empty(); }

 private:
  /// What follows once the writes before it have succeeded.
  struct Commit {
    std::shared_ptr<Record> record;
    std::vector<Key> removals;
  };
  struct Write {
    std::shared_ptr<Receipt> receipt;
    std::shared_future<WriteFault> result;  ///< Not valid for a commit.
    BlobInfo info;
    Commit commit;
  };

  bool save_due_point(Entry& entry, std::uint32_t position, bool newest);
  template <class Export>
  bool save(Entry& entry, std::uint32_t end, std::size_t bytes, Export make);
  void put(Blob blob, const std::shared_ptr<Receipt>& receipt);
  void queue_commit(Entry& entry);
  void resolve(const Write& write);
  void note_fault(Receipt& receipt, const std::string& fault);

  Context& context_;
  const States& states_;
  const History& history_;
  std::deque<Write> writes_;  ///< In the store's order.
  std::map<Key, std::pair<Blob, std::shared_ptr<Receipt>>> records_;
};

}  // namespace reprise::cache
