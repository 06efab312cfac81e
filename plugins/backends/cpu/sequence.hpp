// Keys and values live in pages of kPageTokens tokens, which sequences share until one writes.
// A recurrent state has a slot of its own, with a journal for tentative tokens.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <reprise/backend.hpp>
#include <vector>

#include "pool.hpp"
#include "state_layout.hpp"

namespace reprise::cpu {

class PagedSequence;

/// What all the sequences of a model draw on.
struct StateMemory {
  StateMemory(StateLayout state_layout, const sdk::Limits& limits)
      : layout(std::move(state_layout)),
        pages(layout.page_bytes(), limits.pool_tokens / kPageTokens),
        slots(layout.recurrent_bytes(), limits.state_slots),
        journals(layout.journal_bytes() * limits.state_slots, Region::Pages::small) {}

  StateLayout layout;
  Pool pages;
  Pool slots;
  Region journals;
  /// Applies the first tokens on a sequence's journal to its recurrent state.
  std::function<void(const PagedSequence&, std::size_t count)> replay;
};

class PagedSequence : public sdk::Sequence {
 public:
  explicit PagedSequence(StateMemory& memory) : memory_(memory) {}
  PagedSequence(const PagedSequence&) = delete;
  PagedSequence& operator=(const PagedSequence&) = delete;
  ~PagedSequence() override {
    cut(0);
    drop_slot();
  }

  std::unique_ptr<sdk::Sequence> fork(std::uint32_t length) const override;
  void reserve(std::uint32_t count) override;
  void truncate(std::uint32_t length) override;
  /// The bytes are those of a page that is `count` tokens long.
  void export_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const override;
  void import_tokens(std::uint32_t count, const void* bytes) override;
  void export_state(void* bytes) const override;
  void import_state(const void* bytes) override;
  void keep(std::uint32_t count) override;

  std::uint32_t length() const { return length_; }
  std::byte* page_at(std::size_t position) const {
    return memory_.pages.data(pages_[position / kPageTokens]);
  }
  /// Throws if the sequence has none.
  float* recurrent_state() const;
  /// Only for a sequence that has a recurrent state.
  float* journal() const {
    return reinterpret_cast<float*>(memory_.journals.data()) +
           slot_.value_or(0) * memory_.layout.journal_floats;
  }

  /// Throws unless `count` more tokens can be stepped without touching another sequence.
  void prepare_step(std::size_t count);
  void advance(std::uint32_t count, std::uint32_t tentative) {
    length_ += count;
    tentative_ = tentative;
  }

 private:
  void require_room(std::size_t count) const;
  void require_length(std::size_t length) const;
  void require_settled() const;
  void cut(std::uint32_t length);
  void take_slot();
  void drop_slot();
  /// Calls copy(address in a page, offset in the export, bytes) for each run of a range of tokens.
  template <class Copy>
  void for_each_run(std::size_t first, std::size_t count, Copy copy) const;

  StateMemory& memory_;
  std::vector<Pool::Piece> pages_;
  std::optional<Pool::Piece> slot_;
  std::uint32_t length_ = 0;
  std::uint32_t tentative_ = 0;
};

}  // namespace reprise::cpu
