// A sequence: pages of the pools, and a slot if the model is recurrent.
#pragma once

#include <reprise/sequence.hpp>

#include "page_pool.hpp"
#include "shortlists.hpp"
#include "state.hpp"
#include "step_plan.hpp"

namespace reprise::ggml {

/// Where a slot's recurrent state is.
struct Slot {
  std::uint32_t row = 0;  ///< Of the states; the slot's other row is its neighbour.
  /// If not 0, the other row has the state after so many tokens of the journal.
  std::uint32_t ahead = 0;
  /// The tokens of the journal that were kept, and have yet to enter the state. They do so before
  /// the next step, with those of all its sequences at once.
  std::uint32_t owed = 0;

  std::uint32_t other_row() const { return row ^ 1; }
};

/// What the sequences of a model share.
struct SequenceMemory {
  const State& state;
  ByPool<PagePool> pools;
  sdk::StateSlots taken_slots;
  std::vector<Slot> slots;
  /// Makes sure that nothing is owed to these slots.
  std::function<void(std::span<const std::uint32_t>)> catch_up;
  Transfers& transfers;
  const Shortlists& shortlists;
};

class Sequence final : public sdk::CheckedSequence {
 public:
  explicit Sequence(SequenceMemory& memory)
      : CheckedSequence(memory.taken_slots), memory_(memory) {}
  ~Sequence() override { shrink(0); }

  std::unique_ptr<sdk::Sequence> fork(std::uint32_t length) const override;
  void reserve(std::uint32_t count) override;
  void reserve_window(std::uint32_t count) override;
  void export_window(std::uint32_t first, std::uint32_t count, void* bytes) const override;
  void import_window(std::uint32_t first, std::uint32_t count, const void* bytes) override;
  void drop_window(std::uint32_t first) override;
  void begin_export(const sdk::Export& wanted) const override;
  void read_logits(std::uint32_t output, float* logits) const override {
    memory_.shortlists.read_row(this, output, logits);
  }
  std::uint32_t length() const override { return length_; }

  /// Begins a step. Throws unless it can be stepped.
  FeedSize begin(const sdk::Feed& feed);
  /// Ends one that has succeeded.
  void end(const sdk::Feed& feed, const FeedSize& size);
  /// Puts zeros where a step of `count` tokens has written, and failed.
  void clear_room(std::uint32_t count) const;
  /// The first page of a pool that its next token sees.
  std::uint32_t first_seen_page(Pool pool) const;
  /// That and the later pages that `count` more tokens need. Throws unless it has them all.
  Pages seen_pages(Pool pool, std::uint32_t count);

 private:
  /// Throws unless those tokens are the start of one page, and it has them.
  std::uint32_t page_at(std::uint32_t first, std::uint32_t count) const;
  /// Where those tokens lie. Throws unless it holds their pages.
  Ranges ranges_of(Pool pool, std::uint32_t first, std::uint32_t count) const;
  /// Where a slot's state lies, once it has all that it is owed.
  Ranges settled_state(std::uint32_t slot) const;
  /// Those from `first` to before `end` that it lacks; all of them, or else it throws PoolFull.
  void take_pages(Pool pool, std::uint32_t first, std::uint32_t end);
  void release_pages_from(Pool pool, std::uint32_t index);
  Slot& reset_slot(std::uint32_t slot);

  bool has_room(std::uint64_t count) const override;
  void grow(std::uint32_t count) override;
  void shrink(std::uint32_t length) override;
  void read_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const override;
  void write_tokens(std::uint32_t first, std::uint32_t count, const void* bytes) override;
  void read_state(std::uint32_t slot, void* bytes) const override;
  void write_state(std::uint32_t slot, const void* bytes) override;
  void clear_state(std::uint32_t slot) override;
  void replay(std::uint32_t count) override;

  SequenceMemory& memory_;
  std::uint32_t length_ = 0;
  ByPool<std::map<std::uint32_t, Page>> pages_;  ///< By index, room included.
};

}  // namespace reprise::ggml
