// Keys and values live in pages of kPoolPageTokens tokens, which sequences share until one writes.
// A recurrent state has a slot of its own, with a journal for tentative tokens.
#pragma once

#include <cstdint>
#include <functional>
#include <reprise/sequence.hpp>
#include <vector>

#include "pool.hpp"
#include "state_layout.hpp"

namespace reprise::cpu {

class PagedSequence;

/// What all the sequences of a model draw on.
struct StateMemory {
  StateMemory(StateLayout state_layout, const sdk::Limits& limits)
      : layout(std::move(state_layout)),
        pages(layout.page_bytes(), limits.pool_tokens / kPoolPageTokens),
        slots(limits.state_slots, layout.recurrent_bytes()),
        states(layout.recurrent_bytes() * limits.state_slots),
        journals(layout.journal_bytes() * limits.state_slots, Region::Pages::small) {}

  float* state(std::size_t slot) const {
    return reinterpret_cast<float*>(states.data() + slot * layout.recurrent_bytes());
  }

  StateLayout layout;
  Pool pages;
  sdk::StateSlots slots;
  Region states;
  Region journals;
  /// Applies the first tokens on a sequence's journal to its recurrent state.
  std::function<void(const PagedSequence&, std::size_t count)> replay;
};

/// An export of `count` tokens has the bytes of a page that is `count` tokens long.
class PagedSequence final : public sdk::CheckedSequence {
 public:
  explicit PagedSequence(StateMemory& memory) : CheckedSequence(memory.slots), memory_(memory) {}
  ~PagedSequence() override { shrink(0); }

  std::unique_ptr<sdk::Sequence> fork(std::uint32_t length) const override;
  void reserve(std::uint32_t count) override;
  std::uint32_t length() const override { return length_; }

  std::byte* page_at(std::size_t position) const {
    return memory_.pages.data(pages_[position / kPoolPageTokens]);
  }
  /// These two throw if the sequence has no recurrent state.
  float* recurrent_state() const { return memory_.state(slot()); }
  float* journal() const {
    return reinterpret_cast<float*>(memory_.journals.data()) +
           slot() * memory_.layout.journal_floats;
  }

 private:
  bool has_room(std::uint64_t count) const override;
  void grow(std::uint32_t count) override { length_ += count; }
  void shrink(std::uint32_t length) override;
  void read_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const override;
  void write_tokens(std::uint32_t first, std::uint32_t count, const void* bytes) override;
  void read_state(std::uint32_t slot, void* bytes) const override;
  void write_state(std::uint32_t slot, const void* bytes) override;
  void clear_state(std::uint32_t slot) override;
  void replay(std::uint32_t count) override { memory_.replay(*this, count); }

  /// Calls copy(address in a page, offset in the export, bytes) for each run of a range of tokens.
  template <class Copy>
  void for_each_run(std::size_t first, std::size_t count, Copy copy) const;

  StateMemory& memory_;
  std::vector<Pool::Piece> pages_;
  std::uint32_t length_ = 0;
};

}  // namespace reprise::cpu
