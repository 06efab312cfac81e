// A sequence: an extent of the pool, pages if windows are kept apart, and a slot if the model is
// recurrent.
#pragma once

#include <reprise/sequence.hpp>

#include "extents.hpp"
#include "shape.hpp"
#include "state.hpp"
#include "window_pages.hpp"

namespace reprise::ggml {

/// What the sequences of a model share.
struct Pool {
  Pool(const State& memory, std::function<void(Replay)> replayer);

  const State& state;
  Extents extents;
  WindowPages window_pages;
  sdk::StateSlots slots;
  std::function<void(Replay)> replay;
};

class Sequence final : public sdk::CheckedSequence {
 public:
  explicit Sequence(Pool& pool) : CheckedSequence(pool.slots), pool_(pool) {}
  ~Sequence() override { shrink(0); }

  std::unique_ptr<sdk::Sequence> fork(std::uint32_t length) const override;
  void reserve(std::uint32_t count) override;
  void reserve_window(std::uint32_t count) override;
  void export_window(std::uint32_t first, std::uint32_t count, void* bytes) const override;
  void import_window(std::uint32_t first, std::uint32_t count, const void* bytes) override;
  void drop_window(std::uint32_t first) override;
  std::uint32_t length() const override { return static_cast<std::uint32_t>(extent_.used); }

  /// Begins a step, and returns the feed's part of its shape. Throws unless it can be stepped.
  FeedShape prepare(const sdk::Feed& feed);
  /// The first page of the window group that its next token sees.
  std::uint32_t first_seen_page() const;
  /// That and the later pages that `count` more tokens need. Throws unless it has them all.
  WindowPages::Run window_run(std::uint64_t count);

 private:
  /// Throws unless those tokens are the start of one page, and it has them.
  std::uint32_t page_at(std::uint32_t first, std::uint32_t count) const;
  WindowPage& take_page(std::uint32_t index);
  void release_pages_from(std::uint32_t index);

  bool has_room(std::uint64_t count) const override { return extent_.used + count <= extent_.size; }
  void grow(std::uint32_t count) override { extent_.used += count; }
  void shrink(std::uint32_t length) override;
  void read_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const override {
    pool_.state.tokens().read(extent_.start + first, count, bytes);
  }
  void write_tokens(std::uint32_t first, std::uint32_t count, const void* bytes) override;
  void read_state(std::uint32_t slot, void* bytes) const override {
    pool_.state.read_slot(slot, bytes);
  }
  void write_state(std::uint32_t slot, const void* bytes) override {
    pool_.state.write_slot(slot, bytes);
  }
  void clear_state(std::uint32_t slot) override { pool_.state.clear_slot(slot); }
  void replay(std::uint32_t count) override { pool_.replay({slot(), count}); }

  Pool& pool_;
  Extent extent_;
  std::map<std::uint32_t, WindowPage> pages_;  ///< Of the window group, room included, by index.
};

}  // namespace reprise::ggml
