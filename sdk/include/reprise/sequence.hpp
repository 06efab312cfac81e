// The bookkeeping that backend.h asks of every sequence, for a backend that would rather not repeat
// it: tentative tokens, the slot of a recurrent state, and the refusal of calls that are out of
// order. A backend derives from CheckedSequence, and says only where the bytes are.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "backend.hpp"

namespace reprise::sdk {

/// Says which of a model's slots for recurrent states are taken. It is for the model's thread.
class StateSlots {
 public:
  /// `state_bytes` is the size of one state, and 0 for a model that has none.
  StateSlots(std::size_t count, std::size_t state_bytes)
      : state_bytes_(state_bytes), is_taken_(count) {}

  std::size_t state_bytes() const { return state_bytes_; }

  /// Takes the lowest free slot, so that memory which was never needed stays untouched. Throws
  /// Failure if there is none.
  std::uint32_t take() {
    const auto free = std::find(is_taken_.begin(), is_taken_.end(), false);
    if (free == is_taken_.end()) {
      throw Failure("more sequences have a recurrent state than the model was loaded for");
    }
    *free = true;
    return static_cast<std::uint32_t>(free - is_taken_.begin());
  }
  void release(std::uint32_t slot) { is_taken_[slot] = false; }

 private:
  std::size_t state_bytes_;
  std::vector<bool> is_taken_;
};

/// A Sequence that throws Failure for any call that backend.h forbids, before it changes anything.
/// The derived class implements `fork`, `reserve` and the private functions below. Its model calls
/// `begin_step` for each feed, computes, and on success calls `end_step` for each.
class CheckedSequence : public Sequence {
 public:
  /// `slots` must outlive the sequence.
  explicit CheckedSequence(StateSlots& slots) : slots_(slots) {}
  CheckedSequence(const CheckedSequence&) = delete;
  CheckedSequence& operator=(const CheckedSequence&) = delete;
  ~CheckedSequence() override { drop_slot(); }

  /// Returns the number of its tokens, tentative ones included.
  virtual std::uint32_t length() const = 0;

  void truncate(std::uint32_t length) final {
    require_length(length);
    settle_at(length);
    drop_slot();
  }

  void keep(std::uint32_t count) final {
    if (count > tentative_) {
      throw Failure("a sequence with " + std::to_string(tentative_) +
                    " tentative tokens was asked to keep " + std::to_string(count));
    }
    const std::uint32_t dropped = tentative_ - count;
    if (slot_ && journaled_ > dropped) replay(journaled_ - dropped);
    settle_at(length() - dropped);
  }

  void export_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const final {
    require_length(std::uint64_t{first} + count);
    read_tokens(first, count, bytes);
  }

  void import_tokens(std::uint32_t count, const void* bytes) final {
    require_room(count);
    write_tokens(length(), count, bytes);
    grow(count);
    drop_slot();
  }

  void export_state(void* bytes) const final {
    require_settled();
    if (slots_.state_bytes() == 0) return;
    if (length() > 0) return read_state(slot(), bytes);
    std::memset(bytes, 0, slots_.state_bytes());
  }

  void import_state(const void* bytes) final {
    require_settled();
    if (slots_.state_bytes() > 0) write_state(take_slot(), bytes);
  }

  /// Throws unless `count` more tokens can be stepped. An empty sequence gets a state of zeros.
  void begin_step(std::uint64_t count) {
    require_room(count);
    if (slots_.state_bytes() == 0) return;
    if (length() == 0) clear_state(take_slot());
    slot();
  }

  /// Appends `count` tokens, of which the last `tentative` wait for `keep`. The last `journaled`,
  /// which include those, have not entered the recurrent state.
  void end_step(std::uint32_t count, std::uint32_t tentative, std::uint32_t journaled) {
    grow(count);
    tentative_ = tentative;
    journaled_ = journaled;
  }

  /// Returns the slot of its recurrent state, or throws if it has none.
  std::uint32_t slot() const {
    if (!slot_) throw Failure("a sequence has no recurrent state; import_state must come first");
    return *slot_;
  }

  /// Gives up its recurrent state, if it has one.
  void drop_slot() {
    if (slot_) slots_.release(*slot_);
    slot_.reset();
  }

 protected:
  /// Throws if the sequence has tentative tokens.
  void require_settled() const {
    if (tentative_ > 0) throw Failure("a sequence has tentative tokens; keep must come first");
  }
  /// Throws if the sequence has fewer than `wanted` tokens.
  void require_length(std::uint64_t wanted) const {
    if (wanted <= length()) return;
    throw Failure("a sequence of " + std::to_string(length()) + " tokens was asked for " +
                  std::to_string(wanted));
  }

 private:
  /// Returns whether `count` more tokens fit in what was reserved.
  virtual bool has_room(std::uint64_t count) const = 0;
  /// Adds `count` to the length. There is room for them.
  virtual void grow(std::uint32_t count) = 0;
  /// Lowers the length to `length`, and gives all room beyond it back to the pool.
  virtual void shrink(std::uint32_t length) = 0;
  virtual void read_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const = 0;
  virtual void write_tokens(std::uint32_t first, std::uint32_t count, const void* bytes) = 0;
  virtual void read_state(std::uint32_t slot, void* bytes) const = 0;
  virtual void write_state(std::uint32_t slot, const void* bytes) = 0;
  virtual void clear_state(std::uint32_t slot) = 0;
  /// Applies the first `count` of the journaled tokens to the recurrent state.
  virtual void replay(std::uint32_t count) = 0;

  void require_room(std::uint64_t count) const {
    require_settled();
    if (count == 0 || has_room(count)) return;
    throw Failure("tokens were given to a sequence that has no room reserved for them");
  }
  void settle_at(std::uint32_t length) {
    shrink(length);
    tentative_ = journaled_ = 0;
  }
  std::uint32_t take_slot() {
    if (!slot_) slot_ = slots_.take();
    return *slot_;
  }

  StateSlots& slots_;
  std::optional<std::uint32_t> slot_;
  std::uint32_t tentative_ = 0;
  std::uint32_t journaled_ = 0;
};

}  // namespace reprise::sdk
