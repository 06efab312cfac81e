// A sequence: an extent of the pool, and a slot if the model is recurrent.
#pragma once

#include <reprise/sequence.hpp>

#include "extents.hpp"
#include "shape.hpp"
#include "state.hpp"

namespace reprise::ggml {

/// What the sequences of a model share.
struct Pool {
  Pool(const State& memory, std::function<void(Replay)> replayer);

  const State& state;
  Extents extents;
  sdk::StateSlots slots;
  std::function<void(Replay)> replay;
};

class Sequence final : public sdk::CheckedSequence {
 public:
  explicit Sequence(Pool& pool) : CheckedSequence(pool.slots), pool_(pool) {}
  ~Sequence() override { shrink(0); }

  std::unique_ptr<sdk::Sequence> fork(std::uint32_t length) const override;
  void reserve(std::uint32_t count) override;
  std::uint32_t length() const override { return static_cast<std::uint32_t>(extent_.used); }

  /// Begins a step, and returns the feed's part of its shape. Throws unless it can be stepped.
  FeedShape prepare(const sdk::Feed& feed);

 private:
  bool has_room(std::uint64_t count) const override { return extent_.used + count <= extent_.size; }
  void grow(std::uint32_t count) override { extent_.used += count; }
  void shrink(std::uint32_t length) override;
  void read_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const override {
    pool_.state.read_tokens(extent_.start + first, count, bytes);
  }
  void write_tokens(std::uint32_t first, std::uint32_t count, const void* bytes) override {
    pool_.state.write_tokens(extent_.start + first, count, bytes);
  }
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
};

}  // namespace reprise::ggml
